/** A new element. Strings among `children` become text, never markup. */
export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export const byId = (id) => document.getElementById(id);
export const count = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;
export const titled = (title, detail) => make("span", { className: "what" }, title, make("small", {}, detail));

/** Shows a message in the status line of the panel that holds `element`; `kind` is "busy" or "error". */
export function notify(element, message, kind = "") {
  const notice = element.closest("section").querySelector(".notice");
  notice.className = `notice ${kind}`;
  notice.textContent = message;
}

/** Reports a job that ends with a summary, and maybe with a problem for each file that it could not use. */
export function report(element, summary, problems = []) {
  notify(element, [summary, ...problems].filter(Boolean).join("\n"), problems.length ? "error" : "");
}

/** An image of a chosen file, or null if this browser cannot show its format. */
export async function imageOf(file) {
  const image = make("img", { src: URL.createObjectURL(file), alt: file.name });
  const shown = await image.decode().then(() => image, () => null);
  URL.revokeObjectURL(image.src);
  return shown;
}

/** Opens a dialog, and gives the value of the button that closed it. */
export function answerOf(dialog) {
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue), { once: true }));
}
