import { call } from "./api.js";
import { byId, count, imageOf, make, notify, titled } from "./dom.js";
import { picker } from "./picker.js";

const scene = byId("scene");
const list = byId("identity-list");
let latest;

picker(byId("identify-picker"), async ([photo]) => {
  latest = photo;
  scene.hidden = true;
  list.replaceChildren();
  notify(list, `Looking at ${photo.name}…`, "busy");
  const request = call("POST", "identify", { fields: { photo } }).catch((error) => error);
  const [answer, image] = await Promise.all([request, imageOf(photo)]);
  if (photo !== latest) return;
  if (answer instanceof Error) return notify(list, answer.message, "error");
  const faces = answer.faces.sort((first, second) => first.box[0] - second.box[0]);
  if (!faces.length) return notify(list, `${photo.name}: no face was found`, "error");
  if (image) {
    scene.replaceChildren(image, ...faces.map((face) => box(face, image)));
    scene.hidden = false;
  }
  list.append(...faces.map(row));
  const named = faces.filter((face) => face.name).length;
  const hint = faces[0].score === null ? " Enrol someone under People first." : "";
  notify(list, `${count(faces.length, "face")}, ${named} named.${hint}`);
});

function box({ box: [left, top, right, bottom], name }, { naturalWidth, naturalHeight }) {
  const frame = make("div", { className: name ? "box" : "box unknown", ariaHidden: "true" }, make("span", {}, name ?? "Unknown"));
  Object.assign(frame.style, {
    left: `${(100 * left) / naturalWidth}%`,
    top: `${(100 * top) / naturalHeight}%`,
    width: `${(100 * (right - left)) / naturalWidth}%`,
    height: `${(100 * (bottom - top)) / naturalHeight}%`,
  });
  return frame;
}

function row({ name, score, threshold }) {
  const detail = score === null ? "Nobody to compare with" : `Best score ${score.toFixed(2)}, threshold ${threshold.toFixed(2)}`;
  return make("li", {}, titled(name ?? "Unknown", detail));
}
