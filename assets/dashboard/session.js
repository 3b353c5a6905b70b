// One stored session: its transcript, calls, changes, timeline and team.

import { get, link } from "./api.js";
import { fileDiff } from "./diff.js";
import { card, cause, empty, fill, h, heading, select, tiles } from "./dom.js";
import { moment, spendFigures, time, total, words } from "./format.js";
import { teamView } from "./team.js";
import { timeline } from "./timeline.js";
import { Transcript } from "./transcript.js";

/** @type {Page} */
export async function sessionPage({ parts: [project, id], query }) {
  const place = ["sessions", project, id];
  /** @type {Session} */
  const session = await get(place);
  const agent = query.get("agent") ?? "lead";
  const { entries, failure } = await readLog([...place, "logs", agent]);

  /** @type {Record<string, () => Child | Promise<Child>>} */
  const views = {
    Transcript: () => transcriptOf(entries).node,
    Calls: () => calls(entries),
    Changes: () => changes(entries),
    Timeline: () => timeline(entries),
    ...(session.agents.length > 1 && { Team: () => teamView(session, []) }),
  };
  const [tabs, body] = [h("nav", { class: "tabs", "aria-label": "Views" }), h("div")];
  let shown = Object.keys(views).find((name) => name === query.get("view")) ?? "Transcript";

  /** @param {string} view */
  async function show(view) {
    shown = view;
    /** @param {string} name */
    const tab = (name) => {
      const href = link(place, { agent, view: name });
      /** The log is at hand, so the page is not loaded again. @param {Event} event */
      const click = (event) => {
        event.preventDefault();
        history.replaceState(null, "", href);
        show(name);
      };
      return h("a", { href, click, "aria-current": name === view && "page" }, name);
    };
    fill(tabs, Object.keys(views).map(tab));
    const content = await Promise.resolve(views[view]()).catch((error) => h("p", "note error", cause(error)));
    if (shown === view) fill(body, content);
  }

  const names = session.agents.map(({ name }) => [name, name]);
  const agents = select("Agent", names, agent, (name) => location.assign(link(place, { agent: name, view: shown })));
  const damage = session.damage ?? failure;
  await show(shown);
  return [
    heading(session.title || "A damaged session", names.length > 1 && agents),
    h("p", "about", [session.cwd, moment(session.created), session.id].filter(Boolean).join(" · ")),
    damage && h("p", "note error", damage),
    tiles(spendFigures(total(session.agents.map(({ spend }) => spend)))),
    tabs,
    body,
  ];
}

/** As much of it as can be read. @param {string[]} place */
async function readLog(place) {
  /** @type {Entry[]} */
  let entries = [];
  try {
    for (let more = true; more;) {
      const page = await get(place, { after: String(entries.at(-1)?.seq ?? 0) });
      [entries, more] = [entries.concat(page.entries), page.more];
    }
    return { entries };
  } catch (error) {
    return { entries, failure: cause(error) };
  }
}

/** @param {Entry[]} entries */
function transcriptOf(entries) {
  const transcript = new Transcript();
  entries.forEach((entry) => transcript.add(entry));
  return transcript;
}

/** @param {Entry[]} entries */
function calls(entries) {
  const nodes = [...transcriptOf(entries).calls.values()].map((call) => call.node);
  return nodes.length ? h("div", "transcript", nodes) : empty("This agent made no calls.");
}

/** @param {Entry[]} entries */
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
