// The list of sessions, and its search.

import { get, link } from "./api.js";
import { attempt, badge, button, empty, field, fill, h, heading, projectFilter } from "./dom.js";
import { cost, counted, dateTime, number, promptTokens, total } from "./format.js";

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
    fill(list, skip > 0 && [...list.children], page.sessions.map(row));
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
  await load(0);
  return [heading("Sessions", search, projects), list, foot];
}

/** @param {Api.ArchivedSession} session */
function row(session) {
  const spend = total(session.agents.map((agent) => agent.spend));
  const team = session.agents.length > 1 && ` · ${session.agents.length} agents`;
  const what = [
    h("strong", {}, session.damage && badge("damaged", "error"), session.title || session.id),
    (session.damage ?? session.excerpt) && h("span", "excerpt", session.damage ?? session.excerpt),
    h("small", {}, `${session.project.name} · ${dateTime(session.updated)}`, team),
  ];
  const figures = [cost(spend), h("small", {}, `${number(promptTokens(spend.usage) + spend.usage.output)} tokens`)];
  const href = link(["sessions", session.project.id, session.id]);
  return h("li", {}, h("a", { href }, h("div", "what", what), h("div", "figures", figures)));
}
