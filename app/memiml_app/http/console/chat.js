// Chatting with a dialogue task.

import { streamReply } from "./api.js";
import { button, card, el, field, form, table, text } from "./dom.js";

const REMEMBERED_MESSAGES = 200;

export function chatCard(task) {
  const messages = [];
  const transcript = el("ol.transcript.scroll", { role: "log", ariaLabel: "Conversation" });
  const memories = el("div");
  const input = el("input", { required: true, autocomplete: "off" });

  async function send() {
    const asked = { role: "user", content: input.value };
    const bubbles = [el("li.text", {}, asked.content), el("li.text.assistant")];
    transcript.append(...bubbles);
    input.value = "";
    try {
      const body = { messages: [...messages.slice(-REMEMBERED_MESSAGES), asked], evidence: true };
      const prediction = await streamReply(task.task, body, ({ delta }) => {
        bubbles[1].append(delta);
        transcript.scrollTop = transcript.scrollHeight;
      });
      messages.push(asked, { role: "assistant", content: prediction.reply });
      const rows = prediction.evidence.map((slot) => [text(slot.text), slot.distance.toFixed(2)]);
      memories.replaceChildren(...(rows.length ? [el("h4", {}, "Memories used"), table(["Line", "Distance"], rows)] : []));
    } catch (error) {
      for (const bubble of bubbles) bubble.remove();
      input.value = asked.content;
      throw error;
    }
  }

  function restart() {
    messages.length = 0;
    transcript.replaceChildren();
    memories.replaceChildren();
  }

  return card("Chat", transcript,
    form(send, field("Your message", input), el("button.primary", {}, "Send"), button("Start over", restart)), memories);
}
