// How an upload or the labelling of a file ended.

import { useContext, useLayoutEffect, useRef } from "preact/hooks";
import { linkTo } from "../frame/address.js";
import { Button, Problem } from "../parts/controls.js";
import { count, number } from "../parts/format.js";
import { Shown } from "../parts/hooks.js";
import { html } from "../parts/html.js";
import { clearJob } from "../service/jobs.js";
import { LabelCounts } from "./preview.js";
import { saveFile } from "./saving.js";

export function Outcome({ task, job }) {
  const box = useRef();
  const isShown = useContext(Shown);
  useLayoutEffect(() => {
    if (document.activeElement === document.body) box.current?.focus();
    if (isShown) return () => clearJob(task, "file");
  }, [isShown]);

  if (job?.error) return html`<${Problem} error=${job.error} />`;
  if (job?.isCancelled) return html`<p class="note" role="status">Cancelled. The task is as it was.</p>`;
  if (!job?.result) return null;
  const Told = job.result.blob ? Labelled : Added;
  return html`
    <div ref=${box} class="success stack tight" role="status" tabindex="-1">
      <${Told} task=${task} ...${job.result} />
    </div>`;
}

function Added({ task, stored, skipped, unreadable }) {
  const [tab, next] =
    task.info.kind === "dialogue" ? ["chat", "Start chatting"]
    : task.info.unlabelled ? ["label", "Start labelling"]
    : ["report", "See how good it is"];
  return html`
    <p>
      <strong>Stored ${count(stored, "example")}.</strong>${" "}
      <a href=${linkTo({ task: task.id, tab })}>${next}</a>
    </p>
    ${skipped > 0 && html`<p>${number(skipped)} had changed since the preview, and were left as they are.</p>`}
    ${unreadable > 0 && html`
      <p>The model cannot read ${number(unreadable)} of them. Try the multilingual one, under Settings.</p>`}`;
}

function Labelled({ task, name, blob, rows, labels, abstained, notes }) {
  const doubt = task.info.kind === "dialogue" ? "have no reply worth suggesting" : "are unlike the task's examples";
  return html`
    <p class="text"><strong>Answered ${count(rows, "row")}.</strong> Your downloads have ${name}.</p>
    ${abstained > 0 && html`<p>${number(abstained)} of them ${doubt}, and are marked in the column “abstain”.</p>`}
    ${notes.map((note) => html`<p class="text">${note}</p>`)}
    <${LabelCounts} labels=${labels} />
    <div class="actions"><${Button} onClick=${() => saveFile(name, blob)}>Download again<//></div>`;
}
