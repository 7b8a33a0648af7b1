// A chosen file: what it is for, how it is read, and what that would add.

import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { canPredict } from "../labelling/next-texts.js";
import { Button, Card, Check, Field, Problem, Progress, Select } from "../parts/controls.js";
import { count } from "../parts/format.js";
import { TYPING_PAUSE_MS, useLoaded } from "../parts/hooks.js";
import { html } from "../parts/html.js";
import { ModelField } from "../parts/model-field.js";
import { clearJob, runJob } from "../service/jobs.js";
import { endingOf, labelFile, teachFile } from "./actions.js";
import { optionsFor, ReadingOptions } from "./options.js";
import { FirstRows, Preview } from "./preview.js";

const PURPOSES = {
  labels: [
    ["examples", "Examples to learn from", "Texts with their labels, or labels with descriptions."],
    ["pile", "Texts with no label", "It learns from them, and asks you about the most useful."],
    ["answers", "Texts for it to label", "You get the file back with labels added."],
  ],
  dialogue: [
    ["examples", "Conversations to learn from", "A chat log, questions with answers, or facts."],
    ["answers", "Messages for it to answer", "You get the file back with replies added."],
  ],
};

export function Upload({ task, file, onClose }) {
  const { info } = task;
  const [purpose, setPurpose] = useState("examples");
  const [given, setGiven] = useState({});
  const [choices, setChoices] = useState({ model: info.chosen_model ?? "", replacesVoice: true, scores: false });
  const top = useRef();
  useLayoutEffect(() => top.current.querySelector("input").focus(), []);
  const job = task.jobs.file;
  const options = optionsFor(purpose, given);
  const changing = (set) => (value) => {
    set(value);
    clearJob(task, "file");
  };
  const choose = changing((fields) => setChoices({ ...choices, ...fields }));

  const query = { ...options, name: endingOf(file.name), purpose };
  const load = async (signal) => ({
    ...(await task.call("POST", "console/preview", { body: file.content, query, signal })),
    purpose,
  });
  const read = useLoaded(job?.isRunning ? null : load, [query, info.revision], TYPING_PAUSE_MS);
  const preview = read.value?.purpose === purpose ? read.value : null;
  const isAnswering = purpose === "answers";
  const isTooEarly = isAnswering && info.kind !== "dialogue" && !canPredict(task);
  const isReady = read.isCurrent && !preview.problem && !isTooEarly;
  const format = preview?.formats.includes(choices.format) ? choices.format : preview?.formats[0];

  async function start() {
    const work = (running) =>
      isAnswering
        ? labelFile(task, running, file, options, { ...choices, format })
        : teachFile(task, running, file, preview, choices);
    const ended = await runJob(task, "file", isAnswering ? "Answering" : "Adding", work);
    if (ended?.result) onClose();
  }
  function close() {
    clearJob(task, "file");
    onClose();
  }

  const verb =
    !isAnswering ? "Add to the task" : info.kind === "dialogue" ? "Answer and download" : "Label and download";
  return html`
    <div class="stack">
      <${Card} title=${file.name}
        aside=${html`<${Button} class="small" off=${job?.isRunning} onClick=${close}>Choose another file<//>`}>
        <fieldset ref=${top} class="purposes" disabled=${job?.isRunning}>
          <legend>What is in it?</legend>
          ${PURPOSES[info.kind === "dialogue" ? "dialogue" : "labels"].map(([value, name, about]) => html`
            <label class="choice">
              <input type="radio" name="purpose" checked=${purpose === value}
                onChange=${() => changing(setPurpose)(value)} />
              <span><strong>${name}</strong><span class="faint">${about}</span></span>
            </label>`)}
        </fieldset>
      <//>
      <div class="columns even">
        <${Card} title="How it is read">
          <fieldset class="stack" disabled=${job?.isRunning}>
            ${preview && html`
              <${FirstRows} found=${preview.found} />
              <${ReadingOptions} task=${task} purpose=${purpose} preview=${preview} given=${given}
                onChange=${changing(setGiven)}>
                ${!isAnswering && html`
                  <${ModelField} kind=${preview.kind} value=${choices.model}
                    onChange=${(model) => choose({ model })} />`}
              <//>`}
          </fieldset>
        <//>
        <${Card} title=${isAnswering ? "What will be answered" : "What will be added"}
          aside=${html`<span class="faint" role="status">${read.isLoading && "Reading the file…"}</span>`}>
          <${Problem} error=${read.error} retry=${read.retry} />
          ${preview && html`
            <${Preview} task=${task} preview=${preview}>
              <fieldset class="stack" disabled=${job?.isRunning}>
                <${LastChoices} task=${task} preview=${preview} choices=${{ ...choices, format }} choose=${choose} />
              </fieldset>
              ${isTooEarly && html`<p class="note">The task cannot label yet. First give it labels or examples.</p>`}
              <${Problem} error=${job?.error} />
              ${job?.isCancelled && html`<p class="note" role="status">Cancelled. The task is as it was.</p>`}
              ${job?.isRunning
                ? html`<${Progress} job=${job} />`
                : html`
                  <div class="actions">
                    <${Button} class="primary" off=${!isReady} onClick=${start}>${verb}<//>
                  </div>`}
            <//>`}
        <//>
      </div>
    </div>`;
}

/** What is left to decide once the file has been read. */
function LastChoices({ task, preview: { other_voice: learned, formats }, choices, choose }) {
  if (learned.length) {
    return html`
      <div class="note">
        <p>The task holds ${count(learned.length, "conversation")} of this log in another speaker's voice.</p>
        <${Check} label="Remove them, so that it learns one voice" checked=${choices.replacesVoice}
          onChange=${(replacesVoice) => choose({ replacesVoice })} />
      </div>`;
  }
  return formats.length > 0 && html`
    <${Field} label="Give it back as">
      <${Select} options=${formats.map((ending) => [ending, `.${ending}`])} value=${choices.format}
        onChange=${(format) => choose({ format })} />
    <//>
    ${task.info.kind !== "dialogue" && html`
      <${Check} label="Add a column with each label's score" checked=${choices.scores}
        onChange=${(scores) => choose({ scores })} />`}`;
}
