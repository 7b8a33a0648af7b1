// Which text the user is asked about. It stays until they deal with it, whatever arrives meanwhile.

import { useReducer, useRef } from "preact/hooks";
import { labelsOf } from "../examples/shapes.js";
import { useLoaded } from "../parts/hooks.js";

/** As many labels as there are keys for, from 1 to 9. */
export const KEYED = 9;
const AHEAD = 8;
const MOST_ASKED = 100;

export const canPredict = (task) => task.labels.length >= (task.isMulti ? 1 : 2);

/** Each text, with the `guess` at its labels and the `choices` that get a key: all the labels, or its likeliest. */
async function load(task, limit, signal) {
  const { labels } = task;
  const { examples } = await task.call("GET", "next", { query: { limit }, signal });
  const items = examples.map((example) => ({ ...example, guess: labelsOf(example), choices: labels }));
  if (labels.length <= KEYED || !items.length) return items;
  const body = { texts: items.map(({ text }) => text), top_k: KEYED };
  const { predictions } = await task.call("POST", "predict", { body, signal });
  const ranked = (scores) => Object.keys(scores).sort((one, other) => scores[other] - scores[one]);
  return items.map((item, at) => ({ ...item, choices: ranked(predictions[at].scores) }));
}

export function useNextText(task) {
  const [, redraw] = useReducer((count) => count + 1, 0);
  /** `taken` are the texts that have been given a label, which a list on its way may still hold. */
  const queue = useRef({ taken: new Map(), skipped: new Set(), applied: task.applied }).current;
  const { taken, skipped } = queue;
  // With other labels, or after someone else's change, the texts and guesses in hand are out of date.
  const edition = JSON.stringify([task.labels, task.changesElsewhere]);
  const limit = Math.min(MOST_ASKED, AHEAD + AHEAD * Math.ceil(skipped.size / AHEAD));
  const fetchItems = async (signal) => ({ edition, items: await load(task, limit, signal) });
  const next = useLoaded(task.info.unlabelled ? fetchItems : null, [task.info.revision, limit]);
  const items = next.value?.edition === edition && task.info.unlabelled ? next.value.items : null;

  if (queue.applied !== task.applied) {
    const inHand = new Set([queue.current, ...(next.value?.items ?? [])].map((item) => item?.id));
    for (const { id, after } of task.applied) {
      if (after?.unlabelled) bringBack(id);
      else if (inHand.has(id) && !taken.has(id)) taken.set(id, null);
    }
    queue.applied = task.applied;
  }
  if (taken.has(queue.current?.id) || !task.info.unlabelled) queue.current = null;
  if (queue.changesElsewhere !== task.changesElsewhere) {
    taken.clear();
    queue.changesElsewhere = task.changesElsewhere;
  }
  if (items && (!queue.current || queue.current.edition !== edition)) {
    const waiting = items.filter(({ id }) => !taken.has(id) && !skipped.has(id));
    const item = waiting.find(({ id }) => id === queue.current?.id) ?? waiting[0];
    queue.current = item && { ...item, edition };
  }

  function bringBack(id) {
    queue.current = taken.get(id) ?? queue.current;
    taken.delete(id);
  }
  const thenRedraw = (work) => (item) => {
    work(item);
    redraw();
  };
  return {
    ...next,
    item: queue.current,
    isOutdated: queue.current?.edition !== edition,
    hasSkipped: skipped.size > 0,
    take: thenRedraw((item) => taken.set(item.id, item)),
    release: thenRedraw((item) => taken.delete(item.id)),
    skip: thenRedraw((item) => {
      skipped.add(item.id);
      queue.current = null;
    }),
    unskip: thenRedraw(() => skipped.clear()),
  };
}
