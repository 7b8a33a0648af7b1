// Pasting in texts that are waiting for a label.

import { useState } from "preact/hooks";
import { change } from "../examples/shapes.js";
import { sendChanges } from "../files/sending.js";
import { linkTo } from "../frame/address.js";
import { bound, Button, Card, Field, Problem, Progress, submitting } from "../parts/controls.js";
import { count } from "../parts/format.js";
import { html } from "../parts/html.js";
import { clearJob, runJob } from "../service/jobs.js";

export function AddPile({ task }) {
  const [typed, setTyped] = useState("");
  const job = task.jobs.pile;

  async function add() {
    const texts = new Set(typed.split("\n").map((line) => line.trim()).filter(Boolean));
    const changes = [...texts].map((unlabelled) => change(null, { unlabelled }));
    const title = (added) => `Added ${count(added, "text")} to label.`;
    const ended = await runJob(task, "pile", "Adding", (running) => sendChanges(task, running, changes, title));
    if (ended?.result) setTyped("");
  }
  function type(text) {
    setTyped(text);
    clearJob(task, "pile");
  }

  return html`
    <${Card} title=${task.info.labelled ? "Nothing is waiting for a label" : "Start with your texts"}>
      <p>
        Give it texts from your work, and it asks you about those that it would learn most from.
        Paste them here, or <a href=${linkTo({ task: task.id, tab: "files" })}>upload a file</a> with labels or without.
      </p>
      <form class="stack" onSubmit=${submitting(add)}>
        <${Field} label="Texts, one on each line">
          <textarea rows="6" class="tall" dir="auto" readonly=${job?.isRunning} ...${bound(typed, type)} />
        <//>
        <${Problem} error=${job?.error} />
        ${job?.result?.stored === 0 && html`<p class="note" role="status">The task has those texts already.</p>`}
        ${job?.isRunning
          ? html`<${Progress} job=${job} />`
          : html`
            <div class="actions">
              <${Button} type="submit" class="primary" off=${!typed.trim()}>Add texts<//>
            </div>`}
      </form>
    <//>`;
}
