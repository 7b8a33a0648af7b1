// A task's model and expiry, and erasing it.

import { useState } from "preact/hooks";
import { bound, Button, Card, Field, Problem, Select, submitting } from "../parts/controls.js";
import { Dialog } from "../parts/dialog.js";
import { count } from "../parts/format.js";
import { useAction } from "../parts/hooks.js";
import { html } from "../parts/html.js";
import { ModelField } from "../parts/model-field.js";
import { goTo } from "./address.js";

const DAY = 86_400;

function expiries(seconds) {
  const usual = [1, 7, 30, 90, 365].map((days) => [String(days * DAY), `After ${count(days, "day")} with no change`]);
  const isOther = seconds && !usual.some(([value]) => value === seconds);
  return [
    ["", "Never"],
    ...usual,
    ...(isOther ? [[seconds, `After ${count(+seconds, "second")} with no change`]] : []),
  ];
}

export function Settings({ task }) {
  const { info } = task;
  const [changed, setChanged] = useState({});
  const [isSaved, setSaved] = useState(false);
  const saving = useAction(task);
  const stored = { model: info.chosen_model, ttl_seconds: info.ttl_seconds, voice: info.voice };
  const shown = (name) => String({ ...stored, ...changed }[name] ?? "");
  const set = (fields) => {
    setChanged({ ...changed, ...fields });
    setSaved(false);
    saving.clear();
  };

  async function save() {
    await task.configure("voice" in changed ? { ...changed, voice: changed.voice.trim() || null } : changed);
    setChanged((latest) => (latest === changed ? {} : latest));
    setSaved(true);
  }

  return html`
    <div class="columns">
      <${Card} title="Settings">
        <form class="stack" onSubmit=${submitting(() => saving.run(save))}>
          ${info.kind === "dialogue" && html`
            <${Field} label="Whose voice this is" hint="Only a name to show. It does not change the replies.">
              <input maxlength="200" ...${bound(shown("voice"), (voice) => set({ voice }))} />
            <//>`}
          <${ModelField} kind=${info.kind} value=${shown("model")}
            onChange=${(model) => set({ model: model || null })} />
          <${Field} label="Erase the task by itself">
            <${Select} options=${expiries(shown("ttl_seconds"))} value=${shown("ttl_seconds")}
              onChange=${(seconds) => set({ ttl_seconds: +seconds || null })} />
          <//>
          <div class="actions">
            <${Button} type="submit" class="primary" off=${saving.isBusy}>Save<//>
            <span class="faint" role="status">${saving.isBusy ? "Saving…" : isSaved && "Saved."}</span>
          </div>
          <${Problem} error=${saving.error} />
        </form>
      <//>
      <${Erase} task=${task} />
    </div>`;
}

function Erase({ task }) {
  const [isAsking, setAsking] = useState(false);
  const erasing = useAction();
  const close = () => {
    setAsking(false);
    erasing.clear();
  };
  const erase = async () => (await erasing.run(() => task.erase())) && goTo();
  return html`
    <${Card} title="Erase">
      <p>Erases the task, its examples and all that it learned. This cannot be undone.</p>
      <div class="actions"><${Button} class="danger" onClick=${() => setAsking(true)}>Erase task…<//></div>
      ${isAsking && html`
        <${Dialog} title="Erase ${task.id}?" onClose=${close}>
          <p>It holds ${count(task.info.total, "example")}. To keep a copy, first download a backup under Files.</p>
          <${Problem} error=${erasing.error} />
          <div class="actions">
            <${Button} onClick=${close}>Keep it<//>
            <${Button} class="primary danger" off=${erasing.isBusy} onClick=${erase}>Erase for good<//>
          </div>
        <//>`}
    <//>`;
}
