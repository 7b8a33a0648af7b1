// The tab for chatting with a voice. The user writes the partner's side, and picks or corrects each reply.

import { useContext, useLayoutEffect, useRef, useState } from "preact/hooks";
import { addTyped } from "../examples/teaching.js";
import { linkTo } from "../frame/address.js";
import { bound, Button, Card, Check, Field, submitOnEnter, submitting } from "../parts/controls.js";
import { useEntry } from "../parts/entry.js";
import { count } from "../parts/format.js";
import { Shown } from "../parts/hooks.js";
import { html } from "../parts/html.js";
import { useConversation } from "./conversation.js";
import { Memories, Suggestions } from "./suggestions.js";

export function Chat({ task }) {
  const chat = useConversation(task);
  const [typed, setTyped] = useState("");
  const [isLearning, setLearning] = useState(true);
  const lessons = useEntry(
    task,
    {},
    (example) => addTyped(task, example),
    ({ messages }) => messages?.at(-1).content ?? "",
  );
  const [input, end] = [useRef(), useRef()];
  const isShown = useContext(Shown);
  const { voice } = task.info;

  useLayoutEffect(() => {
    if (!isShown || !chat.messages.length) return;
    end.current.scrollIntoView({ block: "nearest" });
    // Where both do not fit, the start of the first suggestion matters more than the box to type in.
    const first = end.current.parentNode.querySelector(".suggestion");
    if (first?.getBoundingClientRect().top < 0) first.scrollIntoView({ block: "start" });
  }, [chat.messages, chat.offer]);

  function send() {
    if (!typed.trim()) return;
    chat.say(typed.trim());
    setTyped("");
  }

  /** Only this exchange is taught, as the earlier ones have had their turn. */
  function use(content) {
    if (isLearning) lessons.submit({}, { messages: [...chat.unanswered, { role: "assistant", content }] });
    chat.reply(content);
    input.current.focus();
  }

  const restart = html`<${Button} class="small" off=${!chat.messages.length} onClick=${chat.restart}>Start over<//>`;
  return html`
    <div class="columns chat">
      <${Card} title=${voice ? `Chat with ${voice}` : "Chat"} aside=${restart}>
        <${Whose} task=${task} />
        ${chat.wasCleared && html`
          <p class="note" role="status">
            The examples have changed, so the chat starts over. Nothing deleted carries on in it.
          </p>`}
        <div role="log" aria-label="Conversation" class="transcript">
          ${chat.messages.map(({ role, content }) => html`
            <p class="bubble text ${role}" dir="auto">
              <span class="unseen">${role === "user" ? "Them" : "Reply"}: </span>${content}
            </p>`)}
        </div>
        ${chat.offer && html`<${Suggestions} key=${chat.messages.length} chat=${chat} onUse=${use} />`}
        ${lessons.failures}
        <form ref=${end} class="fields" onSubmit=${submitting(send)}>
          <${Field} label="Message to reply to" class="wide">
            <textarea ref=${input} rows="1" dir="auto" onKeyDown=${submitOnEnter} ...${bound(typed, setTyped)} />
          <//>
          <${Button} type="submit" class="primary">Send<//>
        </form>
        <${Check} label="Learn from the replies that I use" checked=${isLearning} onChange=${setLearning} />
      <//>
      <${Memories} evidence=${chat.offer?.evidence} voice=${voice} />
    </div>`;
}

function Whose({ task }) {
  const { voice, total } = task.info;
  const link = (tab, words) => html`<a href=${linkTo({ task: task.id, tab })}>${words}</a>`;
  if (!total) return html`
    <p class="note">
      It has learned no voice yet. ${link("files", "Upload a chat log")}, or correct its replies here.
    </p>`;
  if (voice) return html`
    <p class="faint text">It has learned the voice of <strong>${voice}</strong>, from ${count(total, "example")}.</p>`;
  return html`
    <p class="faint">
      It has learned from ${count(total, "example")} that name no speaker. ${link("settings", "Say whose voice it is")}.
    </p>`;
}
