// A report's main figure, with the range in which the truth probably lies.

import { percent } from "../parts/format.js";
import { html } from "../parts/html.js";

/** Null while the task has too little to measure. */
export const loadReport = (task, signal) =>
  task.call("GET", "report", { signal }).catch((error) => {
    if (error.status !== 409) throw error;
    return null;
  });

export function headlineOf(report) {
  const isMulti = report.kind === "multilabel";
  const [value, [low, high]] = isMulti ? [report.f1, report.f1_interval] : [report.accuracy, report.accuracy_interval];
  return { value, low, high, name: isMulti ? "F1 score" : "accuracy" };
}

export function Headline({ report }) {
  const { value, low, high, name } = headlineOf(report);
  return html`
    <div class="headline ${report.conclusive ? "" : "unsure"}">
      <p><strong>${percent(value)}</strong> ${name}</p>
      <span class="range" aria-hidden="true">
        <span style=${{ left: `${100 * low}%`, right: `${100 * (1 - high)}%` }} />
        <i style=${{ left: `${100 * value}%` }} />
      </span>
      <p class="faint">
        Probably between ${percent(low)} and ${percent(high)}.${!report.conclusive && " Too few examples to tell yet."}
      </p>
    </div>`;
}
