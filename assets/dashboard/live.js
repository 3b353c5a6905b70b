// The session that is open in the terminal: follow it, prompt it, interrupt it and answer it.

import { post } from "./api.js";
import { attempt, badge, button, empty, fill, h, select } from "./dom.js";
import { cost, percent } from "./format.js";
import { MarkdownStream } from "./markdown.js";
import { questionCard } from "./question.js";
import { follow } from "./stream.js";
import { Transcript } from "./transcript.js";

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
  reply = new MarkdownStream();
  thinking = h("p", "note");
  /** @type {Api.QueuedPrompt[]} */
  queue = [];
  /** @type {Api.Activity} */
  activity = "idle";
  /** @type {Api.Status | undefined} */
  status;

  /** @param {Api.Entry} entry @param {Api.AnnotatedEvent} event */
  commit(entry, event) {
    this.transcript.add(entry, event);
    if (entry.type === "reply" || entry.type === "turn_ended") this.clearStream();
    this.queue = event.changes?.find((change) => change.change === "queue")?.prompts ?? this.queue;
  }

  clearStream() {
    this.reply = new MarkdownStream();
    this.thinking = h("p", "note");
  }

  /** The reply once it has begun, and until then the thinking. */
  streamNode() {
    return [this.reply.node, this.thinking].find((node) => node.hasChildNodes()) ?? null;
  }

  activityLabel() {
    const { activity } = this;
    if (typeof activity === "string") return activity;
    return "drafting" in activity
      ? `writing a call of ${activity.drafting.tool}`
      : `retrying: ${activity.retrying.cause}`;
  }
}

class LivePage {
  /** @type {Api.Hello} */
  #hello = { session: "", modes: [] };
  /** @type {Map<string, Agent>} */
  #agents = new Map();
  #watched = "lead";
  /** @type {Map<number, HTMLElement>} */
  #asks = new Map();
  /** While catching up, the questions from before the disconnection that the server has not sent again. */
  #unconfirmedAsks = new Set();
  /** Each connection repeats the session's first notices. */
  #shownNotices = new Set();
  #caughtUp = false;
  #connectionError = "Connecting…";
  #frame = 0;
  /** @type {HTMLElement | undefined} */
  #newQuestion;
  /** @type {WeakMap<Element, string>} */
  #renderedFrom = new WeakMap();

  #log = h("div");
  #stream = h("div", "transcript");
  #questions = h("div", "stack");
  #queue = h("div", "stack");
  #state = h("div", { class: "state", role: "status" });
  #selectors = h("div", "tools");
  #buttons = h("div", "tools");
  #scroller = h("div", "scroller", h("div", "stack", this.#log, this.#stream, this.#questions, this.#queue));
  node = h(
    "div",
    "live",
    this.#scroller,
    h("div", "composer", h("div", {}, this.#state, this.#selectors), h("div", {}, draft, this.#buttons)),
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

  /** @param {Api.Hello} hello */
  hello(hello) {
    if (hello.session !== this.#hello.session) {
      this.#agents.clear();
      this.#asks.clear();
      this.#shownNotices.clear();
      this.#watched = "lead";
      fill(this.#questions);
    }
    this.#hello = hello;
    this.#connectionError = "";
    this.#caughtUp = false;
    this.#unconfirmedAsks = new Set(this.#asks.keys());
  }

  /** @param {string} message */
  disconnected(message) {
    this.#connectionError = message;
    this.#draw();
  }

  /** @param {Api.AnnotatedEvent[]} events */
  events(events) {
    if (!this.#frame) {
      const wasAtEnd = this.#isAtEnd();
      this.#frame = requestAnimationFrame(() => this.#draw(wasAtEnd));
    }
    for (const event of events) {
      if ("committed" in event.body) this.#agent(event.agent).commit(event.body.committed, event);
      else this.#apply(event.body.live, event);
    }
    // A tab in the background draws no frames, and its title is all that shows.
    document.title = `${this.#asks.size ? "● Your answer is needed" : "Live"} · longrein`;
  }

  /** @param {Api.Live} live @param {Api.AnnotatedEvent} event */
  #apply(live, event) {
    const agent = this.#agent(event.agent);
    if (live === "restarted") {
      agent.clearStream();
    } else if (live === "caught_up") {
      this.#unconfirmedAsks.forEach((id) => this.#closeAsk(id));
      this.#caughtUp = true;
    } else if (event.markdown_delta) {
      agent.reply.apply(event.markdown_delta);
    } else if ("thinking" in live) {
      agent.thinking.append(live.thinking);
    } else if ("activity" in live) {
      agent.activity = live.activity;
    } else if ("status" in live) {
      agent.status = live.status;
    } else if ("output" in live) {
      agent.transcript.calls.get(live.output.call)?.print(live.output.text);
    } else if ("asked" in live) {
      this.#openAsk(live.asked, event);
    } else if ("settled" in live) {
      this.#closeAsk(live.settled);
    } else if ("notice" in live) {
      if (!this.#caughtUp && this.#shownNotices.has(live.notice.text)) return;
      this.#shownNotices.add(live.notice.text);
    }
    event.changes?.forEach((change) => agent.transcript.apply(change));
  }

  /** @param {Api.Ask} ask @param {Api.AnnotatedEvent} event */
  #openAsk(ask, { agent, markdown = [] }) {
    this.#unconfirmedAsks.delete(ask.id);
    if (this.#asks.has(ask.id)) return;
    const node = questionCard(agent, ask, markdown[0], (answer) =>
      this.#send({ command: "answer", ask: ask.id, answer }),
    );
    if (!this.#asks.size) this.#newQuestion = node;
    this.#asks.set(ask.id, this.#questions.appendChild(node));
  }

  /** @param {number} id */
  #closeAsk(id) {
    this.#asks.get(id)?.remove();
    this.#asks.delete(id);
  }

  /** @param {string} name */
  #agent(name) {
    const agent = this.#agents.get(name) ?? new Agent();
    this.#agents.set(name, agent);
    return agent;
  }

  /** @param {Api.LiveCommand} command */
  #send(command) {
    return post(["live", this.#hello.session], command);
  }

  /** @param {Api.When} when */
  async #submit(when) {
    const text = draft.value;
    if (!text.trim()) return draft.focus();
    draft.value = "";
    await this.#send({ command: "submit", agent: this.#watched, text, when }).catch((error) => {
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
    const { transcript, queue, status } = agent;
    const busy = agent.activity !== "idle";
    const started = transcript.node.hasChildNodes();
    this.#redraw(this.#log, [this.#hello.session, this.#watched, started], () =>
      started ? transcript.node : empty("Nothing has been said yet. What you write here also shows in the terminal."),
    );
    const streamNode = agent.streamNode();
    if (this.#stream.firstChild !== streamNode) fill(this.#stream, streamNode);
    this.#redraw(this.#queue, queue, () =>
      queue.map(({ seq, text }) => {
        const withdraw = button("Withdraw", () =>
          this.#send({ command: "withdraw", agent: this.#watched, queued: seq }),
        );
        return h("div", "said queued", h("small", {}, "Queued"), h("p", {}, text), withdraw);
      }),
    );

    const activity = this.#asks.size
      ? badge("waits for you", "warning")
      : badge(agent.activityLabel(), busy ? "in_progress" : "");
    const figures = status && [
      cost(status.spend),
      `${percent(status.context_used, status.context_window)} of context`,
      status.model,
    ];
    fill(
      this.#state,
      this.#connectionError ? badge(this.#connectionError, "error") : activity,
      h("small", {}, figures?.join(" · ")),
    );
    const names = [...this.#agents.keys()];
    const mode = this.#agent("lead").status?.mode;
    this.#redraw(this.#selectors, [names, this.#watched, mode], () => this.#selects(names, mode));
    this.#redraw(this.#buttons, busy, () => [
      busy && button("Interrupt", () => this.#send({ command: "interrupt", agent: this.#watched }), "danger"),
      busy && button("Queue", () => this.#submit("after_turn")),
      button(busy ? "Steer" : "Send", () => this.#submit("steer"), "primary"),
    ]);

    if (this.#newQuestion) this.#newQuestion.scrollIntoView({ block: "start" });
    else if (toEnd) this.#scroller.scrollTop = this.#scroller.scrollHeight;
    this.#newQuestion = undefined;
  }

  /** @param {string[]} names @param {Api.Mode} [mode] */
  #selects(names, mode) {
    /** @template {string} T @param {T[]} values @returns {[T, string][]} */
    const options = (values) => [...new Set(values)].map((value) => [value, value]);
    /** @param {string} name */
    const watch = (name) => {
      this.#watched = name;
      this.#draw(true);
    };
    return [
      mode &&
        select("Mode", options([...this.#hello.modes, mode]), mode, (to) => this.#send({ command: "mode", mode: to })),
      names.length > 1 && select("Agent", options(names), this.#watched, watch),
    ];
  }

  /**
   * Only if `source` has changed, since a control that is replaced loses the click or the focus that it had.
   * @param {Element} node @param {unknown} source @param {() => Child} build
   */
  #redraw(node, source, build) {
    const now = JSON.stringify(source);
    if (this.#renderedFrom.get(node) !== now) fill(node, build());
    this.#renderedFrom.set(node, now);
  }
}
