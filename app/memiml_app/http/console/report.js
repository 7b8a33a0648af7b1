// A task's cross-validated report.

import { call, taskPath } from "./api.js";
import { button, card, el, percent, table, text } from "./dom.js";

const LARGEST_MATRIX = 30;

function matrix(report) {
  const key = (label, predicted) => JSON.stringify([label, predicted]);
  const counts = new Map(report.confusions.map((pair) => [key(pair.label, pair.predicted), pair.count]));
  const everyLabel = Object.keys(report.labels);
  const confused = new Set(report.confusions.flatMap((pair) => [pair.label, pair.predicted]));
  const labels = everyLabel.length <= LARGEST_MATRIX ? everyLabel : [...confused].slice(0, LARGEST_MATRIX);
  const rows = labels.map((label) => {
    const { examples, accuracy, precision } = report.labels[label];
    const cells = labels.map((predicted) => {
      const count = predicted === label ? Math.round(examples * accuracy) : (counts.get(key(label, predicted)) ?? 0);
      const cell = el("td", {}, String(count));
      cell.style.setProperty("--share", count / examples);
      return cell;
    });
    return [text(label), ...cells, percent(accuracy), percent(precision)];
  });
  const about = labels === everyLabel ? "" : ` Only the ${labels.length} most confused labels are shown.`;
  return el("div.matrix", {},
    el("h4", {}, "Confusion matrix"),
    el("p.faint", {}, `Rows are the taught labels, and columns the predicted ones.${about}`),
    table(["", ...labels, "Recall", "Precision"], rows));
}

const listed = (title, header, rows) =>
  rows.length ? [el("h4", {}, title), table(header, rows.map((row) => row.map(text)))] : [];

export function reportCard(task) {
  const result = el("div", { ariaLive: "polite" });
  const stale = el("p.warning", { hidden: true }, "The examples have changed since this report.");

  async function run() {
    const report = await call("GET", taskPath(task.task, "report"));
    stale.hidden = true;
    result.replaceChildren(
      el("p", {}, `${percent(report.accuracy)} of ${report.evaluated} examples got their own label when left out.`),
      matrix(report),
      ...listed("Perhaps mislabelled", ["Example", "Label", "Predicted"],
        report.mislabelled.map((item) => [item.text, item.labels.join("; "), item.predicted.join("; ")])),
      ...listed("One text, several labels", ["Example", "Labels"],
        report.contradictions.map((item) => [item.text, item.labels.join("; ")])),
    );
  }

  return {
    element: card("Report", button("Cross-validate", run), stale, result),
    markStale: () => (stale.hidden = !result.hasChildNodes()),
  };
}
