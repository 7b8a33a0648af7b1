// A form for typing one thing after another. It empties as soon as it is sent, and not when the answer comes, by which
// time the next is being typed. What could not be stored is kept, to send again or to correct.

import { useRef, useState } from "preact/hooks";
import { isCancelled } from "../service/api.js";
import { bound, Button, Problem } from "./controls.js";
import { quoted } from "./format.js";
import { useTellingIfUnseen } from "./hooks.js";
import { html } from "./html.js";

/** `store(fields)` saves one entry, and `nameOf(fields)` is its text for a message. */
export function useEntry(task, empty, store, nameOf) {
  const [fields, setFields] = useState(empty);
  const [failed, setFailed] = useState([]);
  const made = useRef(0);
  const tellIfUnseen = useTellingIfUnseen(task);
  const drop = (entry) => setFailed((all) => all.filter((other) => other !== entry));
  const set = (some) => setFields((old) => ({ ...old, ...some }));

  async function save(values) {
    try {
      await store(values);
    } catch (error) {
      if (isCancelled(error)) return;
      const title = `${quoted(nameOf(values))} was not saved.`;
      setFailed((all) => [...all, { key: made.current++, values, told: `${title} ${error.message}` }]);
      tellIfUnseen(title, error);
    }
  }

  /** `kept` fields stay filled in for the next entry, and `corrected` ones are saved in place of the form's. */
  function submit(kept = {}, corrected = {}) {
    setFields({ ...empty, ...kept });
    save({ ...fields, ...corrected });
  }

  const failures = failed.map((entry) => {
    const then = (work) => () => {
      drop(entry);
      work(entry.values);
    };
    return html`
      <${Problem} key=${entry.key} error=${entry.told} retry=${then(save)}>
        ${!nameOf(fields) && html`<${Button} class="small" onClick=${then(setFields)}>Edit<//>`}
        <${Button} class="small" onClick=${() => drop(entry)}>Discard<//>
      <//>`;
  });

  return { fields, set, submit, failures, bind: (name) => bound(fields[name], (value) => set({ [name]: value })) };
}
