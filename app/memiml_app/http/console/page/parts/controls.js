// The small controls that every view is made of.

import { cloneElement } from "preact";
import { useId, useLayoutEffect, useRef } from "preact/hooks";
import { number, percent } from "./format.js";
import { html } from "./html.js";

export const submitting = (work) => (event) => {
  event.preventDefault();
  work();
};

/** The properties that tie an input to a piece of state. */
export const bound = (value, set) => ({ value, onInput: (event) => set(event.currentTarget.value) });

/** In a box of several lines, Enter submits and Shift+Enter starts a line. */
export function submitOnEnter(event) {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  event.currentTarget.form.requestSubmit();
}

/** While `off` it does nothing, but keeps the focus, which a disabled button would drop. */
export function Button({ off, onClick, type = "button", ...rest }) {
  const click = (event) => (off ? event.preventDefault() : onClick?.(event));
  return html`<button type=${type} aria-disabled=${off ? "true" : undefined} onClick=${click} ...${rest} />`;
}

export function Card({ title, aside, class: more = "", children }) {
  const id = useId();
  return html`
    <section class="card ${more}" aria-labelledby=${id}>
      <div class="card-head"><h2 id=${id}>${title}</h2>${aside}</div>
      ${children}
    </section>`;
}

/** One input with its label, a hint, and what is wrong with it. */
export function Field({ label, hint, problem, class: more = "", children }) {
  const id = useId();
  const described = { id, "aria-invalid": problem ? "true" : undefined, "aria-describedby": `${id}-about` };
  return html`
    <div class="field ${more}">
      <label for=${id}>${label}</label>
      ${cloneElement(children, described)}
      <div id="${id}-about">${hint && html`<p class="hint">${hint}</p>`}<${Problem} error=${problem} /></div>
    </div>`;
}

export const Check = ({ label, checked, onChange }) => html`
  <label class="check">
    <input type="checkbox" checked=${checked} onChange=${(event) => onChange(event.currentTarget.checked)} />
    <span class="text">${label}</span>
  </label>`;

/** `options` are `[value, name]` pairs. */
export const Select = ({ options, value, onChange, ...rest }) => html`
  <select value=${value} onChange=${(event) => onChange(event.currentTarget.value)} ...${rest}>
    ${options.map(([each, name]) => html`<option key=${each} value=${each}>${name}</option>`)}
  </select>`;

/** `error` is an Error or a sentence. */
export function Problem({ error, retry, children }) {
  if (!error) return null;
  return html`
    <div class="problem" role="alert">
      <span class="text">${error.message ?? error}</span>
      ${retry && html`<${Button} class="small" onClick=${retry}>Try again<//>`}${children}
    </div>`;
}

export const Waiting = ({ children = "Loading…" }) => html`<p class="waiting" role="status">${children}</p>`;

/** A label such as "card_not_working" wraps at its underscores. */
export const breakable = (label) => label.split(/(?<=_)/).map((part, at) => (at ? html`<wbr />${part}` : part));

export const Chips = ({ labels, none = "No label" }) => html`
  <span class="chips">
    ${labels.map((label) => html`<span class="chip" dir="auto">${breakable(label)}</span>`)}
    ${!labels.length && html`<span class="chip none">${none}</span>`}
  </span>`;

/** A share from 0 to 1, as a bar and a percentage. */
export const Share = ({ value, children = percent(value) }) => html`
  <span class="share">
    <span class="bar" aria-hidden="true"><span style=${{ width: `${100 * (value ?? 0)}%` }} /></span>
    <span class="figure">${children}</span>
  </span>`;

/** It takes the focus from the button that it replaces. */
export function Progress({ job }) {
  const box = useRef();
  useLayoutEffect(() => {
    if (document.activeElement === document.body) box.current.focus({ preventScroll: true });
  }, []);
  const amount = job.total ? `: ${number(job.done)} of ${number(job.total)}` : "…";
  const bar = job.total ? { max: job.total, value: job.done } : {};
  return html`
    <div ref=${box} class="progress" tabindex="-1">
      <p role="status">${job.title}${amount}</p>
      <progress key=${Boolean(job.total)} aria-label=${job.title} ...${bar} />
      <${Button} off=${job.signal.aborted} onClick=${job.cancel}>Cancel<//>
    </div>`;
}
