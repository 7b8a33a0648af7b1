// What a task holds, in a few words.

import { count, number } from "../parts/format.js";

export function contents(info) {
  if (info.kind === "dialogue") return count(info.total, "example");
  const parts = [count(info.labelled, "example"), count(Object.keys(info.labels).length, "label")];
  return [...parts, ...(info.unlabelled ? [`${number(info.unlabelled)} to label`] : [])].join(" · ");
}
