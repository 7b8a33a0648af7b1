// Calls to the service. The key lasts as long as the browser's tab.

const KEY = "memiml-key";

export const key = {
  get: () => sessionStorage.getItem(KEY),
  set: (secret) => sessionStorage.setItem(KEY, secret),
  clear: () => sessionStorage.removeItem(KEY),
};

export const taskPath = (...parts) => ["tasks", ...parts.map(encodeURIComponent)].join("/");

async function send(method, path, body) {
  const isFile = body instanceof Blob;
  const headers = { "Content-Type": isFile ? "application/octet-stream" : "application/json" };
  if (key.get()) headers.Authorization = `Bearer ${key.get()}`;
  const response = await fetch(path, { method, headers, body: isFile ? body : JSON.stringify(body), cache: "no-store" });
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({}));
  throw Object.assign(new Error(problem.detail ?? `The service answered ${response.status}.`), { status: response.status });
}

export async function call(method, path, body) {
  const response = await send(method, path, body);
  return response.status === 204 ? null : response.json();
}

/** Tells `onDelta` each piece of a reply, and returns the whole prediction. */
export async function streamReply(task, body, onDelta) {
  const response = await send("POST", taskPath(task, "predict"), { ...body, stream: true });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const events = (rest + chunk.value).split("\n\n");
    rest = events.pop();
    for (const event of events.filter((line) => line.startsWith("data: {"))) {
      const data = JSON.parse(event.slice("data: ".length));
      if (data.detail) throw new Error(data.detail);
      if (data.predictions) return data.predictions[0];
      onDelta(data);
    }
  }
  throw new Error("The stream ended before the reply did.");
}
