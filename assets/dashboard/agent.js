// One agent of a live session, as its events have left it.

import { h } from "./dom.js";
import { MarkdownStream } from "./markdown.js";
import { Transcript } from "./transcript.js";

export class Agent {
  transcript = new Transcript();
  /** What has streamed of the next reply. */
  reply = new MarkdownStream();
  thinking = h("p", "note");
  /** @type {Api.QueuedPrompt[]} */
  queue = [];
  /** @type {Api.Todo[]} */
  todos = [];
  /** Each turn that is in force, with the prompt that began it, if one did. @type {{ turn: number, text?: string }[]} */
  turns = [];
  /** @type {Api.Activity} */
  activity = "idle";
  /** @type {Api.Status | undefined} */
  status;
  /** Its own, without that of other agents. */
  spend = { priced_usd: 0, unpriced: 0 };

  /** @param {Api.Entry} entry @param {Api.AnnotatedEvent} event */
  commit(entry, event) {
    this.transcript.add(entry, event);
    if (entry.type === "reply" || entry.type === "turn_ended") this.clearStream();
    if (entry.type === "reply" || entry.type === "aside") {
      this.spend.priced_usd += entry.cost_usd ?? 0;
      this.spend.unpriced += Number(entry.cost_usd === null);
    }
    if (entry.type === "turn_started") this.turns.push({ turn: entry.seq });
    const turn = this.turns.at(-1);
    if (turn && entry.type === "input" && entry.input.source.from === "user") turn.text ??= entry.input.text;
    for (const change of event.changes ?? []) {
      if (change.change === "queue") this.queue = change.prompts;
      if (change.change === "todos") this.todos = change.todos;
      if (change.change === "rewound") this.turns = this.turns.filter((each) => each.turn < change.from);
    }
  }

  get isBusy() {
    return this.activity !== "idle";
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
