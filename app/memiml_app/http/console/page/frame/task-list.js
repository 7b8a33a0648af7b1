// The first page: finding a task, or making one.

import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { bound, Problem, submitting, Waiting } from "../parts/controls.js";
import { KINDS } from "../parts/format.js";
import { TYPING_PAUSE_MS, useLoaded, usePaging } from "../parts/hooks.js";
import { html } from "../parts/html.js";
import { Paged } from "../parts/paging.js";
import { call } from "../service/api.js";
import { goTo, linkTo } from "./address.js";
import { NewTask } from "./new-task.js";
import { contents } from "./summary.js";

const PAGE = 12;

export function TaskList() {
  const [typed, setTyped] = useState("");
  const q = typed.trim();
  const paging = usePaging(q);
  const search = useRef();
  useLayoutEffect(() => search.current.focus(), []);

  const load = async (signal) => {
    const query = { q, cursor: paging.cursor, limit: PAGE };
    return { ...(await call("GET", "tasks", { query, signal })), q, number: paging.number };
  };
  const found = useLoaded(load, [q, paging.cursor], q ? TYPING_PAUSE_MS : 0);
  const page = found.value;

  function openMatch() {
    const tasks = found.isCurrent ? page.tasks : [];
    const match = tasks.length === 1 ? tasks[0] : tasks.find((info) => info.task === q);
    if (match) goTo({ task: match.task });
  }

  return html`
    <div class="page-head"><h1>Tasks</h1></div>
    <div class="columns">
      <section class="card" aria-label="Your tasks">
        <form role="search" onSubmit=${submitting(openMatch)}>
          <input ref=${search} type="search" aria-label="Search tasks" placeholder="Search tasks" maxlength="128"
            ...${bound(typed, setTyped)} />
        </form>
        <${Problem} error=${found.error} retry=${found.retry} />
        ${!page && found.isLoading && html`<${Waiting} />`}
        ${page && html`
          <${Paged} paging=${paging} page=${page} label="tasks">
            <ul class="rows" aria-busy=${found.isLoading}>
              ${page.tasks.map((info) => html`
                <li key=${info.task}>
                  <a class="task-link" href=${linkTo({ task: info.task })}>
                    <span><strong class="text">${info.task}</strong><span class="faint">${contents(info)}</span></span>
                    <span class="tag">${KINDS[info.kind].name}</span>
                  </a>
                </li>`)}
            </ul>
            ${!page.tasks.length && html`
              <p class="empty" role="status">
                ${page.q
                  ? "No task has that in its name."
                  : "No tasks yet. A task is one job: one set of labels, or one voice."}
              </p>`}
          <//>`}
      </section>
      <${NewTask} />
    </div>`;
}
