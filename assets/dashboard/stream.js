// The running session's events, through any number of broken connections.

import { HttpError, path, request } from "./api.js";
import { errorMessage } from "./dom.js";

/** The server sends something at least every 15 seconds. */
const READ_TIMEOUT_MS = 40_000;
const MAX_RETRY_DELAY_MS = 5000;

/**
 * Each entry arrives once. What is not stored is sent afresh after each `hello`, up to `caught_up`.
 * @param {string | null} id The session, if not the page's own. @param {AbortSignal} signal
 * @param {{ hello(hello: Api.Hello): void, events(events: Api.AnnotatedEvent[]): void, disconnected(message: string): void }} listener
 */
export async function follow(id, signal, listener) {
  let session = "";
  /** @type {Map<string, number>} */
  const last = new Map();
  for (let delay = 0; !signal.aborted; delay = Math.min(delay * 2 + 250, MAX_RETRY_DELAY_MS)) {
    await new Promise((resolve) => setTimeout(resolve, delay));
    try {
      const url = path(["live"], { id, session, after: JSON.stringify(Object.fromEntries(last)) });
      for await (const messages of batches(url, signal)) {
        if ("session" in messages[0]) {
          /** @type {Api.Hello} */
          const hello = messages.shift();
          if (hello.session !== session) last.clear();
          session = hello.session;
          delay = 0;
          listener.hello(hello);
        }
        /** @type {Api.AnnotatedEvent[]} */
        const events = messages;
        for (const { agent, body } of events) if ("committed" in body) last.set(agent, body.committed.seq);
        listener.events(events);
      }
    } catch (error) {
      if (!signal.aborted)
        listener.disconnected(error instanceof HttpError ? errorMessage(error) : "Not connected. Trying again…");
    }
  }
}

/** The lines of JSON that have arrived whole. @param {string} url @param {AbortSignal} signal */
async function* batches(url, signal) {
  const ended = new AbortController();
  const startWatchdog = () => setTimeout(() => ended.abort(), READ_TIMEOUT_MS);
  let watchdog = startWatchdog();
  let rest = "";
  try {
    const response = await request(url, { signal: AbortSignal.any([signal, ended.signal]) });
    const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
    for (let chunk; (chunk = (await reader?.read())?.value) !== undefined;) {
      clearTimeout(watchdog);
      watchdog = startWatchdog();
      const lines = chunk.split("\n");
      lines[0] = rest + lines[0];
      rest = lines.pop() ?? "";
      const messages = lines.filter(Boolean).map((line) => JSON.parse(line));
      if (messages.length) yield messages;
    }
  } finally {
    clearTimeout(watchdog);
    ended.abort();
  }
}
