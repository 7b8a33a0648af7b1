// Whether the user is signed in, and the tasks that they have opened since.

import { call, key } from "./api.js";
import { Observed } from "./observed.js";
import { OpenTask } from "./open-task.js";

class Account extends Observed {
  /** "checking", "in", "out", or "unreachable" when the service did not say. */
  state = "checking";
  problem = "";
  #open = new Map();

  async check() {
    const secret = key.get();
    try {
      await call("GET", "tasks", { query: { limit: 1 } });
      if (secret === key.get()) this.update({ state: "in", problem: "" });
    } catch (error) {
      if (secret !== key.get() || error.status === 401) return; // `key.onRefused` has seen to a 401.
      if (error.status === 403 && secret) {
        return this.signOut("That key can only predict. Use one that can also teach.");
      }
      this.update({ state: "unreachable", problem: error.message });
    }
  }

  /** A refused key signs the user out. Any other failure leaves the page as it is. */
  recheck() {
    call("GET", "tasks", { query: { limit: 1 } }).catch(() => {});
  }

  signIn(secret) {
    key.set(secret);
    this.update({ problem: "" });
    return this.check();
  }

  signOut(problem = "") {
    key.clear();
    this.forgetTasks();
    this.update({ state: "out", problem });
  }

  /** The same object each time, so that a task keeps its history and its running upload while another is shown. */
  open(id) {
    if (!this.#open.has(id)) this.#open.set(id, new OpenTask(id));
    return this.#open.get(id);
  }

  get isBusy() {
    return [...this.#open.values()].some((task) => task.isBusy);
  }

  forgetTasks() {
    for (const task of this.#open.values()) task.close();
    this.#open.clear();
  }
}

export const account = new Account();

key.onRefused = () => {
  const wasIn = account.state === "in";
  const problem = wasIn ? "Your key no longer works. Sign in again." : "The service does not know that key.";
  account.signOut(wasIn || key.get() ? problem : "");
};
