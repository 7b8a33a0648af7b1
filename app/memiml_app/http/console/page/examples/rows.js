// A list of stored examples, each with its label to change and a button to delete it.

import { useContext, useRef, useState } from "preact/hooks";
import { LabelButton } from "../labels/picker.js";
import { Button, Problem } from "../parts/controls.js";
import { listed, shortened } from "../parts/format.js";
import { Shown, useAction } from "../parts/hooks.js";
import { html } from "../parts/html.js";
import { Content } from "./content.js";
import { labelsOf, sameLabels, wordsOf } from "./shapes.js";
import { giveLabels, remove } from "./teaching.js";

/**
 * `loaded` as `[id, example]` pairs, with the page's own changes since. A row that was changed keeps its place, even
 * if it is deleted (its example is then null) or no longer matches, so that the others do not move under the pointer.
 */
function useSteadyRows(task, loaded) {
  const isShown = useContext(Shown);
  const list = useRef({ rows: new Map(), changed: new Set(), applied: task.applied }).current;
  if (!isShown || list.changesElsewhere !== task.changesElsewhere) list.changed.clear();
  if (list.loaded !== loaded) {
    const fresh = new Map(loaded.map((example) => [example.id, example]));
    const staying = [...list.rows].filter(([id]) => fresh.has(id) || list.changed.has(id));
    list.rows = new Map([...staying, ...fresh]);
  }
  for (const { id, after } of list.applied === task.applied ? [] : task.applied) {
    if (!list.rows.has(id)) continue;
    list.rows.set(id, after);
    if (isShown) list.changed.add(id);
  }
  Object.assign(list, { loaded, applied: task.applied, changesElsewhere: task.changesElsewhere });
  return [...list.rows];
}

/** `suggestions` maps an id to a function from the labels that it has to those that the model would give it. */
export function ExampleRows({ task, examples, suggestions, label }) {
  return html`
    <ul class="rows" aria-label=${label}>
      ${useSteadyRows(task, examples).map(([id, example]) => html`
        <${Row} key=${id} task=${task} example=${example} suggest=${suggestions?.get(id)} />`)}
    </ul>`;
}

function Row({ task, example, suggest }) {
  const acting = useAction(task);
  const row = useRef();
  const [height, setHeight] = useState(0);
  const act = (work) => {
    setHeight(row.current.getBoundingClientRect().height);
    acting.run(work);
  };
  const labels = example && labelsOf(example);
  const relabel = (chosen, newLabels) => act(() => giveLabels(task, example, chosen, newLabels));
  const about = example && shortened(wordsOf(example));
  const suggested = example?.text && suggest?.(labels);
  const canFollow = suggested?.every((name) => Object.hasOwn(task.info.labels, name));

  return html`
    <li ref=${row} class="example" aria-busy=${acting.isBusy ?? false} style=${{ minHeight: `${height}px` }}>
      ${example ? html`<${Content} example=${example} voice=${task.info.voice} />` : html`<p class="faint">Deleted</p>`}
      <div class="example-actions">
        ${example && task.info.kind !== "dialogue" && html`
          <${LabelButton} task=${task} labels=${labels} about=${about} off=${acting.isBusy}
            none=${"unlabelled" in example ? "Choose a label" : undefined}
            onChoose=${(chosen, made) =>
              ("unlabelled" in example || !sameLabels(chosen, labels)) && relabel(chosen, made)} />`}
        ${canFollow && html`
          <${Button} class="small" off=${acting.isBusy || sameLabels(suggested, labels)}
            onClick=${() => relabel(suggested)}>
            Change to ${listed(suggested)}
          <//>`}
        <${Button} key="delete" class="small quiet danger" aria-label=${example && `Delete: ${about}`}
          off=${acting.isBusy || !example} onClick=${() => act(() => remove(task, example))}>Delete<//>
      </div>
      <${Problem} error=${acting.error && `Not changed. ${acting.error.message}`}>
        <${Button} class="small" onClick=${acting.clear}>OK<//>
      <//>
    </li>`;
}
