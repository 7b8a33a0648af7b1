// A task that the page has open: what is known of it, and the one way in which the page changes it.
//
// A change is `{id, before, after}`, where null means "no such example". The service applies it only if the example is
// still `before`, so an old view can bring nothing back. Swapping the two undoes it.

import { call, events, fetchFile, isCancelled, taskPath } from "./api.js";
import { History } from "./history.js";
import { Observed } from "./observed.js";

export class OpenTask extends Observed {
  /** The service's description of the task. */
  info = null;
  /** The changes that the page made last. */
  applied = [];
  /** Long work that is running, by name. */
  jobs = {};
  /** Which examples the list shows: a `type` of them, or those with a `label`. */
  filter = {};
  isGone = false;
  failure = null;
  /** Counts the times that the task was found changed by someone else. */
  changesElsewhere = 0;
  /** Counts the times that an example may have been deleted or replaced, here or elsewhere. */
  losses = 0;
  /** Counts the times that a label's description may have changed. */
  describings = 0;
  history = new History(this);
  #stop = new AbortController();
  #queue = Promise.resolve();
  #writes = { started: 0, ended: 0 };

  constructor(id) {
    super();
    this.id = id;
  }

  get isBusy() {
    return this.#writes.started > this.#writes.ended || Object.values(this.jobs).some((job) => job?.isRunning);
  }

  get labels() {
    return Object.keys(this.info.labels);
  }

  get isMulti() {
    return this.info.kind === "multilabel";
  }

  call(method, path, options) {
    return call(method, taskPath(this.id, path), this.#stoppable(options));
  }

  events(path, options) {
    return events(taskPath(this.id, path), this.#stoppable(options));
  }

  fetchFile(path, options) {
    return fetchFile(taskPath(this.id, path), this.#stoppable(options));
  }

  /** The stored examples with these `ids`, or those that have the text of the example `like`. */
  async find(body, signal) {
    return (await this.call("POST", "console/find", { body, signal })).examples;
  }

  async refresh() {
    const { started, ended } = this.#writes;
    if (started > ended) return; // That write's answer will be newer.
    try {
      const info = await this.call("GET");
      if (started === this.#writes.started) this.#learn(info, info.revision);
    } catch (error) {
      if (error.status === 404) this.#lose();
      else if (!isCancelled(error)) this.update({ failure: error });
    }
  }

  /** Applies changes, and offers to undo them. `newLabels` are those that the user means to create. */
  async edit(title, changes, newLabels = []) {
    const { applied, task } = await this.apply(changes, { new_labels: newLabels });
    this.history.add(title, applied, task.revision);
  }

  apply(changes, options) {
    const { revision } = this.info ?? {};
    return this.write(() => this.send(changes, { revision, ...options }));
  }

  /** `apply`, for work that has its turn already. */
  send(changes, options) {
    return this.call("POST", "console/edit", { body: { revision: this.info?.revision, changes, ...options } });
  }

  /** Changes the task's kind, model, voice or expiry, unless it is no longer as the page shows it. */
  configure(settings) {
    return this.write(async () => {
      const previous = this.info.revision;
      const task = await this.call("PUT", "", { body: settings, headers: { "If-Match": `"${previous}"` } });
      return { task, previous, applied: [] };
    });
  }

  async erase() {
    try {
      await this.call("DELETE");
    } catch (error) {
      if (error.status !== 404) throw error;
    }
    this.#lose();
  }

  /** Writes go one at a time, in the order asked for. `work` gives `{task, previous, applied}`. */
  write(work) {
    this.#writes.started++;
    const done = this.#queue.then(work).then(
      (answer) => {
        this.#writes.ended++;
        this.#learn(answer.task, answer.previous, answer.applied);
        return answer;
      },
      (error) => {
        this.#writes.ended++;
        // It may have been stored all the same, or refused for being out of date.
        if (!isCancelled(error)) this.refresh();
        throw error;
      },
    );
    this.#queue = done.catch(() => {});
    return done;
  }

  /** Resolves once the writes asked for so far have ended, and those who asked have heard. */
  async written() {
    await this.#queue;
    await new Promise((resolve) => setTimeout(resolve));
  }

  /** Stops all calls, for good. */
  close() {
    this.#stop.abort();
  }

  #stoppable({ signal, ...options } = {}) {
    return { ...options, signal: AbortSignal.any([this.#stop.signal, ...(signal ? [signal] : [])]) };
  }

  /** `previous` is the revision that `applied` was applied to. */
  #learn(info, previous, applied = []) {
    const isForeign = Boolean(this.info) && previous !== this.info.revision;
    this.update({
      info,
      isGone: false,
      failure: null,
      applied: applied.length ? applied : this.applied,
      changesElsewhere: this.changesElsewhere + isForeign,
      describings: this.describings + (isForeign || applied.some(({ after }) => after?.description !== undefined)),
      losses: this.losses + (isForeign || applied.some((change) => change.before)),
    });
  }

  #lose() {
    this.#stop.abort();
    this.#stop = new AbortController();
    this.update({
      info: null, applied: [], jobs: {}, filter: {}, isGone: true, failure: null, history: new History(this),
    });
  }
}
