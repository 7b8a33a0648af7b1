// What the user has changed in a task, and undoing it. It is kept in the open page alone, so what is deleted is gone
// from the service.

import { count } from "../parts/format.js";
import { isCancelled } from "./api.js";

const KEPT = 100;
const MOST_IN_A_BATCH = 5000;
const BATCH_CHARACTERS = 2 ** 21;

/** Cuts changes into requests of a modest size. */
export function* batches(changes, most = MOST_IN_A_BATCH) {
  let [batch, size] = [[], 0];
  for (const change of changes) {
    batch.push(change);
    size += JSON.stringify(change).length;
    if (batch.length < most && size < BATCH_CHARACTERS) continue;
    yield batch;
    [batch, size] = [[], 0];
  }
  if (batch.length) yield batch;
}

/** Takes changes back, the last first. Returns how many were left, because those examples have changed since. */
export async function takeBack(task, changes, revision) {
  const reversed = changes.map(({ id, before, after }) => ({ id, before: after, after: before })).reverse();
  let left = 0;
  for (const batch of batches(reversed)) left += (await task.apply(batch, { mode: "exact", revision })).skipped;
  return left;
}

export class History {
  /** Newest first. Each has a `title`, and a `state`: "done", "undoing" or "undone". */
  entries = [];
  /** The entry that the bar at the foot of the page speaks of. */
  shown = null;
  #task;
  #made = 0;

  constructor(task) {
    this.#task = task;
  }

  add(title, changes, revision) {
    if (!changes.length) return this.tell(title);
    this.addWithUndo(title, () => takeBack(this.#task, changes, revision));
    this.entries[0].isFromQueue = changes.some(({ before }) => before?.unlabelled);
  }

  /** Says something in the bar, with nothing to undo. With a `remark` it stays until it is dismissed. */
  tell(title, remark = "") {
    this.show({ title, remark, state: "unchanged" });
  }

  /** `undo` returns how many examples it had to leave. */
  addWithUndo(title, undo) {
    const entry = { key: this.#made++, title, undo, state: "done", remark: "" };
    this.entries = [entry, ...this.entries.slice(0, KEPT - 1)];
    this.show(entry);
  }

  show(entry) {
    this.shown = entry;
    this.#task.update();
  }

  /** It waits for changes that are on their way, one of which is what the user means. */
  async undoLatest(isMeant = () => true) {
    await this.#task.written();
    await this.undo(this.entries.find((entry) => entry.state === "done" && isMeant(entry)));
  }

  async undo(entry) {
    if (entry?.state !== "done") return;
    this.show(Object.assign(entry, { state: "undoing", remark: "" }));
    try {
      const left = await entry.undo();
      const remark = left
        ? `${count(left, "example")} changed since, and ${left === 1 ? "was" : "were"} left alone.`
        : "";
      Object.assign(entry, { state: "undone", undo: null, remark });
    } catch (error) {
      Object.assign(entry, { state: "done", remark: isCancelled(error) ? "" : `Not undone. ${error.message}` });
    }
    this.show(entry);
  }
}
