// The tab of a task's examples: adding one, and finding those that are there.

import { useEffect, useState } from "preact/hooks";
import { bound, Card, Field, Problem, Select, Waiting } from "../parts/controls.js";
import { count, number } from "../parts/format.js";
import { TYPING_PAUSE_MS, useLoaded, usePaging } from "../parts/hooks.js";
import { html } from "../parts/html.js";
import { Paged } from "../parts/paging.js";
import { AddLabelled, AddSaid } from "./adding.js";
import { ExampleRows } from "./rows.js";

const PAGE = 20;

/** Each is the list's filter, and its name. The first is the default. */
function filtersOf(info) {
  if (info.kind === "dialogue") {
    return [
      [{}, `Everything (${number(info.total)})`],
      [{ type: "dialogue" }, "Conversations"],
      [{ type: "fact" }, "Facts"],
    ];
  }
  return [
    [{ type: "labelled" }, `All with a label (${number(info.labelled)})`],
    [{ type: "unlabelled" }, `Waiting for a label (${number(info.unlabelled)})`],
    ...Object.entries(info.labels).map(([label, has]) => [{ type: "labelled", label }, `${label} (${number(has)})`]),
  ];
}

export function Examples({ task }) {
  const Add = task.info.kind === "dialogue" ? AddSaid : AddLabelled;
  return html`<div class="stack"><${Add} task=${task} /><${Browser} task=${task} /></div>`;
}

function Browser({ task }) {
  const [typed, setTyped] = useState("");
  const options = filtersOf(task.info).map(([filter, name]) => [JSON.stringify(filter), name]);
  const [chosen] = options.find(([filter]) => filter === JSON.stringify(task.filter)) ?? options[0];
  const q = typed.trim();
  const paging = usePaging([q, chosen]);
  const view = JSON.stringify([q, chosen, paging.cursor]);

  const load = async (signal) => {
    const query = { q, ...JSON.parse(chosen), cursor: paging.cursor, limit: PAGE };
    return { ...(await task.call("GET", "support", { query, signal })), q, view, number: paging.number };
  };
  const found = useLoaded(load, [view, task.info.revision], q ? TYPING_PAUSE_MS : 0);
  const page = found.value;
  const isEmpty = found.isCurrent && !page.examples.length;
  useEffect(() => {
    if (isEmpty && paging.number > 1) paging.back();
  }, [isEmpty, page]);

  const matches =
    page?.q && page.number === 1 && `${page.next ? "Over " : ""}${count(page.examples.length, "match", "matches")}`;
  return html`
    <${Card} title="Examples" aside=${html`<span class="faint" role="status">${matches}</span>`}>
      <div class="fields">
        <${Field} label="Search examples" class="wide">
          <input type="search" maxlength="200" ...${bound(typed, setTyped)} />
        <//>
        <${Field} label="Show">
          <${Select} options=${options} value=${chosen}
            onChange=${(filter) => task.update({ filter: JSON.parse(filter) })} />
        <//>
      </div>
      <${Problem} error=${found.error} retry=${found.retry} />
      ${!page && found.isLoading && html`<${Waiting} />`}
      ${page && html`
        <${Paged} paging=${paging} page=${page} label="examples">
          <div class=${page.view === view ? "" : "outdated"} inert=${page.view !== view}>
            <${ExampleRows} key=${page.view} task=${task} examples=${page.examples} label="Examples" />
          </div>
          ${isEmpty && page.number === 1 && html`
            <p class="empty">
              ${q ? "No example has that text." : "None yet. Add one above, or upload a file under Files."}
            </p>`}
        <//>`}
    <//>`;
}
