// Precision against coverage, for choosing how sure an answer must be to go unchecked.

import { useState } from "preact/hooks";
import { Card, Field } from "../parts/controls.js";
import { percent } from "../parts/format.js";
import { html } from "../parts/html.js";
import { Plot } from "./plot.js";

/** Rounded down, so that every answer that was counted still passes the bar. */
const bar = (confidence) => `${Math.floor(1000 * confidence) / 10}%`;

export function Coverage({ points }) {
  const [step, setStep] = useState(0);
  const point = points.at(-1 - step);
  const lowest = Math.min(...points.map(({ precision }) => precision));
  const placed = ({ coverage, precision }) => [coverage, precision];
  const outcome =
    `it answers ${percent(point.coverage)} of the texts, and ${percent(point.precision)} of those are right`;

  return html`
    <${Card} title="Choose a confidence bar">
      <p class="faint">
        Trust the answers above a bar, and check the rest yourself. The line shows how many are right.
      </p>
      <${Plot} about="The share of answers that are right, against the share of texts that are answered."
        line=${points.map(placed)} mark=${placed(point)} floor=${Math.max(0, Math.ceil(5 * lowest - 1) / 5)}
        across=${["0%", "Texts answered", "100%"]} />
      <${Field} label="Confidence bar">
        <input type="range" class="backwards" min="0" max=${points.length - 1} value=${step}
          aria-valuetext=${bar(point.confidence)} onInput=${(event) => setStep(+event.currentTarget.value)} />
      <//>
      <p role="status">With the bar at <strong>${bar(point.confidence)}</strong>, ${outcome}.</p>
    <//>`;
}
