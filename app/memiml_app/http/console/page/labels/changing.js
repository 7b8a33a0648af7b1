// Declaring, renaming, merging and deleting a label.

import { change, labelsOf, withLabels } from "../examples/shapes.js";
import { count, quoted } from "../parts/format.js";
import { batches } from "../service/history.js";

async function everyExample(task, filter, signal) {
  const examples = [];
  for (let cursor = ""; cursor !== null; ) {
    const page = await task.call("GET", "support", { query: { ...filter, cursor, limit: 1000 }, signal });
    examples.push(...page.examples);
    cursor = page.next;
  }
  return examples;
}

/** Each declared label's declaration. */
export async function declarations(task, signal) {
  const found = task.info.declared.length ? await everyExample(task, { type: "declaration" }, signal) : [];
  return new Map(found.map((example) => [example.label, example]));
}

export function declare(task, label, description) {
  const title = `Added the label ${quoted(label)}.`;
  return task.edit(title, [change(null, { label, description })], [label]);
}

export function describe(task, label, declaration, description) {
  return task.edit(`Described ${quoted(label)}.`, [change(declaration ?? null, { label, description })]);
}

const sendRenaming = (task, from, to, merge, revision) =>
  task.write(() => task.call("POST", "console/relabel", { body: { revision, from, to, merge } }));

export async function rename(task, from, to) {
  const { revision } = task.info;
  await sendRenaming(task, from, to, false, revision);
  const undo = () => sendRenaming(task, to, from, false, revision).then(() => 0);
  task.history.addWithUndo(`Renamed ${quoted(from)} to ${quoted(to)}.`, undo);
}

export async function merge(task, from, to) {
  const { revision } = task.info;
  const { applied } = await sendRenaming(task, from, to, true, revision);
  task.history.add(`Merged ${quoted(from)} into ${quoted(to)}.`, applied, revision);
}

/** Its texts stay: in a multi-label task without it, and otherwise waiting for another label. */
export async function removeLabel(task, label) {
  const { revision } = task.info;
  const without = (example) => {
    if (!example.text) return null;
    const others = labelsOf(example).filter((other) => other !== label);
    return task.isMulti ? withLabels(task, example, others) : { id: example.id, unlabelled: example.text };
  };
  const changes = (await everyExample(task, { label })).map((example) => change(example, without(example)));
  const done = [];
  try {
    for (const batch of batches(changes)) done.push(...(await task.apply(batch, { mode: "exact", revision })).applied);
  } finally {
    const texts = done.filter(({ before }) => before?.text).length;
    const title = `Removed the label ${quoted(label)}${texts ? ` from ${count(texts, "example")}` : ""}.`;
    if (done.length) task.history.add(title, done, revision);
  }
}
