// State that lives outside the page's elements, and redraws those that show it.

import { useLayoutEffect, useReducer } from "preact/hooks";

export class Observed {
  #listeners = new Set();

  update(fields) {
    Object.assign(this, fields);
    for (const listener of this.#listeners) listener();
  }

  subscribe(listener) {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }
}

export function useObserved(observed) {
  const [, redraw] = useReducer((count) => count + 1, 0);
  useLayoutEffect(() => observed.subscribe(redraw), [observed]);
  return observed;
}
