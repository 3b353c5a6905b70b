// The running session's events, through any number of broken connections.

import { path, Refusal, request } from "./api.js";
import { cause } from "./dom.js";

/** The server sends something at least every 15 seconds. */
const SILENCE_MS = 40_000;
const MAX_PAUSE_MS = 5000;

/**
 * Each entry arrives once. What is not stored is sent afresh after each `hello`, up to `caught_up`.
 * @param {AbortSignal} signal
 * @param {{ hello(hello: Hello): void, events(events: SessionEvent[]): void, broken(why: string): void }} listener
 */
export async function follow(signal, listener) {
  let session = "";
  /** @type {Map<string, number>} */
  const last = new Map();
  for (let pause = 0; !signal.aborted; pause = Math.min(pause * 2 + 250, MAX_PAUSE_MS)) {
    await new Promise((resolve) => setTimeout(resolve, pause));
    try {
      const place = path(["live"], { session, after: JSON.stringify(Object.fromEntries(last)) });
      for await (const messages of batches(place, signal)) {
        if ("session" in messages[0]) {
          /** @type {Hello} */
          const hello = messages.shift();
          if (hello.session !== session) last.clear();
          [session, pause] = [hello.session, 0];
          listener.hello(hello);
        }
        for (const { agent, body } of messages) if (body.committed) last.set(agent, body.committed.seq);
        listener.events(messages);
      }
    } catch (error) {
      if (!signal.aborted) listener.broken(error instanceof Refusal ? cause(error) : "Not connected. Trying again…");
    }
  }
}

/** The lines of JSON that have arrived whole. @param {string} place @param {AbortSignal} signal */
async function* batches(place, signal) {
  const ended = new AbortController();
  const watch = () => setTimeout(() => ended.abort(), SILENCE_MS);
  let [watchdog, rest] = [watch(), ""];
  try {
    const response = await request(place, { signal: AbortSignal.any([signal, ended.signal]) });
    const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
    for (let chunk; (chunk = (await reader?.read())?.value) !== undefined;) {
      clearTimeout(watchdog);
      watchdog = watch();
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
