// Reading and making examples, whichever shape they have.

export const labelsOf = (item) => item.labels ?? (item.label ? [item.label] : []);

export const wordsOf = (example) =>
  example.text ?? example.unlabelled ?? example.fact ?? example.description ?? example.messages.at(-1).content;

export const sameLabels = (some, others) => some.length === others.length && some.every((x) => others.includes(x));

/** A text, labelled or not, with these labels instead. */
export function withLabels(task, example, labels) {
  const answer = task.isMulti ? { labels } : { label: labels[0] };
  const { id, aspect, picked_for_review } = example;
  return { id, text: wordsOf(example), aspect, picked_for_review, ...answer };
}

/** The change from a stored example, or from null, to another or to null. */
export const change = (before, after) => ({ id: before?.id, before, after });
