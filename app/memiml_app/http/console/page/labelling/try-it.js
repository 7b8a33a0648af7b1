// Trying a text, and correcting the answer. An answer is only ever shown for the text that is in the box.

import { useRef, useState } from "preact/hooks";
import { Content } from "../examples/content.js";
import { labelsOf } from "../examples/shapes.js";
import { giveLabels } from "../examples/teaching.js";
import { LabelPicker } from "../labels/picker.js";
import { bound, Button, Card, Chips, Field, Problem, Share, Waiting } from "../parts/controls.js";
import { percent } from "../parts/format.js";
import { TYPING_PAUSE_MS, useAction, useLoaded } from "../parts/hooks.js";
import { html } from "../parts/html.js";
import { canPredict } from "./next-texts.js";

const SCORES = 6;
const NEAREST = 5;

export function TryIt({ task }) {
  const [typed, setTyped] = useState("");
  const [aspect, setAspect] = useState("");
  const question = { text: typed.trim(), aspect: aspect.trim() || undefined };
  const isAsked = Boolean(question.text) && canPredict(task);
  const subject = JSON.stringify(question);

  async function load(signal) {
    const { losses } = task;
    const [{ predictions }, [stored]] = await Promise.all([
      task.call("POST", "predict", { body: { ...question, evidence: true }, signal }),
      task.find({ like: { ...question, labels: [] } }, signal),
    ]);
    return { ...predictions[0], stored, subject, losses };
  }
  const asked = useLoaded(isAsked ? load : null, [subject, task.info.revision], TYPING_PAUSE_MS);
  const answer = isAsked && asked.value?.subject === subject && asked.value;

  return html`
    <div class="columns">
      <${Card} title="Try a text">
        <div class="fields">
          <${Field} label="Text to label" class="wide"><textarea rows="2" dir="auto" ...${bound(typed, setTyped)} /><//>
          <${Field} label="Aspect (optional)">
            <input maxlength="200" placeholder="price, service…" ...${bound(aspect, setAspect)} />
          <//>
        </div>
        ${!canPredict(task) && html`
          <p class="note">First give the task ${task.isMulti ? "a label" : "two labels"}, under Labels.</p>`}
        <${Problem} error=${isAsked && asked.error} retry=${asked.retry} />
        ${isAsked && !answer && asked.isLoading && html`<${Waiting}>Reading…<//>`}
        ${answer && html`
          <${Answer} key=${subject} task=${task} question=${question} answer=${answer} isCurrent=${asked.isCurrent} />`}
      <//>
      ${answer && answer.losses === task.losses && answer.evidence.length > 0 && html`
        <${Card} title="Nearest examples">
          <ul class="rows">
            ${answer.evidence.slice(0, NEAREST).map((slot) => html`
              <li key=${slot.id} class="stack tight">
                <${Content} example=${slot} /><${Chips} labels=${labelsOf(slot)} />
              </li>`)}
          </ul>
        <//>`}
    </div>`;
}

function Answer({ task, question, answer, isCurrent }) {
  const teaching = useAction(task);
  const [isPicking, setPicking] = useState(false);
  const { scores, stored } = answer;
  const isTaught = Boolean(stored?.text);
  const given = labelsOf(isTaught ? stored : answer);
  const off = !isCurrent || teaching.isBusy;

  // The rows keep the order that they first had, so that teaching one does not move another under the pointer.
  const rows = useRef([]);
  const ranked = Object.keys(scores).sort((one, other) => scores[other] - scores[one]);
  const kept = rows.current.length ? rows.current : ranked.slice(0, SCORES);
  rows.current = [...new Set([...kept, ...labelsOf(answer), ...given])].filter((label) => Object.hasOwn(scores, label));

  const teach = (labels, newLabels) => teaching.run(() => giveLabels(task, stored ?? question, labels, newLabels));
  function offer(label) {
    const has = given.includes(label);
    if (!task.isMulti) return { verb: "Teach as", labels: [label], isDone: isTaught && has };
    return has
      ? { verb: "Teach without", labels: given.filter((other) => other !== label) }
      : { verb: "Teach with", labels: [...given, label] };
  }

  return html`
    <div class="stack" aria-busy=${off}>
      <p class="answer" role="status">
        <${Chips} labels=${labelsOf(answer)} /><span class="faint">${percent(answer.confidence)} sure</span>
      </p>
      <ul class="rows" aria-label="Scores">
        ${rows.current.map((label) => [label, offer(label)]).map(([label, { verb, labels, isDone }]) => html`
          <li key=${label} class="label-row">
            <span class="text" dir="auto">${label}</span>
            <${Share} value=${scores[label]} />
            <${Button} class="small" aria-label="${verb} this: ${label}" off=${off || isDone}
              onClick=${() => teach(labels)}>
              ${verb} this
            <//>
          </li>`)}
      </ul>
      <div class="actions">
        ${task.isMulti && html`<${Button} off=${off || isTaught} onClick=${() => teach(given)}>Teach as it is<//>`}
        <${Button} off=${off} onClick=${() => setPicking(true)}>Teach another label<//>
        ${isTaught && html`<span class="faint">Taught as</span><${Chips} labels=${given} />`}
      </div>
      <${Problem} error=${teaching.error && `Not taught. ${teaching.error.message}`} />
      ${answer.abstain && html`
        <p class="note">This text is unlike the task's examples, so do not trust the answer.</p>`}
      ${answer.truncated && html`<p class="note">Only the start of this text was read.</p>`}
      ${isPicking && html`
        <${LabelPicker} task=${task} labels=${task.isMulti ? given : []} onChoose=${teach}
          onClose=${() => setPicking(false)} />`}
    </div>`;
}
