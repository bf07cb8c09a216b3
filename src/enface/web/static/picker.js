import { answerOf, byId, imageOf, make, notify } from "./dom.js";

const pickers = new Map();

/** Makes `zone` take photos by choosing, dropping, pasting or the webcam, and hand them to `use`. */
export function picker(zone, use) {
  const many = "many" in zone.dataset;
  const preview = make("div", { hidden: true });
  const take = async (files) => {
    if (!files.length) return;
    const chosen = [...files].slice(0, many ? undefined : 1);
    use(chosen);
    if ("preview" in zone.dataset) {
      preview.hidden = false;
      preview.replaceChildren((await imageOf(chosen[0])) ?? chosen[0].name);
    }
  };
  const input = make("input", { type: "file", accept: "image/*,.heic,.heif,.pgm", multiple: many, hidden: true });
  input.onchange = () => {
    take(input.files);
    input.value = "";
  };
  const webcam = () => photograph().then(take, (error) => notify(zone, `No webcam: ${error.message}`, "error"));
  zone.append(
    preview,
    input,
    make(
      "div",
      { className: "actions" },
      make("button", { className: "primary", onclick: () => input.click() }, `Choose ${zone.dataset.label}`),
      make("button", { onclick: webcam }, "Use webcam"),
    ),
    make("p", {}, "or drop or paste here"),
  );
  zone.ondragover = () => zone.classList.add("over");
  zone.ondragleave = () => zone.classList.remove("over");
  pickers.set(zone, { take, isEmpty: () => preview.hidden });
}

/** Gives files to the picker under `target`, or else to the visible pickers in turn, empty ones first. */
function deliver(files, target) {
  const visible = [...pickers.keys()].filter((zone) => zone.offsetParent);
  visible.forEach((zone) => zone.classList.remove("over"));
  if (files.length > 1 && visible.length > 1) return visible.forEach((zone, n) => pickers.get(zone).take([files[n]]));
  const zone = visible.find((one) => one.contains(target)) ?? visible.find((one) => pickers.get(one).isEmpty());
  pickers.get(zone ?? visible.at(-1)).take(files);
}

addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", (event) => {
  event.preventDefault();
  deliver(event.dataTransfer.files, event.target);
});
addEventListener("paste", (event) => deliver(event.clipboardData.files, null));

async function photograph() {
  if (!navigator.mediaDevices) throw new Error("browsers allow it only on localhost or over HTTPS.");
  const dialog = byId("camera");
  const video = dialog.querySelector("video");
  const shutter = dialog.querySelector(".primary");
  const stream = await navigator.mediaDevices.getUserMedia({ video: { width: 1280 } });
  shutter.disabled = true;
  video.onplaying = () => {
    shutter.disabled = false;
    shutter.focus();
  };
  video.srcObject = stream;
  const taken = await answerOf(dialog);
  const canvas = make("canvas", { width: video.videoWidth, height: video.videoHeight });
  if (taken) canvas.getContext("2d").drawImage(video, 0, 0);
  stream.getTracks().forEach((track) => track.stop());
  if (!taken) return [];
  const photo = await new Promise((resolve) => canvas.toBlob(resolve, "image/jpeg", 0.92));
  return [new File([photo], "webcam.jpg", { type: "image/jpeg" })];
}
