// A live session: follow it, prompt it, interrupt it and answer it.

import { Agent } from "./agent.js";
import { asker } from "./api.js";
import { runCommand } from "./commands.js";
import { Composer } from "./composer.js";
import { badge, button, empty, fill, h, select } from "./dom.js";
import { cost, percent } from "./format.js";
import { questionCard } from "./question.js";
import { setPage } from "./running.js";
import { follow } from "./stream.js";
import { checklist } from "./transcript.js";

/** Within this many pixels of the end, the page scrolls along. */
const NEAR_END = 80;

/** @type {Page} */
export async function livePage({ about, parts, signal }) {
  const page = new LivePage(about.access);
  follow(parts[0] ?? null, signal, page);
  return page.node;
}

class LivePage {
  /** @type {Api.Hello} */
  #hello = { session: "", modes: [], default_mode: "default" };
  #access;
  #composer = new Composer((text, pictures, when) => this.#submit(text, pictures, when));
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

  #notices = h("div", "transcript");
  #log = h("div");
  #todos = h("details", "aside todos");
  #stream = h("div", "transcript");
  #questions = h("div", "stack");
  #queue = h("div", "stack");
  #state = h("div", { class: "state", role: "status" });
  #selectors = h("div", "tools");
  #buttons = h("div", "tools");
  #scroller = h(
    "div",
    "scroller",
    h("div", "stack", this.#notices, this.#log, this.#stream, this.#questions, this.#queue),
  );
  node = h(
    "div",
    "live",
    this.#scroller,
    h(
      "div",
      "composer",
      this.#todos,
      this.#composer.above,
      h("div", {}, this.#state, this.#selectors),
      h("div", {}, this.#composer.box, this.#buttons),
    ),
  );

  /** @param {Api.DeviceAccess} access */
  constructor(access) {
    this.#access = access;
    // A phone's keyboard takes room from the end of the conversation.
    let wasAtEnd = true;
    this.#scroller.addEventListener("scroll", () => (wasAtEnd = this.#isAtEnd()));
    new ResizeObserver(
      () => wasAtEnd && !this.#asks.size && this.#scroller.scrollTo(0, this.#scroller.scrollHeight),
    ).observe(this.#scroller);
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
      fill(this.#notices);
      this.#composer.open(hello.session, this.#ask);
    }
    // The session sends what a running call has printed again.
    for (const { transcript } of this.#agents.values()) transcript.calls.forEach((call) => call.clearOutput());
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
    setPage("Live", this.#hello.session, this.#asks.size > 0);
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
      // These are from the start of the session.
      if (!this.#caughtUp) return this.#notices.append(h("p", `note ${live.notice.tone}`, live.notice.text));
    }
    event.changes?.forEach((change) => agent.transcript.apply(change));
  }

  /** @param {Api.Ask} ask @param {Api.AnnotatedEvent} event */
  #openAsk(ask, { agent, markdown = [] }) {
    this.#unconfirmedAsks.delete(ask.id);
    if (this.#asks.has(ask.id)) return;
    const node = questionCard(ask, {
      agent,
      key: `question ${this.#hello.session} ${ask.calls.join() || ask.id} `,
      planTree: markdown[0],
      usualMode: this.#hello.default_mode,
      send: (answer) => this.#ask({ answer: { ask: ask.id, answer } }),
      say: (text) => this.#prompt(agent, text),
    });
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

  /** @type {Ask} */
  #ask = async (request) => {
    if (!this.#hello.session) throw new Error("Not connected. Nothing was sent.");
    return asker(this.#hello.session)(request);
  };

  /** @param {string} agent @param {string} text @param {Api.When} when @param {Api.Image[]} images */
  #prompt(agent, text, when = "steer", images = []) {
    return this.#ask({ submit: { agent, when, input: { source: { from: "user" }, text, images } } });
  }

  /** @param {string} text @param {Api.Image[]} pictures @param {Api.When} when */
  async #submit(text, pictures, when) {
    /** @type {import("./commands.js").Context} */
    const context = {
      session: this.#hello.session,
      access: this.#access,
      ask: this.#ask,
      lead: this.#agent("lead"),
      prompt: (words) => this.#prompt("lead", words),
      draft: (words) => this.#composer.prepend(words),
      watch: (name) => this.#watch(name),
    };
    if (pictures.length && /^(!|\/[\w:-]+(\s|$))/.test(text)) throw new Error("A command takes no pictures.");
    if (!(await runCommand(context, text))) await this.#prompt(this.#watched, text, when, pictures);
    this.#draw(true);
  }

  /** @param {string} name */
  #watch(name) {
    if (!this.#agents.has(name)) throw new Error(`This session has no agent ${name}.`);
    this.#watched = name;
    this.#draw(true);
  }

  #isAtEnd() {
    const { scrollHeight, scrollTop, clientHeight } = this.#scroller;
    return scrollHeight - scrollTop - clientHeight < NEAR_END;
  }

  #draw(toEnd = false) {
    this.#frame = 0;
    const agent = this.#agent(this.#watched);
    const { transcript, queue, status, todos } = agent;
    const isLead = this.#watched === "lead";
    const helpers = [...this.#agents].filter(([name, other]) => isLead && name !== "lead" && other.isBusy);
    const busy = agent.isBusy;
    const mayInterrupt = busy || helpers.length > 0;
    this.#todos.hidden = !todos.length;
    this.#redraw(this.#todos, todos, () => {
      const done = todos.filter((todo) => todo.status === "completed").length;
      const current = todos.find((todo) => todo.status === "in_progress")?.content;
      return [h("summary", {}, `Todos ${done}/${todos.length}`, current && ` · ${current}`), checklist(todos)];
    });
    const started = transcript.node.hasChildNodes();
    this.#redraw(this.#log, [this.#hello.session, this.#watched, started], () =>
      started ? transcript.node : empty("Nothing has been said yet. What you write here also shows in the terminal."),
    );
    const streamNode = agent.streamNode();
    if (this.#stream.firstChild !== streamNode) fill(this.#stream, streamNode);
    this.#redraw(this.#queue, queue, () =>
      queue.map(({ seq, text }) => {
        const withdraw = button("Withdraw", () => this.#ask({ withdraw: { agent: this.#watched, queued: seq } }));
        return h("div", "said queued", h("small", {}, "Queued"), h("p", {}, text), withdraw);
      }),
    );

    const label =
      busy || !helpers.length ? agent.activityLabel() : `${helpers.map(([name]) => name).join(", ")} at work`;
    const activity = this.#asks.size
      ? badge("waits for you", "warning")
      : badge(label, mayInterrupt ? "in_progress" : "");
    const figures = status && [`${percent(status.context_used, status.context_window)} of context`, status.model];
    fill(
      this.#state,
      this.#connectionError ? badge(this.#connectionError, "error") : activity,
      status && h("small", "cost", cost(isLead ? status.spend : agent.spend)),
      h("small", {}, figures?.join(" · ")),
    );
    const names = [...this.#agents.keys()];
    const mode = this.#agent("lead").status?.mode;
    this.#redraw(this.#selectors, [names, this.#watched, mode], () => this.#selects(names, mode));
    this.#redraw(this.#buttons, [busy, mayInterrupt], () => [
      mayInterrupt && button("Interrupt", () => this.#ask({ interrupt: { agent: this.#watched } }), "danger"),
      busy && button("Queue", () => this.#composer.submit("after_turn")),
      button(busy ? "Steer" : "Send", () => this.#composer.submit("steer"), "primary"),
    ]);

    if (this.#newQuestion) this.#newQuestion.scrollIntoView({ block: "start" });
    else if (toEnd) this.#scroller.scrollTop = this.#scroller.scrollHeight;
    this.#newQuestion = undefined;
  }

  /** @param {string[]} names @param {Api.Mode} [mode] */
  #selects(names, mode) {
    /** @template {string} T @param {T[]} values @returns {[T, string][]} */
    const options = (values) => [...new Set(values)].map((value) => [value, value]);
    // The box shows another mode only once the session has it.
    const modes =
      mode &&
      select("Mode", options([...this.#hello.modes, mode]), mode, (to) => {
        if (modes) modes.value = mode;
        return this.#ask({ set_mode: to });
      });
    return [modes, names.length > 1 && select("Agent", options(names), this.#watched, (name) => this.#watch(name))];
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
