// A double click or a held key must act once: by the second press, another row or text may be in the same place.

const DOUBLE_CLICK_MS = 500;
const DOUBLE_CLICK_PIXELS = 8;

export function ignoreAccidentalRepeats() {
  let last = null;
  const swallow = (event) => {
    event.preventDefault();
    event.stopPropagation();
  };

  function onClick(event) {
    if (!event.detail) return; // It came from the keyboard.
    const isRepeat =
      last &&
      event.timeStamp - last.timeStamp < DOUBLE_CLICK_MS &&
      Math.hypot(event.clientX - last.clientX, event.clientY - last.clientY) < DOUBLE_CLICK_PIXELS;
    if (isRepeat) swallow(event);
    else last = event.target.closest("button:not([data-repeatable]), [role=option]") && event;
  }

  function onKey(event) {
    const presses = event.key === "Enter" || (event.key === " " && event.target.matches("button"));
    if (event.repeat && presses && !event.target.matches("[data-repeatable]")) swallow(event);
  }

  addEventListener("click", onClick, { capture: true });
  addEventListener("keydown", onKey, { capture: true });
}
