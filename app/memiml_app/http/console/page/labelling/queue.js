// Labelling one text after another, by keys or buttons.

import { useContext, useLayoutEffect, useRef, useState } from "preact/hooks";
import { Content } from "../examples/content.js";
import { giveLabels, remove } from "../examples/teaching.js";
import { isToldByQueue, told } from "../frame/undo.js";
import { declarations } from "../labels/changing.js";
import { LabelPicker } from "../labels/picker.js";
import { breakable, Button, Card, Problem, Waiting } from "../parts/controls.js";
import { listed, number, percent, quoted } from "../parts/format.js";
import { Shown, useLoaded, useTellingIfUnseen } from "../parts/hooks.js";
import { html } from "../parts/html.js";
import { isCancelled } from "../service/api.js";
import { canPredict, KEYED, useNextText } from "./next-texts.js";

export function Queue({ task }) {
  const next = useNextText(task);
  const declared = useLoaded((signal) => declarations(task, signal), [task.info.declared, task.describings]);
  const [failed, setFailed] = useState([]);
  const [picking, setPicking] = useState(null);
  const [ticks, setTicks] = useState({});
  const keys = useRef();
  const tellIfUnseen = useTellingIfUnseen(task);
  const { item } = next;
  const last = task.history.shown;
  const ticked = item && (ticks.item === item ? ticks.labels : item.guess);

  const isShown = useContext(Shown) && task.info.unlabelled > 0;
  useLayoutEffect(() => {
    if (isShown && !document.activeElement.matches("input, textarea")) keys.current.focus({ preventScroll: true });
  }, [isShown]);

  /** The next text comes at once. One that could not be saved says so, and comes round again. */
  async function settle(asked, work) {
    next.take(asked);
    setFailed((all) => all.filter(({ id }) => id !== asked.id));
    keys.current?.focus({ preventScroll: true });
    try {
      await work({ id: asked.id, unlabelled: asked.text });
    } catch (error) {
      if (isCancelled(error)) return;
      next.release(asked);
      tellIfUnseen(`${quoted(asked.text)} was not saved.`, error);
      setFailed((all) => [...all, { ...asked, error, retry: () => settle(asked, work) }]);
    }
  }
  const answer = (asked, labels, newLabels) =>
    settle(asked, (example) => giveLabels(task, example, labels, newLabels, { picked_for_review: true }));
  const toggled = (label) => (ticked.includes(label) ? ticked.filter((other) => other !== label) : [...ticked, label]);
  const choices = item && [...new Set([...item.choices, ...item.guess])];
  // One key too many must not take back the upload that came before the labelling.
  const undoLast = () => task.history.undoLatest((entry) => entry.isFromQueue);
  const off = !item || next.isOutdated;
  const actions = {
    choose: (label) => (task.isMulti ? setTicks({ item, labels: toggled(label) }) : answer(item, [label])),
    Enter: () => (task.isMulti ? task.labels.length : ticked.length) && answer(item, ticked),
    "/": () => setPicking({ item, labels: task.isMulti ? ticked : [] }),
    s: () => next.skip(item),
    remove: () => settle(item, (example) => remove(task, example)),
  };

  function onKeyDown(event) {
    if (event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
    if (event.key === "Enter" && event.target.matches("button")) return;
    // `code` finds the digits on a keyboard whose top row needs Shift for them.
    const digit = /^[1-9]$/.exec(event.key) ?? (event.key !== "/" && /(?<=^Digit)[1-9]$/.exec(event.code));
    const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
    if (key === "z") undoLast();
    else if (off) return;
    else if (digit && choices[digit - 1]) actions.choose(choices[digit - 1]);
    else if (["Enter", "/", "s"].includes(key)) actions[key]();
    else return;
    event.preventDefault();
  }

  const failures = failed.map((entry) => html`
    <${Problem} key=${entry.id} retry=${entry.retry}
      error="${quoted(entry.text)} was not saved. ${entry.error.message}">
      <${Button} class="small" onClick=${() => setFailed(failed.filter((other) => other !== entry))}>OK<//>
    <//>`);
  if (!task.info.unlabelled) return failures;
  return html`
    <${Card} title="What is this text?"
      aside=${html`<span class="faint">${number(task.info.unlabelled)} waiting</span>`}>
      <div ref=${keys} class="queue stack" role="group" aria-label="Labelling keys" tabindex="0" onKeyDown=${onKeyDown}>
        <div class="asked" aria-live="polite" tabindex="0">
          ${item ? html`<${Content} key=${item.id} example=${item} />` : html`<${NoText} next=${next} />`}
        </div>
        ${item && html`
          <div class="split">
            <p class="faint text">${guessOf(task, item)}</p>
            <${Button} class="small quiet danger" off=${off} onClick=${actions.remove}>Delete text<//>
          </div>
          <div class="choices">
            ${choices.map((label, at) => html`
              <${Button} key=${at} off=${off} class=${item.guess.includes(label) ? "guess" : ""}
                aria-pressed=${task.isMulti ? ticked.includes(label) : undefined}
                onClick=${() => actions.choose(label)}>
                <kbd aria-hidden="true">${at < KEYED ? at + 1 : ""}</kbd>
                <span>
                  <strong class="text" dir="auto">${breakable(label)}</strong>
                  <span class="faint text clamped" dir="auto">${declared.value?.get(label)?.description}</span>
                </span>
              <//>`)}
          </div>
          <div class="actions">
            ${canPredict(task) && html`
              <${Button} class="primary" off=${off} onClick=${actions.Enter}>
                ${task.isMulti ? "Save labels" : "Accept guess"}<kbd aria-hidden="true">Enter</kbd>
              <//>`}
            <${Button} off=${off} onClick=${actions["/"]}>Another label<kbd aria-hidden="true">/</kbd><//>
            <${Button} off=${off} onClick=${actions.s}>Skip<kbd aria-hidden="true">S</kbd><//>
            <${Button} onClick=${undoLast}>Undo last<kbd aria-hidden="true">Z</kbd><//>
          </div>`}
      </div>
      <p class="hint text" role="status">${isToldByQueue(last) && told(last)}</p>
      <${Problem} error=${next.error} retry=${next.retry} />
      ${failures}
      ${picking && html`
        <${LabelPicker} task=${task} labels=${picking.labels} onClose=${() => setPicking(null)}
          onChoose=${(labels, made) => answer(picking.item, labels, made)} />`}
    <//>`;
}

function guessOf(task, item) {
  if (!canPredict(task)) return `It starts to guess once there ${task.isMulti ? "is a label" : "are two labels"}.`;
  return `Its guess: ${listed(item.guess)}, ${percent(item.confidence)} sure.`;
}

function NoText({ next }) {
  if (next.error) return null;
  if (!next.isCurrent || !next.hasSkipped) return html`<${Waiting}>Finding the next text…<//>`;
  return html`
    <p>You have skipped the texts that it would ask about.</p>
    <${Button} onClick=${next.unskip}>Go through them again<//>`;
}
