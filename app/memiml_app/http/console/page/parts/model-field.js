// Choosing among the models that the service offers for a kind of task.

import { call } from "../service/api.js";
import { Field, Select } from "./controls.js";
import { useLoaded } from "./hooks.js";
import { html } from "./html.js";

const ABOUT = { classifier: "English", multilingual: "many languages", dmin: "English, for research" };

export function ModelField({ kind, value, onChange }) {
  const models = useLoaded((signal) => call("GET", "models", { signal }), []);
  const names = new Set([...(models.value?.[kind] ?? []), ...(value ? [value] : [])]);
  const options = [...names].map((name) => [name, Object.hasOwn(ABOUT, name) ? `${name} (${ABOUT[name]})` : name]);
  return html`
    <${Field} label="Model" problem=${models.error}
      hint="A model that is used for the first time can take minutes to load.">
      <${Select} options=${[["", "The service's default"], ...options]} value=${value} onChange=${onChange} />
    <//>`;
}
