// A line chart of a share. Its labels are ordinary text, so they stay readable at any width.

import { percent } from "../parts/format.js";
import { html } from "../parts/html.js";

/** Points are `[x, y]`, with x from 0 to 1 and y from `floor` to 1. `across` are the labels below it. */
export function Plot({ about, line, band, mark, across, floor = 0, class: more = "" }) {
  const placed = ([x, y]) => [100 * x, (100 * (1 - y)) / (1 - floor)];
  const path = (points) => points.map((point) => placed(point).map((value) => value.toFixed(2))).join(" ");
  const [left, top] = placed(mark).map((value) => `${value}%`);
  return html`
    <div class="plot ${more}" role="img" aria-label=${about}>
      <div class="up">${[1, (1 + floor) / 2, floor].map((share) => html`<span>${percent(share)}</span>`)}</div>
      <div class="area">
        <svg viewBox="0 0 100 100" preserveAspectRatio="none">
          <path d="M0 0H100M0 50H100M0 100H100" />
          ${band && html`<polygon points=${path(band)} />`}
          <polyline points=${path(line)} />
        </svg>
        <i style=${{ left, top }} />
      </div>
      <div class="across">${across.map((label) => html`<span>${label}</span>`)}</div>
    </div>`;
}
