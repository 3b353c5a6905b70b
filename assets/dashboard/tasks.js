// A project's task graph, and the team that works on it.

import { get, link } from "./api.js";
import { badge, card, empty, errorMessage, fill, h, heading, select, svg } from "./dom.js";
import { sum, words } from "./format.js";
import { teamView } from "./team.js";

/** In pixels. charts.css gives a task the same size. */
const WIDTH = 200;
const HEIGHT = 76;
const COLUMN_GAP = 52;
const ROW_GAP = 16;
/** Of a larger board, open tasks and then the newest are drawn. */
const MAX_DRAWN = 300;
const REFRESH_MS = 3000;

/** @type {Page} */
export async function tasksPage({ about, query, signal }) {
  const project = query.get("project") ?? about.projects.find((each) => each.current)?.id ?? "";
  const drawing = h("div", "scrolls");
  const details = h("div");
  const team = h("div");
  const problems = h("div");
  const teamChoice = h("div");
  const drawn = { tasks: "", team: "" };

  async function refresh() {
    /** @type {Api.TaskBoard} */
    const { tasks, damaged, teams } = await get(["tasks", project]);
    const session = teams.find((each) => each.id === query.get("team")) ?? teams.at(0);
    const now = { tasks: JSON.stringify(tasks), team: JSON.stringify([tasks, session]) };
    fill(
      problems,
      damaged.map((text) => h("p", "note error", text)),
    );
    if (now.tasks !== drawn.tasks) {
      const none =
        "This project has no tasks. An agent adds them as it plans, and so does `longrein task add SUBJECT`.";
      fill(
        drawing,
        tasks.length
          ? graph(tasks, (task) => fill(details, taskDetails(task)).scrollIntoView({ block: "nearest" }))
          : empty(none),
      );
      fill(details);
    }
    if (session && now.team !== drawn.team) {
      const choose = (/** @type {string} */ id) => location.assign(link(["tasks"], { project, team: id }));
      const choice = select(
        "Session",
        teams.map(({ id, title }) => [id, title || id]),
        session.id,
        choose,
      );
      fill(teamChoice, heading("Team", choice));
      fill(team, await teamView(session, tasks).catch((error) => h("p", "note error", errorMessage(error))));
    }
    Object.assign(drawn, now);
  }

  await refresh();
  const showError = (/** @type {unknown} */ error) => fill(problems, h("p", "note error", errorMessage(error)));
  const timer = setInterval(
    () => (signal.aborted ? clearInterval(timer) : document.hidden || refresh().catch(showError)),
    REFRESH_MS,
  );
  const choose = (/** @type {string} */ id) => location.assign(link(["tasks"], { project: id }));
  const projects = select(
    "Project",
    about.projects.map(({ id, name }) => [id, name]),
    project,
    choose,
  );
  return h("div", "stack", heading("Tasks", projects), problems, card("Graph", drawing, details), teamChoice, team);
}

/** @param {Api.Task} task */
const displayStatus = ({ status, blockedBy }) => (status === "pending" && blockedBy.length ? "blocked" : status);

/** @param {Api.Task[]} all @param {(task: Api.Task) => unknown} open */
function graph(all, open) {
  const rank = (/** @type {Api.Task} */ task) => Number(task.status !== "completed");
  const tasks = all.length > MAX_DRAWN ? all.toSorted((a, b) => rank(a) - rank(b)).slice(-MAX_DRAWN) : all;
  const positions = arrange(tasks);
  const nodes = [...positions].map(([task, { x, y }]) => {
    const state = displayStatus(task);
    const facts = h("small", {}, `#${task.id}`, task.owner && ` · ${task.owner}`, badge(words(state), state));
    return h(
      "button",
      { class: `task ${state}`, "--x": x, "--y": y, click: () => open(task) },
      facts,
      h("span", {}, task.subject),
    );
  });
  const edges = [...positions].flatMap(([task, to]) =>
    [...positions]
      .filter(([other]) => task.dependsOn.includes(other.id))
      .map(([other, from]) => {
        const x1 = from.x + WIDTH;
        const y1 = from.y + HEIGHT / 2;
        const x2 = to.x - 2;
        const y2 = to.y + HEIGHT / 2;
        const curve = `M${x1} ${y1}H${x2 - COLUMN_GAP + 2}C${x2 - 26} ${y1} ${x2 - 40} ${y2} ${x2 - 8} ${y2}H${x2}`;
        return svg("path", { class: other.status, d: `${curve}m-6 -4l6 4l-6 4` });
      }),
  );
  const width = Math.max(...[...positions.values()].map(({ x }) => x)) + WIDTH;
  const height = Math.max(...[...positions.values()].map(({ y }) => y)) + HEIGHT;
  const omitted = all.length > tasks.length && h("small", {}, `${tasks.length} of ${all.length} tasks are drawn.`);
  return [h("div", "graph", svg("svg", { width, height, "aria-hidden": "true" }, edges), nodes), omitted];
}

/** A task is drawn one column after the last that it depends on, and as level with those as there is room. @param {Api.Task[]} tasks */
function arrange(tasks) {
  /** @type {Map<Api.Task, { x: number, y: number }>} */
  const positions = new Map();
  const byId = new Map(tasks.map((task) => [task.id, task]));
  const before = (/** @type {Api.Task} */ task) => task.dependsOn.flatMap((id) => byId.get(id) ?? []);
  /** @param {Api.Task} task */
  const level = (task) => sum(before(task).map((other) => positions.get(other)?.y ?? 0)) / (before(task).length || 1);
  for (let [x, left] = [0, tasks]; left.length; x += WIDTH + COLUMN_GAP) {
    const ready = left.filter((task) => before(task).every((other) => positions.has(other)));
    // Files that were edited by hand can hold a cycle.
    const column = (ready.length ? ready : left).map((task) => ({ task, wanted: level(task) }));
    let free = 0;
    for (const { task, wanted } of column.sort((a, b) => a.wanted - b.wanted)) {
      const y = Math.max(wanted, free);
      positions.set(task, { x, y });
      free = y + HEIGHT + ROW_GAP;
    }
    left = left.filter((task) => !positions.has(task));
  }
  return positions;
}

/** @param {Api.Task} task */
function taskDetails({ id, subject, description, dependsOn, worktree }) {
  const facts = [dependsOn.length > 0 && `Depends on #${dependsOn.join(", #")}`, worktree && `Worktree: ${worktree}`];
  const text = h("p", {}, description || "It has no description.");
  return h(
    "div",
    "said",
    h("strong", {}, `#${id} ${subject}`),
    text,
    facts.map((fact) => fact && h("small", {}, fact)),
  );
}
