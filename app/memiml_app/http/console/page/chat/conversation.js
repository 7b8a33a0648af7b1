// A conversation with a voice: what has been said, and the suggestions for its next reply.

import { useEffect, useRef, useState } from "preact/hooks";
import { isCancelled } from "../service/api.js";

const SUGGESTIONS = 3;
const REMEMBERED_MESSAGES = 200;
const FRESH = { messages: [], offer: null, wasCleared: false };

const unanswered = (messages) => messages.slice(messages.findLastIndex(({ role }) => role === "assistant") + 1);

/** The `offer` has `replies` as they are written, then their `confidences` and the `evidence`, or an `error`. */
export function useConversation(task) {
  const [state, setState] = useState({ ...FRESH, losses: task.losses });
  const writing = useRef();
  const stop = () => writing.current?.abort();
  useEffect(() => stop, []);

  // A reply may have drawn on what has just been deleted, and would pass it on to the next. So none is kept.
  const isTainted = state.losses !== task.losses;
  const shown = isTainted ? { ...FRESH, wasCleared: state.wasCleared || state.messages.length > 0 } : state;
  if (isTainted) stop();

  /** `messages` end with the partner's. */
  async function suggest(messages, wasCleared = false) {
    stop();
    const { signal } = (writing.current = new AbortController());
    const { losses } = task;
    const show = (offer) => signal.aborted || setState({ messages, offer, losses, wasCleared });
    const replies = [];
    show({ replies, isWriting: true });
    try {
      await task.refresh();
      if (writing.current?.signal !== signal || !task.info) return;
      // Someone else has changed the task. What the partner has said since the last reply is still safe to answer.
      if (task.losses !== losses) return suggest(unanswered(messages), unanswered(messages).length < messages.length);
      const body = { messages: messages.slice(-REMEMBERED_MESSAGES), n: SUGGESTIONS, evidence: true, stream: true };
      for await (const event of task.events("predict", { body, signal })) {
        const [whole] = event.predictions ?? [];
        if (!whole) replies[event.index] = (replies[event.index] ?? "") + event.delta;
        const written = whole && { replies: [whole.reply], confidences: [whole.confidence], ...whole };
        show(written ?? { replies: Array.from(replies, (reply) => reply ?? ""), isWriting: true });
      }
    } catch (error) {
      if (!isCancelled(error)) show({ replies: [], error });
    }
  }

  function moveOn(fields) {
    stop();
    writing.current = null;
    setState({ ...shown, ...fields, losses: task.losses });
  }

  return {
    ...shown,
    unanswered: unanswered(shown.messages),
    say: (content) => suggest([...shown.messages, { role: "user", content }]),
    retry: () => suggest(shown.messages),
    stop: () => moveOn({ offer: { replies: [] } }),
    reply: (content) => moveOn({ messages: [...shown.messages, { role: "assistant", content }], offer: null }),
    restart: () => moveOn(FRESH),
  };
}
