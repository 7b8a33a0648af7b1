// A question that sits over the page. Escape or a click outside leaves it, and stores nothing.

import { useId, useLayoutEffect, useRef } from "preact/hooks";
import { Button } from "./controls.js";
import { html } from "./html.js";

export function Dialog({ title, onClose, children }) {
  const dialog = useRef();
  const id = useId();

  useLayoutEffect(() => {
    const [element, opener] = [dialog.current, document.activeElement];
    element.showModal();
    element.querySelector("input, textarea")?.focus();
    return () => {
      element.close();
      opener.focus({ preventScroll: true });
    };
  }, []);

  const cancel = (event) => {
    event.preventDefault();
    onClose();
  };
  return html`
    <dialog ref=${dialog} aria-labelledby=${id} onCancel=${cancel}
      onClick=${(event) => event.target === dialog.current && onClose()}>
      <div class="dialog-body">
        <div class="card-head">
          <h2 id=${id} class="text">${title}</h2>
          <${Button} class="quiet icon" aria-label="Close" onClick=${onClose}>×<//>
        </div>
        ${children}
      </div>
    </dialog>`;
}
