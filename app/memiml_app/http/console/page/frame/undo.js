// The bar that tells of the last change and offers to undo it, and the list of earlier ones.

import { useEffect, useState } from "preact/hooks";
import { Button } from "../parts/controls.js";
import { Dialog } from "../parts/dialog.js";
import { html } from "../parts/html.js";

const SHOWN_MS = 12_000;
const PREFIXES = { unchanged: "", done: "", undoing: "Undoing: ", undone: "Undone: " };

/** A quotation that ends in its own stop ends the sentence too. */
export const told = ({ state, title, remark }) => `${PREFIXES[state]}${title.replace(/(?<=[.!?]”)\.$/, "")} ${remark}`;

/** The queue tells of its own changes, as on a phone the bar would cover its buttons. */
export const isToldByQueue = (entry) => entry?.isFromQueue && !entry.remark;

export function UndoBar({ history, isOverQueue }) {
  const entry = history.shown;
  const [isHeld, setHeld] = useState(false);

  useEffect(() => {
    if (!entry) return setHeld(false);
    if (isHeld || entry.remark || entry.state === "undoing") return;
    const timer = setTimeout(() => history.show(null), SHOWN_MS);
    return () => clearTimeout(timer);
  }, [entry, entry?.state, isHeld]);

  useEffect(() => {
    function onKey(event) {
      const isUndo = (event.ctrlKey || event.metaKey) && !event.shiftKey && event.key.toLowerCase() === "z";
      if (!isUndo || event.repeat || event.target.closest("input, textarea, dialog")) return;
      event.preventDefault();
      history.undoLatest();
    }
    addEventListener("keydown", onKey);
    return () => removeEventListener("keydown", onKey);
  }, [history]);

  const [hold, release] = [() => setHeld(true), () => setHeld(false)];
  return html`
    <div class="undo-bar" role="status" aria-label="Last change">
      ${entry && !(isOverQueue && isToldByQueue(entry)) && html`
        <div onPointerEnter=${hold} onPointerLeave=${release} onFocusIn=${hold} onFocusOut=${release}>
          <span class="text">${told(entry)}</span>
          ${entry.undo && html`
            <${Button} class="small" off=${entry.state !== "done"} onClick=${() => history.undo(entry)}>Undo<//>`}
          <${Button} class="quiet icon" aria-label="Dismiss" onClick=${() => history.show(null)}>×<//>
        </div>`}
    </div>`;
}

export function HistoryButton({ history }) {
  const [isOpen, setOpen] = useState(false);
  return html`
    <${Button} onClick=${() => setOpen(true)}>History<//>
    ${isOpen && html`
      <${Dialog} title="Your changes" onClose=${() => setOpen(false)}>
        <p class="faint">They can be undone until you close or reload this page. The service keeps no copy.</p>
        <ul class="rows">
          ${history.entries.map((entry) => html`
            <li key=${entry.key} class="split">
              <span class="text">${told(entry)}</span>
              <${Button} class="small" off=${entry.state !== "done"} onClick=${() => history.undo(entry)}>Undo<//>
            </li>`)}
        </ul>
        ${!history.entries.length && html`<p class="empty">You have changed nothing yet.</p>`}
      <//>`}`;
}
