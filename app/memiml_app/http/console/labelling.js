// Trying a text, and correcting the answer.

import { call, taskPath } from "./api.js";
import { button, card, el, field, form, labelsOf, notify, percent, table, text } from "./dom.js";

export function tryCard(task, changed) {
  const input = el("textarea", { rows: 2, required: true });
  const result = el("div", { ariaLive: "polite", tabIndex: -1 });

  async function show(asked) {
    const answer = await call("POST", taskPath(task.task, "predict"), { text: asked, evidence: true });
    const [prediction] = answer.predictions;
    const given = labelsOf(prediction);
    const isSingle = task.kind === "classification";

    const correct = (label) => async () => {
      const toggled = given.includes(label) ? given.filter((other) => other !== label) : [...given, label];
      // A text that was taught under its own id is replaced, so that the task does not hold both answers.
      const id = prediction.evidence.find((slot) => slot.text === asked)?.id;
      await call("POST", taskPath(task.task, "support"), { examples: [{ id, text: asked, ...(isSingle ? { label } : { labels: toggled }) }] });
      await Promise.all([changed(), show(asked)]);
      notify("Taught.");
      result.focus();
    };

    const scores = Object.entries(prediction.scores).sort(([, one], [, other]) => other - one);
    const rows = scores.map(([label, score]) => {
      const verb = isSingle ? "Teach as" : given.includes(label) ? "Teach without" : "Teach with";
      const teach = Object.assign(button(`${verb} this`, correct(label), ".small"), { ariaLabel: `${verb} ${label}` });
      return [text(label), el("meter", { value: score, ariaLabel: label }), percent(score), teach];
    });
    result.replaceChildren(
      el("h4.answer", {}, text(given.join("; ") || "No label")),
      prediction.abstain ? el("p.warning", {}, "This text is unlike the task's examples, so do not trust the answer.") : "",
      table(["Label", "Score", "", ""], rows),
      el("h4", {}, "Evidence"),
      table(["Nearest examples", "Label", "Distance"],
        prediction.evidence.map((slot) => [text(slot.text), text(labelsOf(slot).join("; ")), slot.distance.toFixed(2)])),
    );
  }

  input.onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    input.form.requestSubmit();
  };
  return card("Try a text", form(() => show(input.value), field("Text to label", input), el("button.primary", {}, "Predict")), result);
}
