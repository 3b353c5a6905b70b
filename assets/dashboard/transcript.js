// One agent's conversation, built an entry at a time, for a stored session and a running one alike.

import { fileDiff } from "./diff.js";
import { badge, collapsible, fill, h, revealHidden } from "./dom.js";
import { duration, time, words } from "./format.js";
import { markdown } from "./markdown.js";

/** Of a running call's output, only the end is kept. */
const MAX_OUTPUT_CHARS = 20_000;
const TICKS = { completed: "✓", in_progress: "▸", pending: "○" };

export class Transcript {
  node = h("div", "transcript");
  /** @type {Map<string, Call>} */
  calls = new Map();

  /** @param {Api.Entry} entry @param {Pick<Api.AnnotatedEntry, "changes" | "markdown">} annotations */
  add(entry, { changes = [], markdown = [] }) {
    this.#append(this.#content(entry, markdown), entry.seq);
    for (const change of changes) this.apply(change, entry.seq);
  }

  /** @param {Api.ViewChange} change @param {number} [seq] The entry that it came with, if any. */
  apply(change, seq) {
    if (change.change === "notice") this.#append(note(change.text, change.tone), seq);
    if (change.change !== "rewound") return;
    for (const node of this.node.querySelectorAll("[data-seq]")) {
      if (Number(node.getAttribute("data-seq")) >= change.from) node.classList.add("rewound");
    }
  }

  /** @param {Child} content @param {number} [seq] */
  #append(content, seq) {
    if (content) this.node.append(h("div", { class: "entry", "data-seq": seq }, content));
  }

  /** @param {Api.Entry} entry @param {Api.MarkdownNode[][]} documents @returns {Child} */
  #content(entry, documents) {
    switch (entry.type) {
      case "input":
        return input(entry.input, entry.at);
      case "reply":
        return entry.blocks.map((block, index) => {
          if (block.type === "call") return this.#call(block).node;
          return block.text && (block.type === "thinking" ? aside("Thinking", block.text) : markdown(documents[index]));
        });
      case "call_started": {
        // A command that the user typed is in no reply.
        const known = this.calls.get(entry.call);
        const call = known ?? this.#call({ id: entry.call, name: entry.tool, input: {} });
        call.start(entry.title);
        return !known && call.node;
      }
      case "result":
        return void this.calls.get(entry.call)?.finish(entry);
      case "configured":
        return note([entry.model, entry.effort, `${entry.mode} mode`].filter(Boolean).join(" · "));
      case "hook":
        return aside(`${entry.event} hook, ${entry.outcome}`, `$ ${entry.command}\n${entry.output}`);
      case "compacted":
        return aside("Compacted to a summary", entry.summary);
    }
  }

  /** @param {Api.ToolCall} toolCall */
  #call(toolCall) {
    const call = new Call(toolCall);
    this.calls.set(toolCall.id, call);
    return call;
  }
}

class Call {
  node = h("div");
  #output = h("pre", { class: "output", hidden: true });
  #toolCall;
  #title;

  /** @param {Api.ToolCall} toolCall */
  constructor(toolCall) {
    this.#toolCall = toolCall;
    this.#title = Object.values(toolCall.input).find((value) => typeof value === "string") ?? "";
    this.#draw(badge("waiting"));
  }

  /** @param {string} title */
  start(title) {
    this.#title = title;
    this.#draw(badge("running", "in_progress"));
  }

  /** @param {string} text */
  print(text) {
    fill(this.#output, (this.#output.textContent + text).slice(-MAX_OUTPUT_CHARS)).hidden = false;
    this.#output.scrollTop = this.#output.scrollHeight;
  }

  clearOutput() {
    fill(this.#output).hidden = true;
  }

  /** @param {Api.CallResult} result */
  finish(result) {
    const { outcome, view } = result;
    const label = view.shape === "command" && view.exit_code ? `exit ${view.exit_code}` : outcome;
    const inPart = result.decision === "allowed_in_part" && badge(words(result.decision), "warning");
    this.#draw([h("small", {}, duration(result.duration_ms)), inPart, badge(label, outcome)], result);
  }

  /** @param {Child} state @param {Api.CallResult} [result] */
  #draw(state, result) {
    const { name, input } = this.#toolCall;
    const summary = [
      h("strong", {}, name),
      h("code", {}, revealHidden(this.#title.slice(0, 200).split("\n")[0])),
      state,
    ];
    const args = () => Object.keys(input).length > 0 && h("pre", "arguments", JSON.stringify(input, null, 2));
    const body = () => (result ? resultBody(result, args()) : args());
    const open =
      this.node.querySelector("details")?.open ||
      (result && (this.#toolCall.id.startsWith("user-") || ["diff", "checklist"].includes(result.view.shape)));
    fill(this.node, collapsible("call", summary, body, open), !result && this.#output);
  }
}

/** @param {Api.CallResult} result @param {Child} args @returns {Child} */
function resultBody({ view, text, images, blob }, args) {
  if (view.shape === "diff") return view.files.map(fileDiff);
  if (view.shape === "checklist") return checklist(view.todos);
  return [args, h("pre", "output", text), pictures(images), blob && h("small", {}, `All of the output is in ${blob}`)];
}

/** @param {Api.Todo[]} todos */
export const checklist = (todos) =>
  h(
    "ul",
    "checklist",
    todos.map(({ status, content }) => h("li", status, `${TICKS[status]} ${content}`)),
  );

/** @param {Api.Input} input @param {string} at */
function input({ source, text, images }, at) {
  if (source.from === "context") return aside(`Context: ${source.label}`, text);
  if (source.from === "job") return aside(`News of job ${source.id}`, text);
  const who = `${source.from === "mail" ? `From ${source.sender}` : "Prompt"} · ${time(at)}`;
  return h("div", `said ${source.from}`, h("small", {}, who), h("p", {}, text), pictures(images));
}

/** @param {string} title @param {string} text */
const aside = (title, text) => collapsible("aside", title, () => h("p", {}, text));

/** @param {string} text @param {Api.Tone} [tone] */
const note = (text, tone = "plain") => h("p", `note ${tone}`, text);

/** @param {Api.Image[]} [images] */
const pictures = (images = []) =>
  images.map(({ media_type, base64 }) => h("img", { src: `data:${media_type};base64,${base64}`, alt: "A picture" }));
