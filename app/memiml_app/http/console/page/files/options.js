// The controls for how a file is read. Each shows what was found, and any doubt about it.

import { useRef } from "preact/hooks";
import { bound, Check, Field, Problem, Select } from "../parts/controls.js";
import { count } from "../parts/format.js";
import { html } from "../parts/html.js";
import { OPTIONS } from "./option-list.js";

const only = (given, isKept) => Object.fromEntries(Object.entries(given).filter(([name]) => isKept(OPTIONS[name])));

/** Those of the `given` options that bear on this purpose. */
export const optionsFor = (purpose, given) =>
  only(given, ({ uses }) => purpose === "examples" || uses.includes(purpose));

/** A column goes by its heading, or by its number if that would not single it out. */
function columnChoices(header) {
  const isClear = (heading) =>
    heading && heading.length < 200 && header.indexOf(heading) === header.lastIndexOf(heading);
  return header.map((heading, at) => (
    isClear(heading) ? [heading, heading] : [String(at + 1), `Column ${at + 1} ${heading}`]),
  );
}

/** An option's choices for this file, and the one that reading took. With none, the option does not apply. */
function offer(name, found) {
  const { type, choices } = OPTIONS[name];
  if (type === "column") {
    const columns = columnChoices(found.header);
    return [columns, columns[found.columns[name]]?.[0]];
  }
  if (name === "me") {
    return [found.speakers.map(([speaker, said]) => [speaker, `${speaker} (${count(said, "message")})`])];
  }
  if (name === "sheet") return [found.sheets.map((sheet) => [sheet, sheet]), found.sheet];
  if (name === "encoding") return found.encoding ? [choices, found.encoding.replace("-sig", "")] : [[]];
  return name === "header" && found.has_header !== null ? [choices, String(found.has_header)] : [choices];
}

/** The controls that matter for this file come first. The others, and `children`, are under "More options". */
export function ReadingOptions({ task, purpose, preview: { found, problem, notes }, given, onChange, children }) {
  const isChat = task.info.kind === "dialogue" || found.speakers.length > 0;
  const use = purpose === "examples" && isChat ? "chat" : purpose;
  // An empty task can still become any kind, so a table of labels may be read as a chat, or the reverse.
  const isOpen = purpose === "examples" && !task.info.total;
  const isFirst = useRef({}).current;
  const [first, others] = [[], []];

  for (const [name, option] of Object.entries(OPTIONS)) {
    const [choices, taken] = offer(name, found);
    const hint = notes.find((note) => note.option === name)?.cause;
    const doubt = problem?.option === name && problem.cause;
    const isOffered = choices?.length !== 0 && (isOpen || option.uses.includes(use));
    const value = optionsFor(purpose, given)[name] ?? "";
    if (!isOffered && !doubt && !value) continue;
    const matters =
      option.uses.includes(use) && (option.isUsual || name === "me" || hint || (taken && name !== "header"));
    // A control that is in use stays where it is, so that it is not taken from under the user's hands.
    isFirst[name] ||= Boolean(doubt || (matters && !value));
    const set = (chosen) =>
      onChange({ ...only(given, ({ type }) => name !== "sheet" || type !== "column"), [name]: chosen });
    (isFirst[name] ? first : others).push(html`
      <${Control} key=${name} option=${option} choices=${choices} taken=${taken} value=${value} onChange=${set}
        hint=${hint ?? option.hint} problem=${doubt} />`);
  }
  return html`
    <div class="grid">${first}</div>
    <details><summary>More options</summary><div class="grid">${others}${children}</div></details>`;
}

function Control({ option, choices, taken, value, onChange, ...about }) {
  const { label, type } = option;
  if (type === "check") {
    return html`
      <div class="field">
        <${Check} label=${label} checked=${Boolean(value)} onChange=${(isOn) => onChange(isOn ? "true" : "")} />
        <${Problem} error=${about.problem} />
      </div>`;
  }
  if (type === "text") return html`
    <${Field} label=${label} ...${about}><input autocomplete="off" ...${bound(value, onChange)} /><//>`;
  // For a question that nearly every such file raises, not having answered it yet is no mistake.
  const told = option.question && about.problem && !value ? { hint: option.question } : about;
  const nameOf = (chosen) => choices.find(([each]) => each === chosen)?.[1] ?? chosen;
  const unset = about.problem && !value ? "Choose…" : taken && !value ? `${nameOf(taken)} (found)` : "Automatic";
  const stray = value && !choices.some(([each]) => each === value) ? [[value, value]] : [];
  return html`
    <${Field} label=${label} ...${told}>
      <${Select} options=${[["", unset], ...choices, ...stray]} value=${value} onChange=${onChange} />
    <//>`;
}
