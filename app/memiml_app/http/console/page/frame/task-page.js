// One task: its heading, and a tab for each part of the job.

import { useEffect, useLayoutEffect, useRef } from "preact/hooks";
import { Chat } from "../chat/chat.js";
import { Examples } from "../examples/examples.js";
import { Files } from "../files/files.js";
import { Labelling } from "../labelling/labelling.js";
import { TryIt } from "../labelling/try-it.js";
import { Labels } from "../labels/labels.js";
import { Card, Problem, Waiting } from "../parts/controls.js";
import { KINDS } from "../parts/format.js";
import { Shown } from "../parts/hooks.js";
import { html } from "../parts/html.js";
import { Report } from "../report/report.js";
import { useObserved } from "../service/observed.js";
import { linkTo } from "./address.js";
import { isTaskId, NewTask } from "./new-task.js";
import { Settings } from "./settings.js";
import { contents } from "./summary.js";
import { HistoryButton, UndoBar } from "./undo.js";

const TABS = {
  label: ["Labelling", Labelling],
  try: ["Try it", TryIt],
  chat: ["Chat", Chat],
  examples: ["Examples", Examples],
  labels: ["Labels", Labels],
  report: ["Report", Report],
  files: ["Files", Files],
  settings: ["Settings", Settings],
};
const FOR_LABELS = ["label", "try", "examples", "labels", "report", "files", "settings"];
const FOR_A_VOICE = ["chat", "examples", "files", "settings"];

const AllTasks = () => html`<a class="back" href=${linkTo()}>All tasks</a>`;

export function TaskPage({ task, tab }) {
  useObserved(task);
  const isPossible = isTaskId(task.id);
  useEffect(() => {
    if (isPossible) task.refresh();
    return () => task.history.show(null);
  }, [task]);

  if (task.info) return html`<${Workbench} task=${task} tab=${tab} />`;
  const isMissing = task.isGone || !isPossible;
  return html`
    <${AllTasks} />
    <div class="page-head"><h1 class="text">${task.id}</h1></div>
    ${isMissing && html`
      <div class="columns">
        <${Card} title="There is no such task"><p>It was erased, or has not been made yet.</p><//>
        <${NewTask} suggested=${task.id} />
      </div>`}
    <${Problem} error=${task.failure} retry=${() => task.refresh()} />
    ${!isMissing && !task.failure && html`<${Waiting} />`}`;
}

function Workbench({ task, tab }) {
  const { info } = task;
  const names = info.kind === "dialogue" ? FOR_A_VOICE : FOR_LABELS;
  const usual = useRef(info.labelled && !info.unlabelled ? "try" : "label").current;
  const shown = [tab, usual, "chat"].find((name) => names.includes(name));
  const visited = useRef(new Set()).current.add(shown);
  const heading = useRef();
  useLayoutEffect(() => {
    scrollTo(0, 0);
    if (!task.history.shown?.remark) task.history.show(null);
    if (document.activeElement === document.body) heading.current.focus();
  }, [shown]);

  return html`
    <${AllTasks} />
    <div class="page-head">
      <div>
        <h1 ref=${heading} class="text" tabindex="-1">${task.id}</h1>
        <p class="faint"><span class="tag">${KINDS[info.kind].name}</span>${" "}${contents(info)}</p>
      </div>
      <${HistoryButton} history=${task.history} />
    </div>
    <nav class="tabs" aria-label="This task">
      ${names.map((name) => html`
        <a href=${linkTo({ task: task.id, tab: name })} aria-current=${name === shown ? "page" : undefined}>
          ${TABS[name][0]}
        </a>`)}
    </nav>
    ${names.filter((name) => visited.has(name)).map((name) => html`
      <div key=${name} hidden=${name !== shown}>
        <${Shown.Provider} value=${name === shown}><${TABS[name][1]} task=${task} /><//>
      </div>`)}
    <${UndoBar} history=${task.history} isOverQueue=${shown === "label" && info.unlabelled > 0} />`;
}
