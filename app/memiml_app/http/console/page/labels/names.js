// From what a user types to the labels that they mean.

export const LONGEST_LABEL = 200;
const SEPARATORS = /[,;，；、]/;

export const tidy = (typed) => typed.trim().replace(/\s+/g, " ");
export const folded = (label) => tidy(label).normalize("NFKC").toLowerCase();

/** The spelling that `known` has for a typed label, if it has that label. */
export const spellingIn = (known, typed) => known.find((label) => folded(label) === folded(typed));

/** Where a text may have `several` labels, "billing, bug" is two, unless one label is called just that. */
export function labelsTyped(typed, known, several) {
  const parts = several && !spellingIn(known, typed) ? typed.split(SEPARATORS) : [typed];
  const labels = [];
  for (const part of parts.map(tidy).filter(Boolean)) {
    if (!spellingIn(labels, part)) labels.push(spellingIn(known, part) ?? part);
  }
  return labels;
}

/** Those that hold the typed text: itself first, then those that start with it. */
export function matching(labels, typed) {
  const wanted = folded(typed);
  const rank = (label) => (folded(label) === wanted ? 0 : folded(label).startsWith(wanted) ? 1 : 2);
  return labels.filter((label) => folded(label).includes(wanted)).sort((one, other) => rank(one) - rank(other));
}
