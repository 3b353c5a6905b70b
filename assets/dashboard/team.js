// The agents of a session, and what they wrote to each other.

import { get, link } from "./api.js";
import { badge, card, empty, h } from "./dom.js";
import { cost, time } from "./format.js";

const MAX_MESSAGES = 500;

/** @param {Api.ArchivedSession} session @param {Api.Task[]} tasks */
export async function teamView(session, tasks) {
  const route = ["sessions", session.project.id, session.id];
  /** @type {Api.TeamRecord} */
  const { roster, letters } = await get([...route, "team"]);
  const members = session.agents.map(({ name: agent, spend }) => {
    const rosterEntry = roster.find(({ name }) => name === agent);
    const owned = tasks.filter((task) => task.owner === agent && task.status !== "completed");
    const what = [
      h("strong", {}, agent, " ", rosterEntry && badge(rosterEntry.role ?? rosterEntry.agent_type)),
      rosterEntry && h("span", "excerpt", rosterEntry.prompt),
      owned.map(({ id, subject }) => h("small", {}, `#${id} ${subject}`)),
    ];
    return h(
      "li",
      {},
      h("a", { href: link(route, { agent }) }, h("div", "what", what), h("div", "figures", cost(spend))),
    );
  });
  const omitted = letters.length > MAX_MESSAGES && h("small", {}, `The last ${MAX_MESSAGES} of ${letters.length}.`);
  const messages = letters.length
    ? h("div", "stack", letters.slice(-MAX_MESSAGES).map(messageView))
    : empty("They sent no messages.");
  return h("div", "grid", card("Agents", h("ul", "list", members)), card("Messages", omitted, messages));
}

/** @param {Api.MailMessage} message */
function messageView(message) {
  const { at, from, to, text } = message;
  return h(
    "div",
    "said mail",
    h("small", {}, h("strong", {}, `${from} → ${to}`), ` · ${time(at)} `, kindBadge(message)),
    h("p", {}, text),
  );
}

/** @param {Api.MailMessage} message */
function kindBadge(message) {
  switch (message.type) {
    case "broadcast":
      return badge("broadcast");
    case "request":
      return badge(`${message.matter} request`);
    case "response":
      return badge(
        `${message.matter} ${message.approve ? "approved" : "rejected"}`,
        message.approve ? "done" : "failed",
      );
  }
}
