// Loading and acting, so that a late answer never lands on a view that has moved on.

import { createContext } from "preact";
import { useContext, useEffect, useReducer, useRef, useState } from "preact/hooks";
import { isCancelled } from "../service/api.js";

export const TYPING_PAUSE_MS = 250;

/** Whether a component's tab is the one on view. A hidden tab keeps its state, and loads nothing. */
export const Shown = createContext(true);

/**
 * Calls `load(signal)` whenever `inputs` change, and drops any earlier call. `value` is the last that arrived, and
 * `isCurrent` says whether it is for these inputs. A null `load` waits.
 */
export function useLoaded(load, inputs, delay = 0) {
  const isWanted = useContext(Shown) && Boolean(load);
  const [attempt, retry] = useReducer((attempts) => attempts + 1, 0);
  const [state, setState] = useState({});
  const wanted = JSON.stringify([inputs, attempt]);
  const isSettled = state.settled === wanted;

  useEffect(() => {
    if (!isWanted || isSettled) return;
    const stop = new AbortController();
    const settle = (fields) => stop.signal.aborted || setState((old) => ({ value: old.value, ...fields, settled: wanted }));
    const start = () =>
      load(stop.signal).then(
        (value) => settle({ value }),
        (error) => isCancelled(error) || settle({ error }),
      );
    const timer = setTimeout(start, delay);
    return () => {
      clearTimeout(timer);
      stop.abort();
    };
  }, [wanted, isWanted]);

  const error = isSettled ? state.error : undefined;
  return { value: state.value, error, isLoading: isWanted && !isSettled, isCurrent: isSettled && !error, retry };
}

/** `run(work)` does one thing at a time, keeps its `error`, and says whether it succeeded. */
export function useAction() {
  const [state, setState] = useState({});
  const isRunning = useRef(false);

  async function run(work) {
    if (isRunning.current) return false;
    isRunning.current = true;
    setState({ isBusy: true });
    try {
      await work();
      setState({});
      return true;
    } catch (error) {
      setState(isCancelled(error) ? {} : { error });
      return false;
    } finally {
      isRunning.current = false;
    }
  }

  return { ...state, run, clear: () => state.error && setState({}) };
}

/** Pages of a list that the service gives by cursor. Other `filters` start again from the first. */
export function usePaging(filters) {
  const key = JSON.stringify(filters);
  const [state, setState] = useState({ key, cursors: [""] });
  const cursors = state.key === key ? state.cursors : [""];
  return {
    cursor: cursors.at(-1),
    number: cursors.length,
    forward: (cursor) => setState({ key, cursors: [...cursors, cursor] }),
    back: () => setState({ key, cursors: cursors.slice(0, -1) }),
  };
}
