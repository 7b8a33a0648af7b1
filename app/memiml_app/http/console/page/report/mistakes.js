// Ranked kinds of mistake. Each opens its examples, which can be put right where they stand.

import { useState } from "preact/hooks";
import { ExampleRows } from "../examples/rows.js";
import { showExamplesOf } from "../labels/labels.js";
import { Button, Card, Problem, Share, Waiting } from "../parts/controls.js";
import { number, quoted } from "../parts/format.js";
import { useLoaded } from "../parts/hooks.js";
import { html } from "../parts/html.js";
import { useFirst } from "../parts/paging.js";

/** The examples are read afresh by their ids, so an old report shows nothing that was deleted or relabelled. */
export function Cases({ task, cases }) {
  const ids = cases.map(({ id }) => id);
  const found = useLoaded((signal) => task.find({ ids }, signal), [ids, task.changesElsewhere]);
  const suggestions = new Map(cases.map(({ id, suggest }) => [id, suggest]));
  return html`
    <${Problem} error=${found.error} retry=${found.retry} />
    ${found.isLoading && !found.value && html`<${Waiting} />`}
    ${found.value && html`
      <${ExampleRows} task=${task} examples=${found.value} suggestions=${suggestions} label="Their examples" />`}`;
}

/** Each of `kinds` has a `title`, its `count`, and some `cases`. `label` is the one that its examples were taught. */
export function Mistakes({ task, title, about, kinds }) {
  const [shown, more] = useFirst(kinds, 8);
  const total = kinds.reduce((sum, { count }) => sum + count, 0);
  return html`
    <${Card} title=${title} aside=${html`<span class="faint">${number(total)} in all</span>`}>
      <p class="faint">${kinds.length ? about : "None found."}</p>
      <ol class="rows">
        ${shown.map((kind) => html`<${Mistake} task=${task} kind=${kind} most=${kinds[0].count} />`)}
      </ol>
      ${more}
    <//>`;
}

function Mistake({ task, kind, most }) {
  const [isOpen, setOpen] = useState(false);
  const { title, count, cases, label } = kind;
  return html`
    <li class="mistake">
      <details onToggle=${(event) => setOpen(event.currentTarget.open)}>
        <summary><span class="text">${title}</span><${Share} value=${count / most}>${number(count)}<//></summary>
        ${isOpen && cases.length > 0 && html`<${Cases} task=${task} cases=${cases} />`}
        ${isOpen && cases.length < count && html`
          <p class="faint">
            ${cases.length > 0 && `These are ${number(cases.length)} of the ${number(count)}. `}
            ${label && html`
              <${Button} class="link text" onClick=${() => showExamplesOf(task, label)}>
                See all examples of ${quoted(label)}
              <//>`}
          </p>`}
      </details>
    </li>`;
}
