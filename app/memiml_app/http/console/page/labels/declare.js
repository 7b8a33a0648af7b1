// Naming a new label.

import { useRef, useState } from "preact/hooks";
import { Button, Field, submitting } from "../parts/controls.js";
import { useEntry } from "../parts/entry.js";
import { quoted } from "../parts/format.js";
import { html } from "../parts/html.js";
import { declare } from "./changing.js";
import { labelsTyped, LONGEST_LABEL, spellingIn, tidy } from "./names.js";

export const LONGEST_DESCRIPTION = 4000;

/** What is wrong with `typed` as the name of one label, if anything. */
export function faultOfName(task, typed) {
  const labels = labelsTyped(typed, task.labels, task.isMulti);
  if (!labels.length) return "Type a name first.";
  return labels[0] === (spellingIn(task.labels, typed) ?? tidy(typed))
    ? ""
    : "Name one label at a time, without commas.";
}

export function DeclareLabel({ task }) {
  const store = ({ name, description }) => declare(task, tidy(name), description.trim());
  const entry = useEntry(task, { name: "", description: "" }, store, ({ name }) => name);
  const [problem, setProblem] = useState("");
  const first = useRef();

  function add() {
    const taken = spellingIn(task.labels, entry.fields.name);
    const fault = taken ? `There is already a label ${quoted(taken)}.` : faultOfName(task, entry.fields.name);
    setProblem(fault);
    if (!fault) entry.submit();
    first.current.focus();
  }

  return html`
    <form class="stack tight" onSubmit=${submitting(add)} onInput=${() => setProblem("")}>
      <${Field} label="New label" problem=${problem}>
        <input ref=${first} maxlength=${LONGEST_LABEL} autocomplete="off" dir="auto" placeholder="Such as billing"
          ...${entry.bind("name")} />
      <//>
      <${Field} label="What it means (optional)">
        <input maxlength=${LONGEST_DESCRIPTION} autocomplete="off" dir="auto"
          placeholder="Such as charges and invoices"
          ...${entry.bind("description")} />
      <//>
      <div class="actions"><${Button} type="submit">Add label<//></div>
      ${entry.failures}
    </form>`;
}
