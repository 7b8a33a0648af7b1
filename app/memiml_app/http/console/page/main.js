// Starts the page.

import { render } from "preact";
import { App } from "./frame/app.js";
import { html } from "./parts/html.js";
import { ignoreAccidentalRepeats } from "./parts/repeats.js";
import { account } from "./service/account.js";

const root = document.getElementById("app");

ignoreAccidentalRepeats();
// A browser may keep a page that was left, to show it again on "Back". It is kept empty, and signs in afresh.
addEventListener("pagehide", () => {
  account.forgetTasks();
  render(null, root);
});
addEventListener("pageshow", (event) => event.persisted && location.reload());

render(html`<${App} />`, root);
account.check();
