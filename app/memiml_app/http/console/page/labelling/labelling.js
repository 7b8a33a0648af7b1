// The tab for labelling: the text to label next, beside the accuracy so far and the labels.

import { DeclareLabel } from "../labels/declare.js";
import { Card, Chips } from "../parts/controls.js";
import { number } from "../parts/format.js";
import { html } from "../parts/html.js";
import { Accuracy } from "./accuracy.js";
import { AddPile } from "./pile.js";
import { Queue } from "./queue.js";

const MOST_NAMED = 12;

export function Labelling({ task }) {
  const { labels } = task;
  const unnamed = labels.length - MOST_NAMED;
  return html`
    <div class="columns">
      <div class="stack">
        <${Queue} task=${task} />
        <div hidden=${task.info.unlabelled > 0 && !task.jobs.pile?.isRunning}><${AddPile} task=${task} /></div>
      </div>
      <div class="stack">
        <${Accuracy} task=${task} />
        <${Card} title="Labels">
          ${labels.length
            ? html`
              <p><${Chips} labels=${labels.slice(0, MOST_NAMED)} />${unnamed > 0 && ` and ${number(unnamed)} more`}</p>`
            : html`<p class="faint">Name the labels that your texts should get.</p>`}
          <${DeclareLabel} task=${task} />
        <//>
      </div>
    </div>`;
}
