// A conversation with a voice: what has been said, and the suggestions for its next reply.

import { useEffect, useRef, useState } from "preact/hooks";
import { isCancelled } from "../service/api.js";

const SUGGESTIONS = 3;
const REMEMBERED_MESSAGES = 200;
const FRESH = { messages: [], offer: null, wasCleared: false };

/** The `offer` has `replies` while they are written, then their `confidences` and the `evidence`, or else an `error`. */
export function useConversation(task) {
  const [state, setState] = useState({ ...FRESH, losses: task.losses });
  const writing = useRef();
  const stop = () => writing.current?.abort();
  useEffect(() => stop, []);

  // A reply may have drawn on what has just been deleted, and would pass it on to the next. So none is kept.
  const isTainted = state.losses !== task.losses;
  const shown = isTainted ? { ...FRESH, wasCleared: state.wasCleared || state.messages.length > 0 } : state;
  if (isTainted) stop();
  const set = (fields) => setState({ ...shown, ...fields, losses: task.losses });

  /** `messages` end with the partner's. */
  async function suggest(messages) {
    stop();
    const { signal } = (writing.current = new AbortController());
    const { losses } = task;
    const show = (offer) => signal.aborted || setState({ messages, offer, losses });
    const replies = [];
    show({ replies, isWriting: true });
    try {
      await task.refresh();
      if (task.losses !== losses) {
        // Someone else has changed the task. Only what the partner has said since the last reply is safe to go on from.
        const unanswered = messages.slice(messages.findLastIndex(({ role }) => role === "assistant") + 1);
        return task.info && !signal.reason?.isByUser && suggest(unanswered);
      }
      const body = { messages: messages.slice(-REMEMBERED_MESSAGES), n: SUGGESTIONS, evidence: true, stream: true };
      for await (const event of task.events("predict", { body, signal })) {
        const [whole] = event.predictions ?? [];
        if (!whole) replies[event.index] = (replies[event.index] ?? "") + event.delta;
        show(whole ? { replies: [whole.reply], confidences: [whole.confidence], ...whole } : { replies: [...replies], isWriting: true });
      }
    } catch (error) {
      if (!isCancelled(error)) show({ replies: [], error });
    }
  }

  const stopping = (fields) => {
    writing.current?.abort(Object.assign(new DOMException("Stopped", "AbortError"), { isByUser: true }));
    set(fields);
  };
  return {
    ...shown,
    say: (content) => suggest([...shown.messages, { role: "user", content }]),
    retry: () => suggest(shown.messages),
    stop: () => stopping({ offer: { replies: [] } }),
    reply: (content) => stopping({ messages: [...shown.messages, { role: "assistant", content }], offer: null }),
    restart: () => stopping(FRESH),
  };
}
