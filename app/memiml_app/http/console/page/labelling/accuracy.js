// The accuracy so far, measured again after each label, and how it has moved.

import { useRef, useState } from "preact/hooks";
import { Button, Card, Problem } from "../parts/controls.js";
import { count, number, percent } from "../parts/format.js";
import { useLoaded } from "../parts/hooks.js";
import { html } from "../parts/html.js";
import { Headline, headlineOf, loadReport } from "../report/headline.js";
import { Plot } from "../report/plot.js";

/** A larger task takes too long to measure after every label. */
const MOST_MEASURED_UNASKED = 2000;
const PAUSE_MS = 400;

export function Accuracy({ task }) {
  const { labelled, revision } = task.info;
  const [asked, setAsked] = useState(null);
  const isUnasked = labelled <= MOST_MEASURED_UNASKED;
  const wanted = isUnasked ? revision : asked;
  const past = useRef([]);

  async function load(signal) {
    const report = labelled ? await loadReport(task, signal) : null;
    const earlier = past.current.filter((point) => point.labelled < labelled);
    past.current = report ? [...earlier, { labelled, ...headlineOf(report) }] : earlier;
    return report;
  }
  const measured = useLoaded(wanted ? load : null, [wanted], past.current.length ? PAUSE_MS : 0);
  const report = measured.value;

  return html`
    <${Card} title="How good it is" aside=${html`<span class="faint">${measured.isLoading && "Measuring…"}</span>`}>
      ${report && html`<${Headline} report=${report} />`}
      ${!report && isUnasked && (!labelled || measured.isCurrent) && html`
        <p class="faint">Label a few texts of each kind, and the accuracy shows here.</p>`}
      ${report && past.current.length > 1 && html`<${Trend} points=${past.current} />`}
      ${!isUnasked && html`
        <div class="actions">
          <${Button} off=${measured.isLoading || asked === revision} onClick=${() => setAsked(revision)}>Measure now<//>
        </div>`}
      <${Problem} error=${measured.error} retry=${measured.retry} />
    <//>`;
}

function Trend({ points }) {
  const [first, last] = [points[0], points.at(-1)];
  const x = (point) => (point.labelled - first.labelled) / (last.labelled - first.labelled);
  const line = points.map((point) => [x(point), point.value]);
  const band = [
    ...points.map((point) => [x(point), point.high]),
    ...points.map((point) => [x(point), point.low]).reverse(),
  ];
  const told = (point) => `${percent(point.value)} with ${count(point.labelled, "example")}`;
  const about = `From ${told(first)} to ${told(last)}.`;
  return html`
    <${Plot} class="low" about=${about} line=${line} band=${band} mark=${line.at(-1)}
      across=${[number(first.labelled), "Examples", number(last.labelled)]} />`;
}
