// An example's text or messages. A long one is cut until the user asks for it all.

import { useState } from "preact/hooks";
import { Button } from "../parts/controls.js";
import { html } from "../parts/html.js";
import { wordsOf } from "./shapes.js";

const [LETTERS, LINES, MESSAGES] = [400, 6, 4];

function start(text) {
  const kept = [...text.slice(0, 2 * LETTERS)].slice(0, LETTERS).join("").split("\n", LINES).join("\n");
  return kept === text ? text : `${kept}…`;
}

export function Content({ example, voice }) {
  const [isWhole, setWhole] = useState(false);
  const lines = example.messages ?? [{ content: wordsOf(example) }];
  const isLong = lines.length > MESSAGES || lines.some(({ content }) => start(content) !== content);
  const speakers = { user: "Them", assistant: voice ?? "The voice" };
  return html`
    <div class="content">
      ${(isWhole ? lines : lines.slice(0, MESSAGES)).map(({ role, content }) => html`
        <p class="text" dir="auto">
          ${role && html`<span class="speaker ${role}">${speakers[role]}: </span>`}
          ${"fact" in example && html`<span class="speaker assistant">Fact: </span>`}
          ${isWhole ? content : start(content)}
        </p>`)}
      ${example.aspect && html`<p class="faint text">About: ${example.aspect}</p>`}
      ${isLong && html`
        <${Button} class="link" aria-expanded=${isWhole} onClick=${() => setWhole(!isWhole)}>
          ${isWhole ? "Show less" : "Show all"}
        <//>`}
    </div>`;
}
