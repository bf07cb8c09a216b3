import { call } from "./api.js";
import { byId, count, make, notify, report, titled } from "./dom.js";
import { picker } from "./picker.js";

const list = byId("portrait-list");

picker(byId("portraits-picker"), async (files) => {
  const problems = [];
  let made = 0;
  for (const file of files) {
    notify(list, `Drawing the faces in ${file.name}…`, "busy");
    try {
      const { faces } = await call("POST", "normalize", { fields: { photo: file }, query: { all_faces: true } });
      if (!faces.length) problems.push(`${file.name}: no face was found`);
      list.prepend(...faces.map((face, index) => card(file, face, index)));
      made += faces.length;
    } catch (error) {
      problems.push(error.message);
    }
  }
  report(list, made && `Made ${count(made, "portrait")}.`, problems);
});

function card(file, face, index) {
  const portrait = `data:image/png;base64,${face.portrait}`;
  const download = `${file.name.replace(/\.[^.]*$/, "")}-portrait${index ? `-${index + 1}` : ""}.png`;
  const turn = Math.round(Math.abs(face.yaw) / 5) * 5;
  return make(
    "li",
    { className: "card" },
    make("img", { src: `data:image/jpeg;base64,${face.crop}`, alt: `Face ${index + 1} in ${file.name}` }),
    make("img", { src: portrait, alt: "Its portrait" }),
    make(
      "div",
      { className: "caption" },
      titled(file.name, turn < 15 ? "Facing the camera" : `Turned about ${turn}°`),
      make("a", { className: "button", href: portrait, download, ariaLabel: `Download ${download}` }, "Download"),
    ),
  );
}
