// A task's examples: adding, uploading, relabelling and deleting them.

import { call, taskPath } from "./api.js";
import { action, button, card, el, field, form, labelsOf, notify, table, text } from "./dom.js";

const PAGE = 50;

export function examplesCard(task, changed) {
  const isDialogue = task.kind === "dialogue";
  const known = el("datalist", { id: "labels" });
  const list = el("div", { tabIndex: -1 });
  const cursors = [""];

  const teach = (example) => call("POST", taskPath(task.task, "support"), { examples: [example] });
  const labelled = (typed) =>
    task.kind === "multilabel"
      ? { labels: typed.split(";").map((label) => label.trim()).filter(Boolean) }
      : { label: typed.trim() };

  function labelInput(properties) {
    const input = el("input", properties);
    input.setAttribute("list", known.id);
    return input;
  }

  function row(example) {
    const remove = async () => {
      await call("DELETE", taskPath(task.task, "support", example.id));
      await changed();
      list.focus();
    };
    const relabel = async (input) => {
      await teach({ id: example.id, text: example.text, ...labelled(input.value) });
      notify("Relabelled.");
      await changed();
    };
    const said = example.messages?.map((m) => `${m.role === "assistant" ? "Voice" : "Partner"}: ${m.content}`);
    const content = text(example.text ?? example.fact ?? said.join("\n"));
    const value = labelsOf(example).join("; ");
    const label = isDialogue ? [] : [labelInput({ id: `label-${example.id}`, value, ariaLabel: "Its label", onchange: action(relabel) })];
    return [content, ...label, Object.assign(button("Delete", remove, ".small.danger"), { id: `delete-${example.id}` })];
  }

  async function refresh() {
    const query = new URLSearchParams({ limit: PAGE, cursor: cursors.at(-1) });
    const page = await call("GET", `${taskPath(task.task, "support")}?${query}`);
    const turn = (move) => async () => {
      move();
      await refresh();
      list.focus();
    };
    const focused = document.activeElement.id;
    const scrolled = list.firstChild?.scrollTop;
    known.replaceChildren(...Object.keys(task.labels).map((value) => el("option", { value })));
    list.replaceChildren(
      task.total ? table(["Example", ...(isDialogue ? [] : ["Label"]), ""], page.examples.map(row)) : el("p.faint", {}, "None yet."),
      el("p.row", {},
        cursors.length > 1 && button("Previous", turn(() => cursors.pop()), ".small"),
        page.next !== null && button("Next", turn(() => cursors.push(page.next)), ".small")),
    );
    list.firstChild.scrollTop = scrolled;
    if (focused) document.getElementById(focused)?.focus();
  }

  /** A form that changes the task. `work` gets its fields, and returns what to tell the user. */
  const changing = (work, ...children) =>
    form(async (element) => {
      const message = await work(Object.fromEntries(new FormData(element)));
      element.reset();
      await changed();
      notify(message);
    }, ...children);

  const counted = (answer) => `${answer.added} added, ${answer.replaced} replaced.`;

  function adding() {
    if (!isDialogue) {
      const isSingle = task.kind === "classification";
      return changing(async (typed) => counted(await teach({ text: typed.text, ...labelled(typed.label) })),
        field("Example text", el("input", { name: "text", required: true })),
        field(isSingle ? "Label" : "Labels, separated by ;", labelInput({ name: "label", required: isSingle })),
        el("button", {}, "Add"));
    }
    const example = ({ cue, said }) =>
      cue.trim() ? { messages: [{ role: "user", content: cue }, { role: "assistant", content: said }] } : { fact: said };
    return changing(async (typed) => counted(await teach(example(typed))),
      field("The partner said (leave empty for a fact)", el("input", { name: "cue" })),
      field("The voice said", el("input", { name: "said", required: true })),
      el("button", {}, "Add"));
  }

  async function upload({ file, ...options }) {
    const query = new URLSearchParams(Object.entries({ name: `upload.${file.name.split(".").pop()}`, ...options }).filter(([, value]) => value));
    const answer = await call("POST", `${taskPath(task.task, "upload")}?${query}`, file);
    return [counted(answer), ...answer.notes].join(" ");
  }

  async function rename(names) {
    await call("POST", taskPath(task.task, "relabel"), names);
    return "Renamed.";
  }

  const optional = (label, name, placeholder = "found by its name") => field(label, el("input", { name, placeholder }));
  const element = card("Examples",
    adding(),
    changing(upload,
      field("File (a table, JSON or a chat export)", el("input", { name: "file", type: "file", required: true })),
      optional("Text column", "text_column"),
      isDialogue ? optional("Whose voice (--me)", "me", "for a chat log") : optional("Label column", "label_column"),
      task.kind === "multilabel" && field("Label separator", el("input", { name: "label_separator", defaultValue: ";" })),
      el("button", {}, "Upload")),
    !isDialogue && el("details", {}, el("summary", {}, "Rename or merge a label"),
      changing(rename,
        field("From", labelInput({ name: "from", required: true })),
        field("To", labelInput({ name: "to", required: true })),
        el("button", {}, "Rename"))),
    known, list);
  element.classList.add("wide");
  return { element, refresh };
}
