// The session that is open in the terminal: follow it, prompt it, interrupt it and answer it.

import { post } from "./api.js";
import { attempt, badge, button, empty, fill, h, select } from "./dom.js";
import { cost, percent } from "./format.js";
import { questionCard } from "./question.js";
import { follow } from "./stream.js";
import { prose, Transcript } from "./transcript.js";

/** Within this many pixels of the end, the page scrolls along. */
const NEAR_END = 80;

/** Outlives the page, so that a look at another one does not lose a half-written prompt. */
const draft = h("textarea", { rows: 2, placeholder: "Write a prompt", "aria-label": "Prompt" });

/** @type {Page} */
export async function livePage({ signal }) {
  const page = new LivePage(signal);
  follow(signal, page);
  return page.node;
}

class Agent {
  transcript = new Transcript();
  /** What has streamed of the next reply. */
  coming = { text: "", thinking: "" };
  /** @type {Map<number, string>} */
  queued = new Map();
  /** @type {Activity} */
  activity = "idle";
  /** @type {Status | undefined} */
  status;

  /** @param {Entry} entry */
  commit(entry) {
    this.transcript.add(entry);
    if (entry.type === "reply" || entry.type === "turn_ended") this.coming = { text: "", thinking: "" };
    if (entry.type === "queued" && entry.input.source.from === "user") this.queued.set(entry.seq, entry.input.text);
    if ("queued" in entry && entry.queued) this.queued.delete(entry.queued);
  }

  doing() {
    if (typeof this.activity === "string") return this.activity;
    const { drafting, retrying } = this.activity;
    return drafting ? `writing a call of ${drafting.tool}` : `retrying: ${retrying?.cause}`;
  }
}

class LivePage {
  /** @type {Hello} */
  #hello = { session: "", modes: [] };
  /** @type {Map<string, Agent>} */
  #agents = new Map();
  #watched = "lead";
  /** @type {Map<number, HTMLElement>} */
  #asks = new Map();
  /** While catching up, the questions from before the break that have not been seen to be open still. */
  #doubtful = new Set();
  /** Each connection repeats the session's first notices. */
  #told = new Set();
  #caughtUp = false;
  #trouble = "Connecting…";
  #frame = 0;
  /** @type {HTMLElement | undefined} */
  #newQuestion;
  /** @type {WeakMap<Element, string>} */
  #drawnFrom = new WeakMap();

  #log = h("div");
  #coming = h("div", "transcript");
  #questions = h("div", "stack");
  #queue = h("div", "stack");
  #state = h("div", { class: "state", role: "status" });
  #choices = h("div", "tools");
  #buttons = h("div", "tools");
  #scroller = h("div", "scroller", h("div", "stack", this.#log, this.#coming, this.#questions, this.#queue));
  node = h(
    "div",
    "live",
    this.#scroller,
    h("div", "composer", h("div", {}, this.#state, this.#choices), h("div", {}, draft, this.#buttons)),
  );

  /** @param {AbortSignal} signal */
  constructor(signal) {
    /** @param {KeyboardEvent} event */
    const onKey = (event) => {
      // A phone's keyboard has no other way to start a line.
      if (event.key !== "Enter" || event.shiftKey || event.isComposing || matchMedia("(hover: none)").matches) return;
      event.preventDefault();
      attempt(() => this.#submit("steer"));
    };
    draft.addEventListener("keydown", onKey, { signal });
    // A phone's keyboard takes room from the end of the conversation.
    let wasAtEnd = true;
    this.#scroller.addEventListener("scroll", () => (wasAtEnd = this.#isAtEnd()));
    new ResizeObserver(() => wasAtEnd && this.#scroller.scrollTo(0, this.#scroller.scrollHeight)).observe(
      this.#scroller,
    );
    this.#draw();
  }

  /** @param {Hello} hello */
  hello(hello) {
    if (hello.session !== this.#hello.session) {
      [this.#agents, this.#asks, this.#told, this.#watched] = [new Map(), new Map(), new Set(), "lead"];
      fill(this.#questions);
    }
    [this.#hello, this.#trouble, this.#caughtUp] = [hello, "", false];
    this.#doubtful = new Set(this.#asks.keys());
  }

  /** @param {string} why */
  broken(why) {
    this.#trouble = why;
    this.#draw();
  }

  /** @param {SessionEvent[]} events */
  events(events) {
    if (!this.#frame) {
      const follows = this.#isAtEnd();
      this.#frame = requestAnimationFrame(() => this.#draw(follows));
    }
    for (const { agent, body } of events) {
      if ("committed" in body) this.#agent(agent).commit(body.committed);
      else this.#apply(agent, body.live);
    }
    // A tab in the background draws no frames, and its title is all that shows.
    document.title = `${this.#asks.size ? "● Your answer is needed" : "Live"} · longrein`;
  }

  /** @param {string} name @param {Live} live */
  #apply(name, live) {
    const agent = this.#agent(name);
    if (live === "restarted") {
      agent.coming = { text: "", thinking: "" };
    } else if (live === "caught_up") {
      this.#doubtful.forEach((id) => this.#settle(id));
      this.#caughtUp = true;
    } else {
      agent.coming.text += live.text ?? "";
      agent.coming.thinking += live.thinking ?? "";
      agent.activity = live.activity ?? agent.activity;
      agent.status = live.status ?? agent.status;
      if (live.output) agent.transcript.calls.get(live.output.call)?.print(live.output.text);
      if (live.asked) this.#ask(name, live.asked);
      if (live.settled !== undefined) this.#settle(live.settled);
      if (live.notice && (this.#caughtUp || !this.#told.has(live.notice.text))) {
        this.#told.add(live.notice.text);
        agent.transcript.tell(live.notice);
      }
    }
  }

  /** @param {string} agent @param {Ask} ask */
  #ask(agent, ask) {
    this.#doubtful.delete(ask.id);
    if (this.#asks.has(ask.id)) return;
    const node = questionCard(agent, ask, (answer) => this.#order({ command: "answer", ask: ask.id, answer }));
    if (!this.#asks.size) this.#newQuestion = node;
    this.#asks.set(ask.id, this.#questions.appendChild(node));
  }

  /** @param {number} id */
  #settle(id) {
    this.#asks.get(id)?.remove();
    this.#asks.delete(id);
  }

  /** @param {string} name */
  #agent(name) {
    const agent = this.#agents.get(name) ?? new Agent();
    this.#agents.set(name, agent);
    return agent;
  }

  /** @param {object} order */
  #order(order) {
    return post(["live", this.#hello.session], { agent: this.#watched, ...order });
  }

  /** @param {string} when */
  async #submit(when) {
    const text = draft.value;
    if (!text.trim()) return draft.focus();
    draft.value = "";
    await this.#order({ command: "submit", text, when }).catch((error) => {
      draft.value = text + draft.value;
      throw error;
    });
    this.#draw(true);
  }

  #isAtEnd() {
    const { scrollHeight, scrollTop, clientHeight } = this.#scroller;
    return scrollHeight - scrollTop - clientHeight < NEAR_END;
  }

  #draw(toEnd = false) {
    this.#frame = 0;
    const agent = this.#agent(this.#watched);
    const { transcript, coming, queued, status } = agent;
    const [busy, started] = [agent.activity !== "idle", transcript.node.hasChildNodes()];
    this.#redraw(this.#log, [this.#hello.session, this.#watched, started], () =>
      started ? transcript.node : empty("Nothing has been said yet. What you write here also shows in the terminal."),
    );
    this.#redraw(this.#coming, coming, () =>
      coming.text ? prose({ type: "text", text: coming.text }) : coming.thinking && h("p", "note", coming.thinking),
    );
    this.#redraw(this.#queue, [...queued], () =>
      [...queued].map(([seq, text]) => {
        const withdraw = button("Withdraw", () => this.#order({ command: "withdraw", queued: seq }));
        return h("div", "said queued", h("small", {}, "Queued"), h("p", {}, text), withdraw);
      }),
    );

    const doing = this.#asks.size ? badge("waits for you", "warning") : badge(agent.doing(), busy ? "in_progress" : "");
    const figures = status && [
      cost(status.spend),
      `${percent(status.context_used, status.context_window)} of context`,
      status.model,
    ];
    fill(this.#state, this.#trouble ? badge(this.#trouble, "error") : doing, h("small", {}, figures?.join(" · ")));
    const [names, mode] = [[...this.#agents.keys()], this.#agent("lead").status?.mode ?? ""];
    this.#redraw(this.#choices, [names, this.#watched, mode], () => this.#selects(names, mode));
    this.#redraw(this.#buttons, busy, () => [
      busy && button("Interrupt", () => this.#order({ command: "interrupt" }), "danger"),
      busy && button("Queue", () => this.#submit("after_turn")),
      button(busy ? "Steer" : "Send", () => this.#submit("steer"), "primary"),
    ]);

    if (this.#newQuestion) this.#newQuestion.scrollIntoView({ block: "start" });
    else if (toEnd) this.#scroller.scrollTop = this.#scroller.scrollHeight;
    this.#newQuestion = undefined;
  }

  /** @param {string[]} names @param {string} mode */
  #selects(names, mode) {
    const options = (/** @type {string[]} */ values) => [...new Set(values)].map((value) => [value, value]);
    /** @param {string} name */
    const watch = (name) => {
      this.#watched = name;
      this.#draw(true);
    };
    return [
      mode &&
        select("Mode", options([...this.#hello.modes, mode]), mode, (to) => this.#order({ command: "mode", mode: to })),
      names.length > 1 && select("Agent", options(names), this.#watched, watch),
    ];
  }

  /**
   * Only if `source` has changed, since a control that is replaced loses the click or the focus that it had.
   * @param {Element} node @param {unknown} source @param {() => Child} build
   */
  #redraw(node, source, build) {
    const now = JSON.stringify(source);
    if (this.#drawnFrom.get(node) !== now) fill(node, build());
    this.#drawnFrom.set(node, now);
  }
}
