// What is done with a file once its preview looks right.

import { count } from "../parts/format.js";
import { saveFile } from "./saving.js";
import { sendChanges } from "./sending.js";

/** Only the ending is sent, as a file's name would stand in a proxy's log. */
export const endingOf = (name) => `.${name.split(".").pop().toLowerCase()}`.slice(0, 20);

export function teachFile(task, job, file, { changes, other_voice, kind, voice }, { model, replacesVoice }) {
  const { info } = task;
  const keepsBoth = other_voice.length && !replacesVoice && info.voice;
  const wanted = {
    kind,
    model: model || null,
    voice: voice && keepsBoth ? `${info.voice} and ${voice}`.slice(0, 200) : (voice ?? info.voice),
  };
  const present = { kind: info.kind, model: info.chosen_model, voice: info.voice };
  const settings = Object.fromEntries(Object.entries(wanted).filter(([name, value]) => value !== present[name]));
  const all = replacesVoice ? [...other_voice, ...changes] : changes;
  return sendChanges(task, job, all, (stored) => `Stored ${count(stored, "example")} from ${file.name}.`, settings);
}

export async function labelFile(task, job, file, options, { format, scores }) {
  const query = { ...options, name: endingOf(file.name), format, scores };
  const parts = [];
  for await (const event of task.events("console/label", { body: file.content, query, signal: job.signal })) {
    if (event.total) job.report(event);
    if (event.bytes) parts.push(Uint8Array.from(atob(event.bytes), (letter) => letter.charCodeAt(0)));
    if (!event.summary) continue;
    const [name, blob] = [`${file.name.replace(/\.[^.]*$/, "")}-labelled.${format}`, new Blob(parts)];
    saveFile(name, blob);
    return { ...event.summary, name, blob };
  }
}
