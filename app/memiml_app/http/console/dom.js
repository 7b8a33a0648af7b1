// Builds elements. Strings only ever become text nodes, so users' text cannot become markup.

export function el(tag, properties = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = Object.assign(document.createElement(name), properties);
  element.classList.add(...classes);
  element.append(...children.flat().filter((child) => child !== null && child !== false));
  return element;
}

export const text = (content) => el("span.text", {}, content);
export const percent = (share) => (share === null ? "" : `${Math.round(100 * share)}%`);
export const labelsOf = (item) => item.labels ?? [item.label];
export const card = (title, ...children) => el("section.card", { ariaLabel: title }, el("h3", {}, title), ...children);
export const field = (label, control) => el("label.grow", {}, label, control);

export function table(header, rows) {
  const line = (cells) => el("tr", {}, cells.map((cell) => (cell.tagName === "TD" ? cell : el("td", {}, cell))));
  const head = el("thead", {}, el("tr", {}, header.map((name) => el("th", { scope: "col" }, text(name)))));
  return el("div.scroll", {}, el("table", {}, head, el("tbody", {}, rows.map(line))));
}

let timer;

export function notify(message, failed = false) {
  const notice = document.getElementById("notice");
  notice.textContent = message;
  notice.className = failed ? "failed" : "";
  clearTimeout(timer);
  if (!failed) timer = setTimeout(() => notice.replaceChildren(), 4000 + 40 * message.length);
}

/** A handler that runs once at a time, and shows any failure. */
export const action = (work) => async (event) => {
  event.preventDefault();
  const source = event.currentTarget;
  if (source.ariaBusy === "true") return;
  source.ariaBusy = "true";
  notify("");
  try {
    await work(source);
  } catch (error) {
    notify(error.message, true);
  } finally {
    source.ariaBusy = null;
  }
};

export const form = (work, ...children) => el("form.row", { onsubmit: action(work) }, ...children);
export const button = (label, work, style = "") => el(`button${style}`, { type: "button", onclick: action(work) }, label);
