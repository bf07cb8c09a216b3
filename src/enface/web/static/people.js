import { call } from "./api.js";
import { answerOf, byId, count, make, notify, report, titled } from "./dom.js";
import { picker } from "./picker.js";

const list = byId("people-list");
const nameField = byId("name");

picker(byId("people-picker"), async (files) => {
  const name = nameField.value.trim();
  if (!name) {
    nameField.focus();
    return notify(list, "Type the person's name first.", "error");
  }
  const problems = [];
  let used = 0;
  for (const photos of files) {
    notify(list, `Enrolling ${photos.name}…`, "busy");
    const [{ reason }] = await call("POST", "people", { fields: { name, photos } }).catch((error) => [{ reason: error.message }]);
    if (reason) problems.push(reason.replace("pick one with --face", "use a photo of this person alone"));
    else used += 1;
  }
  // Left in place, the name would be given to the next person's photos.
  if (used) nameField.value = "";
  report(list, used && `${name} is enrolled with ${count(used, "photo")}.`, problems);
  await refresh();
});

async function refresh() {
  try {
    list.replaceChildren(...(await call("GET", "people")).map(row));
  } catch (error) {
    notify(list, error.message, "error");
  }
}

function row({ name, photos }) {
  const button = (label, onclick) => make("button", { onclick, ariaLabel: `${label} ${name}` }, label);
  return make("li", {}, titled(name, count(photos, "photo")), button("Rename", () => rename(name)), button("Remove", () => remove(name)));
}

async function rename(name) {
  const newName = await ask(`Rename ${name}`, "", "Rename", name);
  if (newName) await change("PATCH", { name, new_name: newName }, `${name} is now ${newName}.`);
}

async function remove(name) {
  if (await ask(`Remove ${name}?`, "Their faces are erased from the gallery. This cannot be undone.", "Remove")) {
    await change("DELETE", { name }, `${name} is removed.`);
  }
}

async function change(method, query, done) {
  notify(list, "Saving…", "busy");
  await call(method, "people", { query }).then(() => report(list, done), (error) => report(list, "", [error.message]));
  await refresh();
  nameField.focus();
}

/** Gives the typed text if there is a `suggestion`, else true; false when cancelled. */
async function ask(title, explanation, action, suggestion) {
  const dialog = byId("question");
  const input = dialog.querySelector("input");
  dialog.querySelector("h3").textContent = title;
  dialog.querySelector("p").textContent = explanation;
  dialog.querySelector(".primary").textContent = action;
  input.parentElement.hidden = input.disabled = !suggestion;
  input.value = suggestion ?? "";
  return Boolean(await answerOf(dialog)) && (suggestion ? input.value : true);
}

byId("people").addEventListener("shown", refresh);
