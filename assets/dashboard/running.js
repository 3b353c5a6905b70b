// The live sessions of all projects, and the sign on every page that one waits.

import { get, link } from "./api.js";
import { badge, fill, h } from "./dom.js";
import { cost } from "./format.js";

const REFRESH_MS = 2000;
const STATES = {
  waiting: ["waiting for you", "warning"],
  working: ["working", "in_progress"],
  idle: ["done", "done"],
  closed: ["closed", ""],
};

export const banner = h("div", "banner");
/** Fires `change` when the list has. */
export const changes = new EventTarget();
/** @type {Api.LiveSession[]} */
let sessions = [];
/** The page's name, and the session that it shows with whether that waits, which it knows sooner. */
let page = { name: "", session: "", waits: false };

export const running = () => sessions;

/** @param {string} name */
export function setPage(name, session = "", waits = false) {
  if (page.name === name && page.session === session && page.waits === waits) return;
  page = { name, session, waits };
  draw();
}

export async function refresh() {
  /** @type {Api.LiveSession[]} */
  const now = await get(["running"]).catch(() => sessions);
  if (JSON.stringify(now) === JSON.stringify(sessions)) return;
  for (const { id, state, title } of now) {
    const isNew = state === "waiting" && sessions.find((known) => known.id === id)?.state !== state;
    if (isNew && !document.hasFocus()) window.ipc?.postMessage(`notify ${title}`);
  }
  sessions = now;
  draw();
  changes.dispatchEvent(new Event("change"));
}

export async function keepRefreshing() {
  await refresh();
  setTimeout(keepRefreshing, REFRESH_MS);
}

function draw() {
  const others = sessions.filter(({ id, state }) => state === "waiting" && id !== page.session);
  document.title = `${others.length || page.waits ? "● Your answer is needed" : page.name} · longrein`;
  const first = others.at(0);
  const more = others.length > 1 && ` (and ${others.length - 1} more)`;
  fill(banner, first && h("a", { href: link(["live", first.id]) }, "Waiting for you: ", first.title, more));
}

/** @param {Api.LiveSession} session */
export function runningRow({ id, title, cwd, state, spend, takes_clients }) {
  const [words, tone] = STATES[state];
  const what = [
    h("strong", {}, badge(words, tone), title || "(no prompt)"),
    h("small", {}, cwd, !takes_clients && " · run by a script or an editor"),
  ];
  return h(
    "li",
    {},
    h("a", { href: takes_clients && link(["live", id]) }, h("div", "what", what), h("div", "figures", cost(spend))),
  );
}
