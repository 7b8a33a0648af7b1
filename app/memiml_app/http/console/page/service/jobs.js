// Long work on a task. It shows its progress, can be cancelled, and goes on while the user looks at something else.

import { isCancelled } from "./api.js";

/** `work(job)` reports by `job.report`, stops at `job.signal`, and returns the job's `result`. */
export async function runJob(task, name, title, work) {
  if (task.jobs[name]?.isRunning) return;
  const stop = new AbortController();
  const report = (fields) => {
    Object.assign(job, fields);
    task.update();
  };
  const cancel = () => {
    stop.abort();
    report({ title: "Cancelling" });
  };
  const job = { title, isRunning: true, signal: stop.signal, report, cancel };
  task.update({ jobs: { ...task.jobs, [name]: job } });
  try {
    report({ result: await work(job), isRunning: false });
  } catch (error) {
    report({ isRunning: false, ...(isCancelled(error) ? { isCancelled: true } : { error }) });
  }
  return job;
}

export function clearJob(task, name) {
  if (!task.jobs[name]?.isRunning) task.update({ jobs: { ...task.jobs, [name]: null } });
}
