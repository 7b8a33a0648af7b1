// The tab that says how good a task is, and what it gets wrong. It holds still while its examples are being fixed.

import { useContext, useRef, useState } from "preact/hooks";
import { Button, Card, Chips, Problem, Progress } from "../parts/controls.js";
import { shortened } from "../parts/format.js";
import { Shown, useLoaded } from "../parts/hooks.js";
import { html } from "../parts/html.js";
import { ByLabel } from "./by-label.js";
import { Coverage } from "./coverage.js";
import { Headline, loadReport } from "./headline.js";
import { Mistakes } from "./mistakes.js";

const chip = (label) => html`<${Chips} labels=${[label]} />`;

export function Report({ task }) {
  // It is measured on coming to the tab, and then only when asked.
  const [isStopped, setStopped] = useState(false);
  const [, redraw] = useState();
  const isShown = useContext(Shown);
  const measured = useRef();
  if (!isShown || !measured.current) measured.current = task.info.revision;
  const loaded = useLoaded(isStopped ? null : (signal) => loadReport(task, signal), [measured.current]);
  const report = loaded.value;

  function measure() {
    redraw((measured.current = task.info.revision));
    setStopped(false);
    loaded.retry();
  }

  if (loaded.isLoading) {
    const job = { title: "Testing the task on its own examples", signal: {}, cancel: () => setStopped(true) };
    return html`<${Card} title="Report"><${Progress} job=${job} /><//>`;
  }
  const isOld = report && report.revision !== task.info.revision;
  const again = html`<${Button} class=${isOld ? "primary" : ""} onClick=${measure}>Measure again<//>`;
  if (!report || !loaded.isCurrent) {
    return html`
      <${Card} title="Report" aside=${again}>
        <${Problem} error=${loaded.error} />
        ${loaded.isCurrent && html`
          <p class="empty">There is nothing to measure yet. Label a few texts of each kind first.</p>`}
      <//>`;
  }
  return html`
    <div class="stack">
      <${Card} title=${isOld ? "Report (out of date)" : "Report"} aside=${again}>
        <div class="columns even"><${Headline} report=${report} /><p class="text">${report.verdict}</p></div>
      <//>
      <div class="columns">
        <div class="stack"><${Errors} task=${task} report=${report} /><${Doubts} task=${task} report=${report} /></div>
        <div class="stack">
          ${report.coverage.length > 1 && html`<${Coverage} points=${report.coverage} />`}
          <${ByLabel} labels=${report.labels} />
        </div>
      </div>
    </div>`;
}

function Errors({ task, report }) {
  const fixing =
    "Open one to see its examples. Correct any that you labelled wrongly; otherwise, teach more like them.";
  if (report.kind !== "multilabel") {
    const kinds = report.confusions.map(({ label, predicted, count, ids }) => ({
      title: html`${chip(label)} taken for ${chip(predicted)}`, count, label,
      cases: ids.map((id) => ({ id, suggest: () => [predicted] })),
    }));
    return html`<${Mistakes} task=${task} title="Confusions" about=${fixing} kinds=${kinds} />`;
  }
  const kinds = (tags, isTaught) =>
    tags.map(({ label, count, ids }) => {
      const suggest = (labels) => [...labels.filter((other) => other !== label), ...(isTaught ? [] : [label])];
      return { title: chip(label), count, cases: ids.map((id) => ({ id, suggest })), label: isTaught && label };
    });
  return html`
    <${Mistakes} task=${task} title="Missed tags" about="You gave these, and it did not. ${fixing}"
      kinds=${kinds(report.missed, true)} />
    <${Mistakes} task=${task} title="Extra tags" about="It gave these, and you did not."
      kinds=${kinds(report.extra, false)} />`;
}

function Doubts({ task, report: { mislabelled, contradictions } }) {
  const suspects = mislabelled.map(({ id, predicted }) => ({ id, suggest: () => predicted }));
  const kinds = [
    ...(suspects.length ? [{ title: "Perhaps mislabelled", count: suspects.length, cases: suspects }] : []),
    ...contradictions.map(({ ids, labels }) => ({
      title: `One text with several labels: ${shortened(labels.join(", "), 80)}`,
      count: ids.length,
      cases: ids.slice(0, 100).map((id) => ({ id })),
    })),
  ].sort((one, other) => other.count - one.count);
  return kinds.length > 0 && html`
    <${Mistakes} task=${task} title="Worth a second look" about="These examples disagree with the rest."
      kinds=${kinds} />`;
}
