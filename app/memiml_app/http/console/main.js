// Signing in, the list of tasks, and the page of the task that the address names.

import { call, key, taskPath } from "./api.js";
import { chatCard } from "./chat.js";
import { action, button, el, notify } from "./dom.js";
import { examplesCard } from "./examples.js";
import { tryCard } from "./labelling.js";
import { reportCard } from "./report.js";

const byId = (id) => document.getElementById(id);
const chosen = () => new URLSearchParams(location.hash.slice(1)).get("task");
const linkTo = (task) => `#${new URLSearchParams({ task })}`;
const summary = (task) => `${task.kind}, ${task.total} example${task.total === 1 ? "" : "s"}`;

async function listTasks(cursor = "") {
  const page = await call("GET", `tasks?${new URLSearchParams({ cursor })}`);
  const items = page.tasks.map((task) =>
    el("li", {}, el("a", { href: linkTo(task.task) }, task.task, el("span.faint", {}, summary(task)))));
  byId("tasks")[cursor ? "append" : "replaceChildren"](...items);
  Object.assign(byId("more-tasks"), { hidden: !page.next, onclick: action(() => listTasks(page.next)) });
  markChosen();
}

function markChosen() {
  for (const link of byId("tasks").querySelectorAll("a")) link.ariaCurrent = link.hash === linkTo(chosen());
}

async function showTask() {
  const id = chosen();
  markChosen();
  byId("task").replaceChildren(id ? "" : el("p.card", {}, "Choose a task, or create one and give it a few examples."));
  if (!id) return;
  const task = await call("GET", taskPath(id));
  if (id !== chosen()) return;
  const about = el("p.faint.grow");
  const describe = () => about.replaceChildren(`${summary(task)}, model ${task.model}`);
  const changed = async () => {
    Object.assign(task, await call("GET", taskPath(id)));
    describe();
    await Promise.all([listTasks(), examples.refresh()]);
    report?.markStale();
  };
  const erase = async () => {
    if (!confirm(`Erase ${id} and its ${task.total} examples for good?`)) return;
    await call("DELETE", taskPath(id));
    location.hash = "";
    await listTasks();
  };
  const examples = examplesCard(task, changed);
  const report = task.kind === "dialogue" ? null : reportCard(task);
  const heading = el("h2", { tabIndex: -1 }, id);
  describe();
  byId("task").replaceChildren(
    el("div.card.row.wide", {}, heading, about, button("Erase task", erase, ".small.danger")),
    ...(report ? [tryCard(task, changed), report.element] : [chatCard(task)]),
    examples.element,
  );
  heading.focus();
  await examples.refresh();
}

async function start() {
  try {
    await listTasks();
  } catch (error) {
    byId("sign-in").hidden = !(error.status === 401 || key.get());
    byId("sign-in").elements.key.focus();
    if (error.status === 401 && !key.get()) return;
    key.clear();
    throw error.status === 401 ? new Error("The service does not know that key.") : error;
  }
  byId("sign-in").hidden = true;
  byId("sign-out").hidden = !key.get();
  byId("workspace").hidden = false;
  await showTask();
}

const failed = (error) => notify(error.message, true);

byId("sign-in").onsubmit = action((form) => {
  key.set(form.elements.key.value.trim());
  form.reset();
  return start();
});
byId("sign-out").onclick = () => {
  key.clear();
  location.replace(location.pathname);
};
byId("new-task").onsubmit = action(async (form) => {
  const { task, kind } = Object.fromEntries(new FormData(form));
  await call("GET", taskPath(task)).catch((error) => {
    if (error.status !== 404) throw error;
    return call("PUT", taskPath(task), { kind });
  });
  form.reset();
  location.hash = linkTo(task);
  await listTasks();
});
window.onhashchange = () => showTask().catch(failed);
start().catch(failed);
