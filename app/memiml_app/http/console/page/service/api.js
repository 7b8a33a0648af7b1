// Calls to the service. The key lasts as long as the browser's tab.

import { inPlainWords } from "./wording.js";

const KEY = "memiml-key";

export const key = {
  get: () => sessionStorage.getItem(KEY),
  set: (secret) => sessionStorage.setItem(KEY, secret),
  clear: () => sessionStorage.removeItem(KEY),
  /** Called when the service turns down the present key. */
  onRefused: () => {},
};

/** A call that failed, with a message for the user. `status` is 0 if no answer came. */
export class Failure extends Error {
  constructor(status, detail = "") {
    super(inPlainWords(status, String(detail)));
    this.status = status;
  }
}

export const isCancelled = (error) => error?.name === "AbortError";

function lost(error) {
  throw isCancelled(error) ? error : new Failure(0);
}

/** `body` is a file, or anything else to send as JSON. Empty values in `query` are left out. */
export async function send(method, path, { body, query = {}, headers = {}, signal } = {}) {
  const [secret, isFile] = [key.get(), body instanceof Blob];
  const search = new URLSearchParams(Object.entries(query).filter(([, value]) => (value ?? "") !== ""));
  const response = await fetch(search.size ? `${path}?${search}` : path, {
    method,
    signal,
    cache: "no-store",
    body: isFile ? body : JSON.stringify(body),
    headers: {
      "Content-Type": isFile ? "application/octet-stream" : "application/json",
      ...(secret && { Authorization: `Bearer ${secret}` }),
      ...headers,
    },
  }).catch(lost);
  if (response.ok) return response;
  if (response.status === 401 && secret === key.get()) key.onRefused();
  const problem = await response.json().catch(() => ({}));
  throw new Failure(response.status, problem.detail);
}

export async function call(method, path, options) {
  const response = await send(method, path, options);
  return response.status === 204 ? null : response.json().catch(lost);
}

export const fetchFile = async (path, options) => (await send("GET", path, options)).blob().catch(lost);

/** The server-sent events of a POST, up to its `[DONE]`. */
export async function* events(path, options) {
  const reader = (await send("POST", path, options)).body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ; ) {
    const chunk = await reader.read().catch(lost);
    if (chunk.done) throw new Failure(0);
    const whole = (rest + chunk.value).split("\n\n");
    rest = whole.pop();
    for (const event of whole.filter((line) => line.startsWith("data: "))) {
      if (event === "data: [DONE]") return;
      const data = JSON.parse(event.slice("data: ".length));
      if (data.detail) throw new Failure(data.status ?? 500, data.detail);
      yield data;
    }
  }
}

export const taskPath = (id, rest) => `tasks/${encodeURIComponent(id)}${rest ? `/${rest}` : ""}`;
