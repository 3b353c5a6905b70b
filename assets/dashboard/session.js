// One stored session: its transcript, calls, changes, timeline and team.

import { get, link, start } from "./api.js";
import { fileDiff } from "./diff.js";
import { button, card, empty, errorMessage, fill, h, heading, select, tiles } from "./dom.js";
import { dateTime, spendFigures, time, total, words } from "./format.js";
import { running } from "./running.js";
import { teamView } from "./team.js";
import { timeline } from "./timeline.js";
import { Transcript } from "./transcript.js";

/** @type {Page} */
export async function sessionPage({ parts: [project, id], query }) {
  const route = ["sessions", project, id];
  /** @type {Api.ArchivedSession} */
  const session = await get(route);
  const agent = query.get("agent") ?? "lead";
  const { entries, failure } = await readLog([...route, "logs", agent]);

  /** @type {Record<string, () => Child | Promise<Child>>} */
  const views = {
    Transcript: () => transcriptOf(entries).node,
    Calls: () => calls(entries),
    Changes: () => changes(entries),
    Timeline: () => timeline(entries),
    ...(session.agents.length > 1 && { Team: () => teamView(session, []) }),
  };
  const tabs = h("nav", { class: "tabs", "aria-label": "Views" });
  const body = h("div");
  let shown = Object.keys(views).find((name) => name === query.get("view")) ?? "Transcript";

  /** @param {string} view */
  async function show(view) {
    shown = view;
    /** @param {string} name */
    const tab = (name) => {
      const href = link(route, { agent, view: name });
      /** The log is already loaded, so the page is not loaded again. @param {Event} event */
      const click = (event) => {
        event.preventDefault();
        history.replaceState(null, "", href);
        show(name);
      };
      return h("a", { href, click, "aria-current": name === view && "page" }, name);
    };
    fill(tabs, Object.keys(views).map(tab));
    const content = await Promise.resolve(views[view]()).catch((error) => h("p", "note error", errorMessage(error)));
    if (shown === view) fill(body, content);
  }

  /** @type {[string, string][]} */
  const names = session.agents.map(({ name }) => [name, name]);
  const agents = select("Agent", names, agent, (name) => location.assign(link(route, { agent: name, view: shown })));
  const damage = session.damage ?? failure;
  const goOn = () =>
    running().some((it) => it.id === id) ? location.assign(link(["live", id])) : start(project, { Resume: id });
  await show(shown);
  return [
    heading(
      session.title || "A damaged session",
      names.length > 1 && agents,
      button("Fork", () => start(project, { Fork: id })),
      button("Go on", goOn, "primary"),
    ),
    h(
      "p",
      "about",
      [session.is_fork && "A fork", session.cwd, dateTime(session.created), session.id].filter(Boolean).join(" · "),
    ),
    damage && h("p", "note error", damage),
    tiles(spendFigures(total(session.agents.map(({ spend }) => spend)))),
    tabs,
    body,
  ];
}

/** As much of it as can be read. @param {string[]} route */
async function readLog(route) {
  /** @type {Api.AnnotatedEntry[]} */
  let entries = [];
  try {
    for (let more = true; more;) {
      /** @type {Api.AnnotatedLogPage} */
      const page = await get(route, { after: String(entries.at(-1)?.seq ?? 0) });
      entries = entries.concat(page.entries);
      more = page.more;
    }
    return { entries };
  } catch (error) {
    return { entries, failure: errorMessage(error) };
  }
}

/** @param {Api.AnnotatedEntry[]} entries */
function transcriptOf(entries) {
  const transcript = new Transcript();
  entries.forEach((entry) => transcript.add(entry, entry));
  return transcript;
}

/** @param {Api.AnnotatedEntry[]} entries */
function calls(entries) {
  const nodes = [...transcriptOf(entries).calls.values()].map((call) => call.node);
  return nodes.length ? h("div", "transcript", nodes) : empty("This agent made no calls.");
}

/** @param {Api.AnnotatedEntry[]} entries */
function changes(entries) {
  const results = entries.filter((entry) => entry.type === "result");
  const diffed = new Set(results.filter((result) => result.view.shape === "diff").map((result) => result.call));
  const parts = entries.flatMap((entry) => {
    if (entry.type === "result" && entry.view.shape === "diff") {
      return [h("section", {}, h("small", {}, `${entry.tool} at ${time(entry.at)}`), entry.view.files.map(fileDiff))];
    }
    if (entry.type !== "changed" || diffed.has(entry.call)) return [];
    const files = entry.files.map(({ path, kind }) => h("li", {}, h("code", {}, path), ` ${words(kind)}`));
    return [card(`Changed by a command at ${time(entry.at)}`, h("ul", {}, files))];
  });
  return parts.length ? h("div", "stack", parts) : empty("This agent changed no files.");
}
