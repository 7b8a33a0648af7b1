// The suggested replies, and the remembered exchanges behind them.

import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { Content } from "../examples/content.js";
import { bound, Button, Card, Field, Problem, Share, submitOnEnter, submitting, Waiting } from "../parts/controls.js";
import { percent, shortened } from "../parts/format.js";
import { html } from "../parts/html.js";
import { useFirst } from "../parts/paging.js";

export function Suggestions({ chat, onUse }) {
  const { replies, confidences, isWriting, abstain, error } = chat.offer;
  const [draft, setDraft] = useState(null);
  if (draft !== null) return html`<${Draft} start=${draft} onUse=${onUse} onClose=${() => setDraft(null)} />`;
  return html`
    <div class="suggestions stack tight" role="group" aria-label="Suggested replies" aria-busy=${isWriting ?? false}>
      <ul class="stack tight">
        ${replies.map((reply, at) => reply.trim() && html`
          <li key=${at} class="suggestion">
            <p class="text" dir="auto">${reply.trim()}</p>
            <div class="actions">
              ${confidences && html`<${Share} value=${confidences[at]}>${percent(confidences[at])} sure<//>`}
              <${Button} class="small primary" aria-label="Use: ${shortened(reply)}" off=${isWriting}
                onClick=${() => onUse(reply.trim())}>Use<//>
              <${Button} class="small" aria-label="Edit: ${shortened(reply)}" off=${isWriting}
                onClick=${() => setDraft(reply.trim())}>Edit<//>
            </div>
          </li>`)}
      </ul>
      <p class="unseen" role="status">${confidences && "The suggestions are ready."}</p>
      ${abstain && html`<p class="note">It doubts that its first reply fits. Better edit one, or write your own.</p>`}
      <${Problem} error=${error} retry=${chat.retry} />
      <div class="actions">
        ${isWriting && html`<${Waiting}>Writing…<//>`}
        <${Button} class="small" onClick=${isWriting ? chat.stop : () => setDraft("")}>
          ${isWriting ? "Stop" : "Write my own"}
        <//>
      </div>
    </div>`;
}

function Draft({ start, onUse, onClose }) {
  const [typed, setTyped] = useState(start);
  const input = useRef();
  useLayoutEffect(() => input.current.focus(), []);
  return html`
    <form class="suggestion stack tight" onSubmit=${submitting(() => typed.trim() && onUse(typed.trim()))}>
      <${Field} label="The reply as it should be">
        <textarea ref=${input} rows="2" dir="auto" onKeyDown=${submitOnEnter} ...${bound(typed, setTyped)} />
      <//>
      <div class="actions">
        <${Button} type="submit" class="small primary" off=${!typed.trim()}>Use this reply<//>
        <${Button} class="small" onClick=${onClose}>Back to suggestions<//>
      </div>
    </form>`;
}

export function Memories({ evidence, voice }) {
  const [shown, more] = useFirst(evidence ?? [], 5);
  const asExample = ({ cue, text }) => ({
    messages: [...(cue ? [{ role: "user", content: cue }] : []), { role: "assistant", content: text }],
  });
  return html`
    <${Card} title="Memories used">
      <ul class="rows">
        ${shown.map((slot) => html`<li><${Content} example=${asExample(slot)} voice=${voice} /></li>`)}
      </ul>
      ${more}
      ${!shown.length && html`<p class="faint">The facts and past exchanges behind the suggestions show here.</p>`}
    <//>`;
}
