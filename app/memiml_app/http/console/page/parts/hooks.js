// Loading and acting, so that a late answer never lands on a view that has moved on.

import { createContext } from "preact";
import { useContext, useEffect, useLayoutEffect, useReducer, useRef, useState } from "preact/hooks";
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
    const settle = (fields) =>
      stop.signal.aborted || setState((old) => ({ value: old.value, ...fields, settled: wanted }));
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

/** A failure shows beside its control. If the user has moved on from that, this says it in the task's bar. */
export function useTellingIfUnseen(task) {
  const isShown = useContext(Shown);
  const isSeen = useRef();
  useLayoutEffect(() => {
    isSeen.current = isShown;
    return () => (isSeen.current = false);
  }, [isShown]);
  return (title, error) => isSeen.current || task?.history.tell(title, error.message);
}

/** `run(work)` does one thing at a time, and says whether it succeeded. Its `error` lasts until the tab is left. */
export function useAction(task) {
  const [state, setState] = useState({});
  const isRunning = useRef(false);
  const isShown = useContext(Shown);
  const tellIfUnseen = useTellingIfUnseen(task);
  const clear = () => state.error && setState({});
  useEffect(() => {
    if (!isShown) clear();
  }, [isShown]);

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
      if (!isCancelled(error)) tellIfUnseen("A change was not saved.", error);
      return false;
    } finally {
      isRunning.current = false;
    }
  }

  return { ...state, run, clear };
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
