// The list of sessions, and its search.

import { get, link, start } from "./api.js";
import { attempt, badge, button, empty, field, fill, h, heading, projectFilter } from "./dom.js";
import { cost, counted, dateTime, number, promptTokens, total } from "./format.js";
import { changes, refresh, running, runningRow } from "./running.js";

/** @type {Page} */
export async function sessionsPage({ about, query, signal }) {
  const filter = { search: query.get("search") ?? "", project: query.get("project") ?? "" };
  const list = h("ol", "list");
  const foot = h("div", "foot");
  let latest = 0;

  /** @param {number} skip */
  async function load(skip) {
    const requestId = ++latest;
    /** @type {Api.SessionPage} */
    const page = await get(["sessions"], { ...filter, skip: String(skip) });
    if (requestId !== latest || signal.aborted) return;
    fill(
      list,
      skip > 0 && [...list.children],
      page.sessions.map((session) => row(session, about.projects)),
    );
    const shown = list.children.length;
    const none = filter.search ? "No session has all of these words." : "There are no sessions yet.";
    const more = shown < page.total && button("Show more", () => load(shown));
    fill(foot, shown ? [`${shown} of ${counted(page.total, "session")}`, more] : empty(none));
  }

  /** @param {Partial<typeof filter>} change */
  function setFilter(change) {
    history.replaceState(null, "", link(["sessions"], Object.assign(filter, change)));
    return attempt(() => load(0));
  }

  const search = field("Search", {
    type: "search",
    value: filter.search,
    input: () => setFilter({ search: search.value }),
  });
  const projects = projectFilter(about.projects, filter.project, (project) => setFilter({ project }));
  const live = h("ul", { class: "list running", "aria-label": "Live sessions" });
  const drawLive = () => fill(live, running().map(runningRow));
  changes.addEventListener("change", drawLive, { signal });
  const begin = button(
    "New session",
    () => start(filter.project || (about.projects.find((it) => it.current)?.id ?? ""), "New"),
    "primary",
  );
  const openFolder = window.ipc && button("Open a folder…", () => window.ipc?.postMessage("open"));
  await Promise.all([load(0), refresh()]);
  return [heading("Sessions", search, projects, begin, openFolder), drawLive(), list, foot];
}

/** @param {Api.ArchivedSession} session @param {Api.ProjectFolder[]} projects Their names tell two of one name apart. */
function row(session, projects) {
  const project = projects.find(({ id }) => id === session.project.id) ?? session.project;
  const spend = total(session.agents.map((agent) => agent.spend));
  const team = session.agents.length > 1 && ` · ${session.agents.length} agents`;
  const what = [
    h(
      "strong",
      {},
      session.damage && badge("damaged", "error"),
      session.is_fork && badge("fork"),
      session.title || session.id,
    ),
    (session.damage ?? session.excerpt) && h("span", "excerpt", session.damage ?? session.excerpt),
    h("small", {}, `${project.name} · ${dateTime(session.updated)}`, team),
  ];
  const figures = [cost(spend), h("small", {}, `${number(promptTokens(spend.usage) + spend.usage.output)} tokens`)];
  const href = link(["sessions", session.project.id, session.id]);
  return h("li", {}, h("a", { href }, h("div", "what", what), h("div", "figures", figures)));
}
