// One agent's conversation, built an entry at a time, for a stored session and a running one alike.

import { fileDiff } from "./diff.js";
import { badge, exact, fill, fold, h } from "./dom.js";
import { duration, time, words } from "./format.js";
import { markdown } from "./markdown.js";

/** Of a running call's output, only the end is kept. */
const MAX_OUTPUT_CHARS = 20_000;
/** @type {Record<string, string>} */
const ENDINGS = {
  interrupted: "Interrupted.",
  max_turns: "Stopped at the limit of requests for one prompt.",
  max_budget: "Stopped at the budget.",
};
const TICKS = { completed: "✓", in_progress: "▸", pending: "○" };

export class Transcript {
  node = h("div", "transcript");
  /** @type {Map<string, Call>} */
  calls = new Map();

  /** @param {Entry} entry */
  add(entry) {
    const content = this.#content(entry);
    if (content) this.node.append(h("div", { class: "entry", "data-seq": entry.seq }, content));
  }

  /** @param {Notice} notice */
  tell({ tone, text }) {
    this.node.append(note(text, tone));
  }

  /** @param {Entry} entry @returns {Child} */
  #content(entry) {
    switch (entry.type) {
      case "input":
        return input(entry.input, entry.at);
      case "reply":
        return entry.blocks.map((block) => (block.type === "call" ? this.#call(block).node : prose(block)));
      case "call_started": {
        // A command that the user typed is in no reply.
        const known = this.calls.get(entry.call);
        const call = known ?? this.#call({ type: "call", id: entry.call, name: entry.tool, input: {} });
        call.start(entry.title);
        return !known && call.node;
      }
      case "result":
        return void this.calls.get(entry.call)?.finish(entry);
      case "rewound":
        for (const node of this.node.querySelectorAll("[data-seq]")) {
          if (Number(node.getAttribute("data-seq")) >= entry.turn) node.classList.add("rewound");
        }
        return note("Rewound: the conversation goes on without the faded part.");
      case "configured":
        return note([entry.model, entry.effort, `${entry.mode} mode`].filter(Boolean).join(" · "));
      case "turn_ended": {
        const { reason, message } = entry.end;
        return message ? note(message, "error") : reason in ENDINGS && note(ENDINGS[reason], "warning");
      }
      case "retried":
        return note(`${entry.fallback ? `Moved on to ${entry.fallback}` : "Tried again"}: ${entry.cause}`, "warning");
      case "hook":
        return aside(`${entry.event} hook, ${entry.outcome}`, `$ ${entry.command}\n${entry.output}`);
      case "compacted":
        return aside("Compacted to a summary", entry.summary);
      case "pinned":
        return note(`Pinned: ${entry.text}`);
      case "notice":
        return note(entry.text, entry.tone);
    }
  }

  /** @param {ToolCall} made */
  #call(made) {
    const call = new Call(made);
    this.calls.set(made.id, call);
    return call;
  }
}

class Call {
  node = h("div");
  #output = h("pre", { class: "output", hidden: true });
  #made;
  #title;

  /** @param {ToolCall} made */
  constructor(made) {
    this.#made = made;
    this.#title = Object.values(made.input).find((value) => typeof value === "string") ?? "";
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

  /** @param {CallResult} result */
  finish(result) {
    const { outcome, view } = result;
    const word = view.shape === "command" && view.exit_code ? `exit ${view.exit_code}` : outcome;
    const inPart = result.decision === "allowed_in_part" && badge(words(result.decision), "warning");
    this.#draw([h("small", {}, duration(result.duration_ms)), inPart, badge(word, outcome)], result);
  }

  /** @param {Child} state @param {CallResult} [result] */
  #draw(state, result) {
    const { name, input } = this.#made;
    const summary = [h("strong", {}, name), h("code", {}, exact(this.#title.slice(0, 200).split("\n")[0])), state];
    const given = () => Object.keys(input).length > 0 && h("pre", "given", JSON.stringify(input, null, 2));
    const body = () => (result ? outcomeOf(result, given()) : given());
    const open = this.node.querySelector("details")?.open || ["diff", "checklist"].includes(result?.view.shape ?? "");
    fill(this.node, fold("call", summary, body, open), !result && this.#output);
  }
}

/** @param {CallResult} result @param {Child} given @returns {Child} */
function outcomeOf({ view, text, images, blob }, given) {
  if (view.shape === "diff") return view.files.map(fileDiff);
  if (view.shape === "checklist") {
    return h(
      "ul",
      "checklist",
      view.todos.map(({ status, content }) => h("li", status, `${TICKS[status]} ${content}`)),
    );
  }
  return [given, h("pre", "output", text), pictures(images), blob && h("small", {}, `All of the output is in ${blob}`)];
}

/** @param {Input} said @param {string} at */
function input({ source, text, images }, at) {
  if (source.from === "context") return aside(`Context: ${source.label}`, text);
  if (source.from === "job") return aside(`News of job ${source.id}`, text);
  const who = `${source.sender ? `From ${source.sender}` : "Prompt"} · ${time(at)}`;
  return h("div", `said ${source.from}`, h("small", {}, who), h("p", {}, text), pictures(images));
}

/** @param {{ type: string, text: string }} block */
export const prose = ({ type, text }) => text && (type === "thinking" ? aside("Thinking", text) : markdown(text));

/** @param {string} title @param {string} text */
const aside = (title, text) => fold("aside", title, () => h("p", {}, text));

/** @param {string} text @param {Tone} [tone] */
const note = (text, tone = "plain") => h("p", `note ${tone}`, text);

/** @param {Picture[]} [images] */
const pictures = (images = []) =>
  images.map(({ media_type, base64 }) => h("img", { src: `data:${media_type};base64,${base64}`, alt: "A picture" }));
