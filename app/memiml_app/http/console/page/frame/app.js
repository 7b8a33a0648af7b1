// The frame around every view.

import { useEffect } from "preact/hooks";
import { Button, Card, Problem, Waiting } from "../parts/controls.js";
import { html } from "../parts/html.js";
import { account } from "../service/account.js";
import { key } from "../service/api.js";
import { useObserved } from "../service/observed.js";
import { linkTo, useAddress } from "./address.js";
import { SignIn } from "./sign-in.js";
import { TaskList } from "./task-list.js";
import { TaskPage } from "./task-page.js";

const RECHECK_MS = 15_000;

/** Asks again every so often, and on coming back to the tab, so that a revoked key or an erased task is noticed. */
function useRechecking(id, isIn) {
  useEffect(() => {
    if (!isIn) return;
    const recheck = () => document.hidden || (id ? account.open(id).refresh() : account.recheck());
    const timer = setInterval(recheck, RECHECK_MS);
    const stop = new AbortController();
    addEventListener("focus", recheck, stop);
    document.addEventListener("visibilitychange", recheck, stop);
    addEventListener("beforeunload", (event) => account.isBusy && event.preventDefault(), stop);
    return () => {
      clearInterval(timer);
      stop.abort();
    };
  }, [id, isIn]);
}

function signOut() {
  account.signOut();
  location.replace(linkTo());
}

export function App() {
  const { state, problem } = useObserved(account);
  const { task: id, tab } = useAddress();
  useRechecking(id, state === "in");
  useEffect(() => {
    document.title = id && state === "in" ? `${id} · MemIML` : "MemIML";
  }, [id, state]);

  const views = {
    checking: () => html`<h1 class="unseen">MemIML</h1><${Waiting} />`,
    out: () => html`<${SignIn} />`,
    unreachable: () => html`
      <h1 class="unseen">MemIML</h1>
      <${Card} title="Not connected" class="narrow"><${Problem} error=${problem} retry=${() => account.check()} /><//>`,
    in: () => (id ? html`<${TaskPage} key=${id} task=${account.open(id)} tab=${tab} />` : html`<${TaskList} />`),
  };
  return html`
    <header class="top">
      <a class="brand" href=${linkTo()}><img src="console/icon.svg" alt="" width="24" height="24" />MemIML</a>
      <a href="docs" target="_blank" rel="noopener">API docs</a>
      ${state !== "out" && key.get() && html`<${Button} class="small" onClick=${signOut}>Sign out<//>`}
    </header>
    <main>${views[state]()}</main>`;
}
