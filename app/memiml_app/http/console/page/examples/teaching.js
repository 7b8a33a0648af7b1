// The changes to one example that several views offer.

import { listed, quoted } from "../parts/format.js";
import { change, labelsOf, sameLabels, withLabels, wordsOf } from "./shapes.js";

/** `example` is as the page last saw it. One with no id is not stored yet. */
export function giveLabels(task, example, labels, newLabels, more = {}) {
  const title = `${quoted(wordsOf(example), 40)} is now ${listed(labels)}.`;
  const after = { ...withLabels(task, example, labels), ...more };
  return task.edit(title, [change(example.id ? example : null, after)], newLabels);
}

export const remove = (task, example) => task.edit(`Deleted ${quoted(wordsOf(example), 40)}.`, [change(example, null)]);

/** Stores something that was typed. If the task has that text already, under any id, this takes its place. */
export function addTyped(task, example, newLabels = []) {
  return task.write(async () => {
    const [before = null] = await task.find({ like: example });
    const after = before && example.text ? { ...example, text: wordsOf(before) } : example;
    const answer = await task.send([change(before, after)], { new_labels: newLabels });
    task.history.add(titleOfAdding(before, example), answer.applied, answer.task.revision);
    return answer;
  });
}

function titleOfAdding(before, example) {
  const [words, had] = [quoted(wordsOf(example), 40), labelsOf(before ?? {})];
  if (!before || "unlabelled" in before) return `Added ${words}.`;
  if (sameLabels(had, labelsOf(example))) return `${words} was there already.`;
  return `${words} was ${listed(had)}, and is now ${listed(labelsOf(example))}.`;
}
