// The API, as the session's user, in the workspace of the URL.

import { here, query } from "./address.js";

const RECONNECT_MS = 2000;

export class ApiError extends Error {
  constructor(status, detail) {
    super(detail?.message ?? `The server answered with status ${status}.`);
    this.status = status;
    this.code = detail?.code;
  }
}

export async function call(method, url, { headers, ...details } = {}) {
  const response = await fetch(url, { method, headers: { "Thalweg-UI": "1", ...headers }, ...details }).catch(
    (error) => {
      throw error.name === "AbortError" ? error : new ApiError(0, { message: "The server does not answer." });
    },
  );
  if (response.ok) return response;
  throw new ApiError(response.status, (await response.json().catch(() => ({}))).detail);
}

// A number that JavaScript would round keeps its digits.
export const parseExactly = (text) =>
  JSON.parse(text, (_, value, context) =>
    typeof value === "number" && context && context.source !== String(value) ? JSON.rawJSON(context.source) : value,
  );

// All that a view has under way ends when the view is left.
export function apiUntil(signal) {
  const workspace = here().w;
  const url = (path, parameters) => `..${path}${query({ ...parameters, workspace_id: workspace })}`;
  const response = (path, parameters) => call("GET", url(path, parameters), { signal });

  return {
    signal,
    response,
    get: async (path, parameters) => (await response(path, parameters)).json(),
    exactly: async (path, parameters) => parseExactly(await (await response(path, parameters)).text()),
    post: async (path, body) => (await call("POST", url(path), { signal, body: JSON.stringify(body) })).json(),

    // Returns a function that stops it. EventSource gives up on any refusal, so this does the reconnecting.
    follow(parameters, take, noteState = () => {}) {
      let source, timer;
      let since = parameters.since;
      const stop = () => (source.close(), clearTimeout(timer));
      const open = () => {
        source = new EventSource(url("/v1/lineage/events/stream", { ...parameters, since }));
        source.onopen = () => noteState(true);
        source.onmessage = (frame) => take(frame.data, (since = frame.lastEventId));
        source.onerror = () => {
          stop();
          noteState(false);
          timer = setTimeout(open, RECONNECT_MS);
        };
      };
      open();
      signal.addEventListener("abort", stop);
      return stop;
    },
  };
}
