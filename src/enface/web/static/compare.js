import { call } from "./api.js";
import { byId, notify } from "./dom.js";
import { picker } from "./picker.js";

const card = byId("verdict");
let photos = {};

for (const [side, id] of [["a", "first-picker"], ["b", "second-picker"]]) {
  picker(byId(id), async ([file]) => {
    const fields = (photos = { ...photos, [side]: file });
    card.hidden = true;
    if (!fields.a || !fields.b) return notify(card, "Now the other photo.");
    notify(card, "Comparing…", "busy");
    const answer = await call("POST", "verify", { fields }).catch((error) => error);
    if (fields !== photos) return; // A newer photo has taken this one's place.
    if (answer instanceof Error) return notify(card, `Could not tell. ${answer.message}`, "error");
    notify(card, "");
    show(answer);
  });
}

function show({ match, score, threshold, far }) {
  const place = (value) => `${100 * Math.min(Math.max(value, 0), 1)}%`;
  const odds = Math.round(1 / far).toLocaleString("en");
  card.classList.toggle("match", match);
  card.querySelector("h3").textContent = match ? "Very likely the same person" : "Not a match";
  card.querySelector(".fill").style.width = place(score);
  card.querySelector(".threshold").style.left = place(threshold);
  card.querySelector(".threshold span").textContent = `threshold ${threshold.toFixed(2)}`;
  card.querySelector("p").textContent =
    `The score is ${score.toFixed(2)}, ${match ? "above" : "below"} the threshold of ${threshold.toFixed(2)}. ` +
    (match
      ? `Two different people score above it about once in ${odds} comparisons.`
      : "These are probably different people, though a poor or covered photo can also score low.");
  card.hidden = false;
  card.scrollIntoView({ block: "nearest" });
}
