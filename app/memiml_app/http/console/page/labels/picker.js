// Choosing labels. Typing only searches: a label is stored when it is picked, and a new one says that it is new.

import { useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import { Button, Chips } from "../parts/controls.js";
import { Dialog } from "../parts/dialog.js";
import { listed, number } from "../parts/format.js";
import { html } from "../parts/html.js";
import { labelsTyped, LONGEST_LABEL, matching, spellingIn } from "./names.js";

const MOST_LISTED = 200;

/** Shows labels, and opens the picker when it is pressed or typed at. */
export function LabelButton({ task, labels, about, none, off, onChoose }) {
  const [typed, setTyped] = useState(null);
  function onKeyDown(event) {
    if (off || !/^\S$/u.test(event.key) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    setTyped(event.key);
  }
  return html`
    <${Button} class="label-button" aria-haspopup="dialog" off=${off}
      onClick=${() => setTyped("")} onKeyDown=${onKeyDown}>
      <${Chips} labels=${labels} none=${none} /><span class="unseen">: change the label of ${about}</span>
    <//>
    ${typed !== null && html`
      <${LabelPicker} task=${task} labels=${labels} start=${typed} onChoose=${onChoose}
        onClose=${() => setTyped(null)} />`}`;
}

/** What the list offers: each option has the `labels` that picking it gives. */
function optionsFor(task, typed, chosen) {
  const known = [...new Set([...task.labels, ...chosen])];
  const found = matching(known, typed).slice(0, MOST_LISTED);
  const options = found.map((label) => ({ labels: [label], name: label, examples: task.info.labels[label] }));
  const meant = labelsTyped(typed, known, task.isMulti);
  if (!meant.length || spellingIn(known, typed)) return options;
  const made = meant.filter((label) => !known.includes(label));
  const name =
    made.length === meant.length ? `New label${made.length > 1 ? "s" : ""} ${listed(made)}` : `Add ${listed(meant)}`;
  const remark = made.length && made.length < meant.length ? ` (new: ${listed(made)})` : "";
  return [...options, { labels: meant, name: name + remark, isTyped: true }];
}

/** `onChoose(labels, newLabels)` gets the labels, and those of them that the user made here. */
export function LabelPicker({ task, labels, start = "", onChoose, onClose }) {
  const [typed, setTyped] = useState(start);
  const [chosen, setChosen] = useState(labels);
  const [active, setActive] = useState(start ? 0 : -1);
  const made = useRef(new Set(labels.filter((label) => !Object.hasOwn(task.info.labels, label)))).current;
  // The choice is made on the example as it was when this opened, so it is refused if that has changed meanwhile.
  const answer = useRef(onChoose).current;
  const [id, list, input] = [useId(), useRef(), useRef()];
  const options = optionsFor(task, typed, chosen);
  useLayoutEffect(() => {
    list.current.children[active]?.scrollIntoView({ block: "nearest" });
  }, [active]);

  function finish(all) {
    onClose();
    answer(all, all.filter((label) => made.has(label)));
  }
  function type(text) {
    setTyped(text);
    setActive(text.trim() ? 0 : -1);
  }
  function pick(option) {
    if (option.isTyped) {
      option.labels.filter((label) => !task.labels.includes(label)).forEach((label) => made.add(label));
    }
    if (!task.isMulti) return finish(option.labels);
    const isOn = !option.isTyped && chosen.includes(option.name);
    setChosen(isOn ? chosen.filter((label) => label !== option.name) : [...new Set([...chosen, ...option.labels])]);
    type("");
    input.current.focus();
  }
  function onKeyDown(event) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.isComposing || !(step || event.key === "Enter")) return;
    event.preventDefault();
    if (step) setActive(Math.max(0, Math.min(options.length - 1, active + step)));
    else if (options[active]) pick(options[active]);
    else if (task.isMulti) finish(chosen);
  }

  return html`
    <${Dialog} title=${task.isMulti ? "Choose labels" : "Choose a label"} onClose=${onClose}>
      <input ref=${input} role="combobox" aria-label="Find or make a label" placeholder="Find or make a label"
        dir="auto"
        aria-autocomplete="list" aria-expanded=${options.length > 0} aria-controls=${id} autocomplete="off"
        aria-activedescendant=${options[active] ? `${id}-${active}` : undefined} maxlength=${LONGEST_LABEL}
        value=${typed} onInput=${(event) => type(event.currentTarget.value)} onKeyDown=${onKeyDown} />
      <ul ref=${list} id=${id} class="options" role="listbox" aria-label="Labels" aria-multiselectable=${task.isMulti}>
        ${options.map((option, at) => html`
          <li id="${id}-${at}" role="option" class="${at === active ? "active" : ""} ${option.isTyped ? "typed" : ""}"
            aria-selected=${!option.isTyped && chosen.includes(option.name)} onClick=${() => pick(option)}>
            <span class="text" dir="auto">${option.name}</span>
            ${option.examples !== undefined && html`
              <span class="faint" aria-hidden="true">${number(option.examples)}</span>`}
          </li>`)}
      </ul>
      ${task.isMulti && html`
        <div class="split">
          <${Chips} labels=${chosen} />
          <${Button} class="primary" off=${Boolean(typed.trim())} onClick=${() => finish(chosen)}>Done<//>
        </div>`}
    <//>`;
}
