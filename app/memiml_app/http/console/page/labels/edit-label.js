// Changing one label: its description, its name, or whether it stays at all.

import { useId, useRef, useState } from "preact/hooks";
import { bound, Button, Field, Problem, submitting } from "../parts/controls.js";
import { Dialog } from "../parts/dialog.js";
import { count, quoted } from "../parts/format.js";
import { useAction } from "../parts/hooks.js";
import { html } from "../parts/html.js";
import { describe, merge, removeLabel, rename } from "./changing.js";
import { faultOfName, LONGEST_DESCRIPTION } from "./declare.js";
import { LONGEST_LABEL, spellingIn, tidy } from "./names.js";

export function EditLabel({ task, label, declaration, onClose }) {
  const [name, setName] = useState(label);
  const [description, setDescription] = useState(declaration?.description ?? "");
  const savedDescription = useRef(description);
  const saving = useAction(task);
  const id = useId();
  const others = task.labels.filter((other) => other !== label);
  const into = !saving.isBusy && spellingIn(others, name);
  const examples = task.info.labels[label] ?? 0;
  const run = async (work) => (await saving.run(work)) && onClose();

  async function save() {
    const fault = faultOfName(task, name);
    if (fault) throw new Error(fault);
    if (into) return merge(task, label, into);
    if (description !== savedDescription.current) await describe(task, label, declaration, description.trim());
    savedDescription.current = description;
    if (tidy(name) !== label) await rename(task, label, tidy(name));
  }

  const hint = into
    ? `Its ${count(examples, "example")} will get the label ${quoted(into)}.`
    : "To merge it into another label, type that label's name.";
  const afterRemoving = task.isMulti ? "keep their other labels" : "go back to wait for a label";
  return html`
    <${Dialog} title="Edit ${quoted(label)}" onClose=${onClose}>
      <form class="stack" onSubmit=${submitting(() => run(save))} onInput=${saving.clear}>
        <${Field} label="Name" hint=${hint}>
          <input list=${id} maxlength=${LONGEST_LABEL} autocomplete="off" dir="auto" readonly=${saving.isBusy}
            ...${bound(name, setName)} />
        <//>
        <datalist id=${id}>${others.map((other) => html`<option value=${other} />`)}</datalist>
        ${!into && html`
          <${Field} label="What it means">
            <textarea rows="2" maxlength=${LONGEST_DESCRIPTION} dir="auto" readonly=${saving.isBusy}
              ...${bound(description, setDescription)} />
          <//>`}
        <${Problem} error=${saving.error} />
        <div class="split">
          <${Button} type="submit" class="primary" off=${saving.isBusy}>${into ? "Merge" : "Save"}<//>
          <${Button} class="quiet danger" off=${saving.isBusy} onClick=${() => run(() => removeLabel(task, label))}>
            Remove label
          <//>
        </div>
        ${examples > 0 && html`<p class="hint">If you remove it, its texts ${afterRemoving}.</p>`}
      </form>
    <//>`;
}
