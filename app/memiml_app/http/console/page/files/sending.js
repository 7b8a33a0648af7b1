// Adding many examples at once. It shows progress, and cancelling takes back what had been sent.

import { batches, takeBack } from "../service/history.js";

const [SMALLEST_BATCH, LARGEST_BATCH, STEPS] = [200, 2500, 20];

/**
 * `title(stored)` names it in the history. The task's `settings` change with the examples, and are undone with them.
 * Returns how many were `stored`, `skipped` as they had changed meanwhile, and `unreadable` to the model.
 */
export async function sendChanges(task, job, changes, title, settings = {}) {
  const { revision, kind, chosen_model: model, voice } = task.info;
  const former = Object.entries({ kind, model, voice }).filter(([name]) => name in settings);
  const counts = { stored: 0, skipped: 0, unreadable: 0 };
  let sent = [];

  async function undo() {
    const left = await takeBack(task, sent, revision);
    // A task's kind can go back only if nothing else has been added since.
    const isFixed = [kind, task.info.kind].includes("dialogue") ? task.info.total : task.info.labelled;
    const restored = former.filter(([name]) => name !== "kind" || !isFixed);
    if (restored.length) await task.configure(Object.fromEntries(restored));
    return left;
  }

  if (former.length) await task.configure(settings);
  job.report({ done: 0, total: changes.length });
  const size = Math.min(LARGEST_BATCH, Math.max(SMALLEST_BATCH, changes.length / STEPS));
  try {
    for (const batch of batches(changes, size)) {
      if (job.signal.aborted) break;
      const answer = await task.apply(batch, { mode: "upload", revision }).catch((error) => {
        // With no clear refusal it may have been stored, so an undo must look for it too.
        if (!(error.status >= 400 && error.status < 500)) sent = sent.concat(batch.filter(({ id }) => id));
        throw error;
      });
      sent = sent.concat(answer.applied);
      counts.stored += answer.applied.filter(({ after }) => after).length;
      counts.skipped += answer.skipped;
      counts.unreadable += answer.unreadable;
      job.report({ done: job.done + batch.length });
    }
    if (job.signal.aborted) await undo();
  } catch (error) {
    if (task.info && (sent.length || former.length)) {
      task.history.addWithUndo(`${title(counts.stored)} It stopped there.`, undo);
    }
    throw error;
  }
  job.signal.throwIfAborted();
  if (sent.length) task.history.addWithUndo(title(counts.stored), undo);
  return counts;
}
