// The tab of a task's labels, with how many examples each has.

import { useState } from "preact/hooks";
import { goTo } from "../frame/address.js";
import { bound, Button, Card, Field, Problem, Select, Share } from "../parts/controls.js";
import { count, number } from "../parts/format.js";
import { useLoaded } from "../parts/hooks.js";
import { html } from "../parts/html.js";
import { useFirst } from "../parts/paging.js";
import { declarations } from "./changing.js";
import { DeclareLabel } from "./declare.js";
import { EditLabel } from "./edit-label.js";
import { matching } from "./names.js";

const ORDERS = [["0", "By name"], ["-1", "Most examples first"], ["1", "Fewest examples first"]];

export function showExamplesOf(task, label) {
  task.update({ filter: { type: "labelled", label } });
  goTo({ task: task.id, tab: "examples" });
}

export function Labels({ task }) {
  const counts = task.info.labels;
  const [typed, setTyped] = useState("");
  const [order, setOrder] = useState("0");
  const [edited, setEdited] = useState(null);
  const declared = useLoaded((signal) => declarations(task, signal), [task.info.revision]);
  const found = matching(task.labels, typed).sort((one, other) => order * (counts[one] - counts[other]));
  const [shown, more] = useFirst(found, 25);
  const most = Math.max(1, ...Object.values(counts));

  return html`
    <div class="columns">
      <${Card} title="Labels" aside=${html`<span class="faint" role="status">${count(found.length, "label")}</span>`}>
        <div class="fields">
          <${Field} label="Search labels" class="wide"><input type="search" ...${bound(typed, setTyped)} /><//>
          <${Field} label="Order"><${Select} options=${ORDERS} value=${order} onChange=${setOrder} /><//>
        </div>
        <${Problem} error=${declared.error} retry=${declared.retry} />
        <ul class="rows">
          ${shown.map((label) => html`
            <li key=${label} class="label-row">
              <div>
                <${Button} class="link text" dir="auto" onClick=${() => showExamplesOf(task, label)}>${label}<//>
                <p class="faint text clamped" dir="auto">${declared.value?.get(label)?.description}</p>
              </div>
              <${Share} value=${counts[label] / most}>${number(counts[label])}<//>
              <${Button} class="small" aria-label="Edit ${label}" off=${!declared.isCurrent}
                onClick=${() => setEdited({ label, declaration: declared.value.get(label) })}>Edit<//>
            </li>`)}
        </ul>
        ${more}
        ${!found.length && html`<p class="empty">${typed ? "No label has that in its name." : "No labels yet."}</p>`}
      <//>
      <${Card} title="Add a label">
        <p class="faint">Two labels with clear names or descriptions are enough to start guessing.</p>
        <${DeclareLabel} task=${task} />
      <//>
      ${edited && html`<${EditLabel} task=${task} ...${edited} onClose=${() => setEdited(null)} />`}
    </div>`;
}
