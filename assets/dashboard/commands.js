// The slash commands, as src/tui/app/slash.rs has them for the terminal.

import { link, start } from "./api.js";
import { restore, rewind, showChanges } from "./changes.js";
import { button, dialog, field, fill, h, table, toast } from "./dom.js";
import { showReport } from "./report.js";
import { running } from "./running.js";

/**
 * @typedef {object} Context
 * @property {string} session
 * @property {Ask} ask
 * @property {import("./agent.js").Agent} lead
 * @property {(text: string) => Promise<unknown>} prompt
 * @property {(text: string) => void} draft
 * @property {(agent: string) => void} watch
 * @property {Api.DeviceAccess} access
 * @typedef {(context: Context, words: string) => unknown} Run
 */

/** @type {Api.Effort[]} */
const EFFORTS = ["none", "low", "medium", "high", "xhigh", "max"];
const MAX_MODELS_SHOWN = 60;
/** @type {Record<string, string>} */
const ALIASES = { "/quit": "/exit", "/new": "/clear", "/models": "/model" };
const OF_THE_TERMINAL = ["/copy", "/dashboard", "/export", "/remote", "/terminal", "/theme", "/vim"];

/** Says what the session answers, if anything. @param {(words: string) => Api.Request} request @returns {Run} */
const send =
  (request) =>
  async ({ ask }, words) => {
    const answer = await ask(request(words));
    if (typeof answer === "string") toast(answer);
  };

/** @param {Api.ReportKind} kind @returns {Run} */
const report = (kind) => (context) => showReport(context, kind);

/** Each command's arguments, in brackets if they may be left out, its help, and what it does. @type {Record<string, [string, string, Run]>} */
const COMMANDS = {
  "/help": ["", "These commands", help],
  "/model": ["[NAME]", "Switch the model", model],
  "/effort": ["LEVEL", "Set how hard the model reasons", send((level) => ({ set_effort: effortOf(level) }))],
  "/plan": [
    "[PROMPT]",
    "Plan first, changing nothing",
    async ({ ask, prompt }, words) => (await ask({ set_mode: "plan" }), words && prompt(words)),
  ],
  "/goal": [
    "[COMMAND|off]",
    "Go on until a command passes",
    send((words) => (words ? { set_goal: ["off", "clear"].includes(words) ? null : words } : "goal")),
  ],
  "/diff": ["[session|HEAD|BRANCH]", "What the last turn changed", ({ ask }, base) => showChanges(ask, base || "turn")],
  "/review": ["[HEAD|BRANCH]", "All changes of this session", ({ ask }, base) => showChanges(ask, base || "session")],
  "/undo": ["[git]", "Take back the last turn's changes", undo],
  "/redo": ["", "Take back the last undo", ({ ask }) => restore(ask, "Redo", "Redo")],
  "/rewind": ["", "Go back to an earlier prompt", rewind],
  "/clear": ["", "Start a new session, and leave this one running", (context) => start(projectOf(context), "New")],
  "/resume": [
    "[ID]",
    "Go on with an earlier session",
    (context, id) => (id ? start(projectOf(context), { Resume: id }) : sessions(context)),
  ],
  "/fork": [
    "[ID]",
    "Go on in a copy of this session",
    (context, id) => start(projectOf(context), { Fork: id || context.session }),
  ],
  "/sessions": ["", "All sessions", sessions],
  "/rename": ["TITLE", "Name this session", send((title) => ({ rename: title }))],
  "/add-dir": ["FOLDER", "Add a folder to the workspace", send((folder) => ({ add_folder: folder }))],
  "/btw": [
    "QUESTION",
    "Ask a side question",
    async ({ ask }, question) => dialog(question, h("div", "said", h("p", {}, await ask({ side_question: question })))),
  ],
  "/compact": ["[FOCUS]", "Summarise the conversation", send((focus) => ({ compact: { focus: focus || null } }))],
  "/pin": ["NOTE", "Keep a note through every compaction", send((text) => ({ pin: { text } }))],
  "/status": ["", "The session, its folder, model and mode", report("Status")],
  "/config": ["[KEY VALUE]", "Show the settings, or save one", config],
  "/context": ["", "What fills the context window", report("Context")],
  "/cost": ["", "Tokens, time and cost", report("Cost")],
  "/permissions": ["", "The rules in force", report("Permissions")],
  "/sandbox": ["", "What commands may reach and write", report("Sandbox")],
  "/hooks": ["", "The hooks that are set up", report("Hooks")],
  "/memory": ["", "What is remembered", report("Memory")],
  "/skills": ["", "The skills that were found", report("Skills")],
  "/mcp": ["", "MCP servers and their tools", report("Mcp")],
  "/jobs": ["", "Commands in the background", report("Jobs")],
  "/agents": ["", "Sub-agents and teammates", report("Agents")],
  "/tasks": ["", "The project's task board", report("Tasks")],
  "/doctor": ["", "Check the set-up", report("Doctor")],
  "/merge": ["", "Bring the worktree's work back", send(() => ({ merge: { worktree: null } }))],
  "/watch": ["AGENT", "Turn to another agent", ({ watch }, agent) => watch(agent)],
  "/init": ["", "Have the agent write AGENTS.md", ({ prompt }) => prompt("/init")],
  "/detach": [
    "",
    "Let the session go on without a terminal",
    async ({ ask }) => (await ask("keep"), toast("It goes on without a terminal.")),
  ],
  "/exit": ["", "End the session", send(() => "end")],
};

/** Runs a line that is a command, and returns false for one that is a prompt. @param {Context} context @param {string} line */
export async function runCommand(context, line) {
  if (line.startsWith("!") && line.slice(1).trim())
    return (await context.ask({ shell: { command: line.slice(1).trim() } }), true);
  const [, written, words] = line.match(/^(\/[\p{L}\p{N}_:-]+)(?:\s+([^]*))?$/u) ?? [];
  if (!written) return false;
  const name = ALIASES[written] ?? written;
  if (OF_THE_TERMINAL.includes(name)) throw new Error(`${name} works only in the terminal.`);
  if (!Object.hasOwn(COMMANDS, name)) {
    if ((await suggestions(context.ask)).some(([known]) => known === name)) return false;
    throw new Error(`There is no command ${name}. /help lists them.`);
  }
  const [wanted, , run] = COMMANDS[name];
  if (!words?.trim() && /^\w/.test(wanted)) throw new Error(`Write ${name} ${wanted}.`);
  await run(context, words?.trim() ?? "");
  return true;
}

/** Each command with its help, those of skills and servers too. @param {Ask} ask */
export async function suggestions(ask) {
  /** @type {Api.CustomCommand[]} */
  const custom = await ask("commands");
  const builtIn = Object.entries(COMMANDS).map(([name, [, note]]) => [name, note]);
  return [...builtIn, ...custom.map(({ name, description }) => [`/${name}`, description])];
}

/** @param {Context} context */
async function help({ ask }) {
  const rows = (await suggestions(ask)).map(([name, note]) => [
    h("code", {}, `${name} ${COMMANDS[name]?.[0] ?? ""}`),
    note,
  ]);
  dialog("Commands", table(["Command", "Does"], rows));
}

/** @type {Run} */
async function model({ ask }, words) {
  const [name, level] = words.split(/\s+/);
  if (name) return (await ask({ set_model: name }), level && ask({ set_effort: effortOf(level) }));
  /** @type {Api.ModelChoice[]} */
  const models = await ask("models");
  const list = h("ul", "list");
  /** @param {Api.ModelChoice} choice */
  const row = ({ name: chosen, note }) => {
    const choose = button(chosen, async () => (await ask({ set_model: chosen }), shown.close()));
    return h("li", "row", choose, h("small", {}, note));
  };
  const draw = () =>
    fill(
      list,
      models
        .filter((it) => it.ready && it.name.includes(filter.value.trim()))
        .slice(0, MAX_MODELS_SHOWN)
        .map(row),
    );
  const filter = field("Filter", { type: "search", input: draw });
  const shown = dialog("Model", filter, draw());
}

/** @param {string} level */
function effortOf(level) {
  const effort = EFFORTS.find((known) => known === level);
  if (!effort && level !== "auto") throw new Error(`The effort is one of auto, ${EFFORTS.join(", ")}.`);
  return effort ?? null;
}

/** @type {Run} */
function undo({ ask }, extent) {
  if (extent && extent !== "git") throw new Error("Write /undo, or /undo git to take back commits and branches too.");
  return restore(ask, "Undo", extent ? "UndoWithGit" : "Undo");
}

/** @type {Run} */
function config(context, words) {
  if (!words) return showReport(context, "Config");
  const [, key, value] = words.match(/^([^\s=]+)[\s=]+([^]+)$/) ?? [];
  if (!key) throw new Error("Write a key and its value, as in: /config effort high");
  return send(() => ({ save_setting: { key, value } }))(context, "");
}

/** @param {Context} context */
function sessions(context) {
  location.assign(link(["sessions"], { project: projectOf(context) }));
}

/** @param {Context} context */
function projectOf({ session, access }) {
  if (access !== "full") throw new Error("This device has only this session. /remote full gives it the others.");
  const project = running().find(({ id }) => id === session)?.project;
  if (!project) throw new Error("This session is not listed as live. Try again in a moment.");
  return project;
}
