// Asking for the key.

import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { bound, Button, Field, submitting } from "../parts/controls.js";
import { useAction } from "../parts/hooks.js";
import { html } from "../parts/html.js";
import { account } from "../service/account.js";

export function SignIn() {
  const [secret, setSecret] = useState("");
  const signing = useAction();
  const input = useRef();
  useLayoutEffect(() => input.current.focus(), []);

  const signIn = () =>
    signing.run(async () => {
      if (!/^[!-~]+$/.test(secret.trim())) throw new Error("A key has only letters, digits and punctuation.");
      await account.signIn(secret.trim());
    });
  const type = (value) => {
    setSecret(value);
    signing.clear();
    account.update({ problem: "" });
  };
  return html`
    <form class="card narrow" onSubmit=${submitting(signIn)}>
      <h1>Sign in</h1>
      <${Field} label="API key" problem=${signing.error ?? account.problem}
        hint="Whoever runs this service can give you one. It is kept until you close this tab.">
        <input ref=${input} type="password" autocomplete="off" required ...${bound(secret, type)} />
      <//>
      <${Button} type="submit" class="primary" off=${signing.isBusy}>Sign in<//>
    </form>`;
}
