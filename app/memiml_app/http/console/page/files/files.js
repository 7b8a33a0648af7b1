// The tab for files, in and out.

import { useState } from "preact/hooks";
import { Button, Card, Problem, Progress } from "../parts/controls.js";
import { html } from "../parts/html.js";
import { clearJob, runJob } from "../service/jobs.js";
import { Outcome } from "./outcome.js";
import { saveFile } from "./saving.js";
import { Upload } from "./upload.js";

const LARGEST_FILE_MIB = 16;
const DOWNLOADS = [
  ["xlsx", "Excel workbook"],
  ["csv", "CSV file"],
  ["jsonl", "Backup"],
];

export function Files({ task }) {
  const [chosen, setChosen] = useState(null);
  const [problem, setProblem] = useState("");
  const job = task.jobs.file;

  /** The file is read at once, so that the preview and the upload are of the same bytes even if it is saved again. */
  async function choose(file) {
    if (!file) return;
    clearJob(task, "file");
    setProblem("");
    if (file.size > LARGEST_FILE_MIB * 2 ** 20) {
      return setProblem(`That file is over ${LARGEST_FILE_MIB} MB. Split it into smaller files.`);
    }
    try {
      setChosen({ name: file.name, content: new Blob([await file.arrayBuffer()]) });
    } catch {
      setProblem("That could not be opened. If it is a folder, zip it first.");
    }
  }
  function onPick({ currentTarget: input }) {
    choose(input.files[0]);
    input.value = "";
  }
  function onDrop(event) {
    event.preventDefault();
    choose(event.dataTransfer.files[0]);
  }

  if (chosen) return html`<${Upload} task=${task} file=${chosen} onClose=${() => setChosen(null)} />`;
  return html`
    <div class="columns">
      <${Card} title="Upload a file">
        ${job?.isRunning ? html`<${Progress} job=${job} />` : html`
          <${Outcome} task=${task} job=${job} />
          <label class="drop" onDragOver=${(event) => event.preventDefault()} onDrop=${onDrop}>
            <input type="file" class="unseen" onChange=${onPick} />
            <strong>Choose a file, or drop it here</strong>
            <span class="faint">
              ${task.info.kind === "dialogue"
                ? "A chat export from WhatsApp, Telegram, Slack, Messenger or Discord, or a spreadsheet of messages."
                : "A spreadsheet, CSV, JSON or text file, with labels or without."}
              ${" "}You see how it is read before anything is stored.
            </span>
          </label>`}
        <${Problem} error=${problem} />
      <//>
      <${Downloads} task=${task} />
    </div>`;
}

function Downloads({ task }) {
  const job = task.jobs.download;
  const download = (format) =>
    runJob(task, "download", "Preparing the file", async ({ signal }) => {
      saveFile(`${task.id}.${format}`, await task.fetchFile("console/download", { query: { format }, signal }));
    });
  return html`
    <${Card} title="Download the examples">
      <p class="faint">A backup keeps them exactly, and can be uploaded into another task.</p>
      <div class="actions">
        ${DOWNLOADS.map(([format, name]) => html`
          <${Button} off=${job?.isRunning} onClick=${() => download(format)}>${name}<//>`)}
      </div>
      ${job?.isRunning && html`<${Progress} job=${job} />`}
      <${Problem} error=${job?.error} />
    <//>`;
}
