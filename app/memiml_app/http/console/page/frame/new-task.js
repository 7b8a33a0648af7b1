// Making a task. It never opens or changes one that is already there.

import { useState } from "preact/hooks";
import { bound, Button, Card, Field, submitting } from "../parts/controls.js";
import { KINDS } from "../parts/format.js";
import { useAction } from "../parts/hooks.js";
import { html } from "../parts/html.js";
import { account } from "../service/account.js";
import { call, taskPath } from "../service/api.js";
import { goTo, linkTo } from "./address.js";

export const isTaskId = (id) => /^[A-Za-z0-9][A-Za-z0-9._:@+-]{0,127}$/.test(id);

export function NewTask({ suggested = "" }) {
  const [name, setName] = useState(suggested);
  const [kind, setKind] = useState("classification");
  const creating = useAction();
  const id = name.trim().replace(/\s+/g, "-");

  async function create() {
    if (!isTaskId(id)) {
      throw new Error("Use the letters a to z, digits and . _ : @ + -, and start with a letter or a digit.");
    }
    try {
      await call("PUT", taskPath(id), { body: { kind }, headers: { "If-None-Match": "*" } });
    } catch (error) {
      if (error.status !== 412) throw error;
      const taken = await call("GET", taskPath(id));
      const told = `There is already a task called ${id}: ${KINDS[taken.kind].name.toLowerCase()}.`;
      throw Object.assign(new Error(told), { taken });
    }
    account.open(id).refresh(); // The address may name this task already, and then it will not change.
    goTo({ task: id });
  }

  const type = (value) => {
    setName(value);
    creating.clear();
  };
  return html`
    <${Card} title="New task">
      <form class="stack" onSubmit=${submitting(() => creating.run(create))}>
        <${Field} label="Name" problem=${creating.error} hint=${id !== name.trim() && `It will be called ${id}.`}>
          <input required maxlength="128" autocomplete="off" placeholder="Such as shop-reviews"
            ...${bound(name, type)} />
        <//>
        ${creating.error?.taken && html`<a class="text" href=${linkTo({ task: id })}>Open ${id}</a>`}
        <fieldset class="stack tight">
          <legend>What should it learn?</legend>
          ${Object.entries(KINDS).map(([value, { name, about }]) => html`
            <label class="choice">
              <input type="radio" name="kind" checked=${kind === value} onChange=${() => setKind(value)} />
              <span><strong>${name}</strong><span class="faint">${about}</span></span>
            </label>`)}
        </fieldset>
        <${Button} type="submit" class="primary" off=${creating.isBusy}>Create task<//>
      </form>
    <//>`;
}
