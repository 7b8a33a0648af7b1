// Typing in one example.

import { useRef, useState } from "preact/hooks";
import { LabelButton } from "../labels/picker.js";
import { Button, Card, Field, Problem, submitOnEnter, submitting } from "../parts/controls.js";
import { useEntry } from "../parts/entry.js";
import { html } from "../parts/html.js";
import { withLabels } from "./shapes.js";
import { addTyped } from "./teaching.js";

export function AddLabelled({ task }) {
  const store = ({ text, aspect, labels, newLabels }) =>
    addTyped(task, withLabels(task, { text: text.trim(), aspect: aspect.trim() || undefined }, labels), newLabels);
  const entry = useEntry(task, { text: "", aspect: "", labels: [], newLabels: [] }, store, ({ text }) => text);
  const [problem, setProblem] = useState("");
  const first = useRef();
  const { text, aspect, newLabels } = entry.fields;
  // A label that has been merged away since it was chosen must not come back.
  const labels = entry.fields.labels.filter(
    (name) => newLabels.includes(name) || Object.hasOwn(task.info.labels, name),
  );

  function add() {
    const lacking = !text.trim() ? "Type a text first." : !task.isMulti && !labels.length && "Choose a label first.";
    setProblem(lacking);
    if (lacking) return;
    entry.submit({ aspect }, { labels });
    first.current.focus();
  }
  function choose(chosen, made) {
    entry.set({ labels: chosen, newLabels: made });
    setProblem("");
  }

  return html`
    <${Card} title="Add an example">
      <form class="fields" onSubmit=${submitting(add)} onInput=${() => setProblem("")}>
        <${Field} label="Text" class="wide">
          <textarea ref=${first} rows="1" dir="auto" onKeyDown=${submitOnEnter} ...${entry.bind("text")} />
        <//>
        <${Field} label="Aspect (optional)">
          <input maxlength="200" placeholder="price, service…" ...${entry.bind("aspect")} />
        <//>
        <div class="actions">
          <${LabelButton} task=${task} labels=${labels} about="the new example" none="Choose a label"
            onChoose=${choose} />
          <${Button} type="submit" class="primary">Add<//>
        </div>
      </form>
      <${Problem} error=${problem} />
      ${entry.failures}
    <//>`;
}

export function AddSaid({ task }) {
  const exchange = ({ cue, reply }) => [
    { role: "user", content: cue.trim() },
    { role: "assistant", content: reply.trim() },
  ];
  const facts = useEntry(task, { fact: "" }, ({ fact }) => addTyped(task, { fact: fact.trim() }), ({ fact }) => fact);
  const replies = useEntry(
    task,
    { cue: "", reply: "" },
    (fields) => addTyped(task, { messages: exchange(fields) }),
    ({ cue, reply }) => reply || cue,
  );
  const cue = useRef();
  function addReply() {
    replies.submit();
    cue.current.focus();
  }
  const filled = { required: true, pattern: ".*\\S.*", autocomplete: "off", dir: "auto" };

  return html`
    <div class="columns even">
      <${Card} title="Add a fact">
        <form class="stack" onSubmit=${submitting(facts.submit)}>
          <${Field} label="Something true of the voice"
            hint="Write it in the first person. Of two that disagree, the later holds.">
            <input placeholder="I have two dogs." ...${filled} ...${facts.bind("fact")} />
          <//>
          <div class="actions"><${Button} type="submit" class="primary">Add fact<//></div>
        </form>
        ${facts.failures}
      <//>
      <${Card} title="Add an exchange">
        <form class="stack" onSubmit=${submitting(addReply)}>
          <${Field} label="Someone wrote"><input ref=${cue} ...${filled} ...${replies.bind("cue")} /><//>
          <${Field} label="The voice replied"><input ...${filled} ...${replies.bind("reply")} /><//>
          <div class="actions"><${Button} type="submit" class="primary">Add exchange<//></div>
        </form>
        ${replies.failures}
      <//>
    </div>`;
}
