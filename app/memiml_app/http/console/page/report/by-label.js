// Each label's figures, the weakest first.

import { Card } from "../parts/controls.js";
import { number, percent } from "../parts/format.js";
import { html } from "../parts/html.js";
import { useFirst } from "../parts/paging.js";

export function ByLabel({ labels }) {
  const weakestFirst = Object.entries(labels).sort(([, one], [, other]) => (one.accuracy ?? 2) - (other.accuracy ?? 2));
  const [shown, more] = useFirst(weakestFirst, 10);
  return html`
    <${Card} title="Label by label">
      <p class="faint">
        “Found” is the share of its examples that got it. “Right” is how often it was right when given.
      </p>
      <table class="figures">
        <thead>
          <tr>${["Label", "Examples", "Found", "Right"].map((name) => html`<th scope="col">${name}</th>`)}</tr>
        </thead>
        <tbody>
          ${shown.map(([label, { examples, accuracy, precision }]) => html`
            <tr>
              <th scope="row" class="text" dir="auto">${label}</th>
              <td>${number(examples)}</td><td>${percent(accuracy)}</td><td>${percent(precision)}</td>
            </tr>`)}
        </tbody>
      </table>
      ${more}
    <//>`;
}
