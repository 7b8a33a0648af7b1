// What a file holds, and what the task would gain from it.

import { Content } from "../examples/content.js";
import { labelsOf } from "../examples/shapes.js";
import { Chips, Problem } from "../parts/controls.js";
import { count, KINDS, number, shortened } from "../parts/format.js";
import { html } from "../parts/html.js";
import { useFirst } from "../parts/paging.js";
import { OPTIONS } from "./option-list.js";

export function FirstRows({ found: { header, first_rows: rows, columns } }) {
  const used = (at) => (Object.values(columns).includes(at) ? "used" : "");
  return rows.length > 0 && html`
    <div class="scroll" role="group" aria-label="The file's first rows" tabindex="0">
      <table class="sheet">
        <thead>
          <tr>
            ${header.map((name, at) => html`
              <th scope="col" class=${used(at)}>${shortened(name, 30) || `Column ${at + 1}`}</th>`)}
          </tr>
        </thead>
        <tbody>
          ${rows.map((row) => html`
            <tr>
              ${header.map((_, at) => html`
                <td class=${used(at)} dir="auto">${shortened(row[at] ?? "", 40)}</td>`)}
            </tr>`)}
        </tbody>
      </table>
    </div>`;
}

/** `labels` are `[label, count]` pairs. Those that are not `known` say that they are new. */
export function LabelCounts({ labels, known }) {
  const [shown, more] = useFirst(labels, 12);
  const isNew = (label) => known && Object.keys(known).length > 0 && !Object.hasOwn(known, label);
  const chips = shown.map(([label, has]) => `${label} · ${number(has)}${isNew(label) ? " · new" : ""}`);
  return labels.length > 0 && html`<div class="stack tight"><${Chips} labels=${chips} />${more}</div>`;
}

/** `children` come between the counts and the sample. */
export function Preview({ task, preview, children }) {
  const { problem, total, added, replaced, kind, voice, purpose } = preview;
  const others = [
    replaced > 0 && `${number(replaced)} will replace what the task has for that text or id.`,
    total > added + replaced && `${number(total - added - replaced)} are there already.`,
  ];
  const counts = html`
    <p class="text">
      <strong>
        ${purpose === "answers" ? count(total, "row") : count(added, purpose === "pile" ? "new text" : "new example")}
      </strong>
      ${voice && html` in the voice of <strong>${voice}</strong>`}.
      ${purpose !== "answers" && ` ${others.filter(Boolean).join(" ")}`}
    </p>
    ${kind !== task.info.kind && html`
      <p class="note">The task will become another kind: ${KINDS[kind].name.toLowerCase()}.</p>`}
    <${LabelCounts} labels=${preview.labels} known=${task.info.labels} />`;
  return html`
    <div class="stack tight">${problem ? html`<${Unreadable} problem=${problem} purpose=${purpose} />` : counts}</div>
    ${children}
    <ul class="rows" aria-label="The first of them">
      ${preview.sample.map((example) => html`
        <li class="split">
          <${Content} example=${example} voice=${voice} />
          ${("label" in example || "labels" in example) && html`<${Chips} labels=${labelsOf(example)} />`}
        </li>`)}
    </ul>
    ${preview.notes.filter((note) => !note.option).map(({ cause }) => html`<p class="hint text">${cause}</p>`)}`;
}

function Unreadable({ problem: { cause, option }, purpose }) {
  if (!OPTIONS[option]) return html`<${Problem} error=${cause} />`;
  const otherwise =
    option === "label_column" && purpose === "examples" ? " If the file has no labels, say so at the top." : "";
  return html`<p class="note">Nothing yet: first settle “${OPTIONS[option].label}”.${otherwise}</p>`;
}
