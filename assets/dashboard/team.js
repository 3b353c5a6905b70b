// The agents of a session, and what they wrote to each other.

import { get, link } from "./api.js";
import { badge, card, empty, h } from "./dom.js";
import { cost, time } from "./format.js";

const MAX_LETTERS = 500;

/** @param {Session} session @param {Task[]} tasks */
export async function teamView(session, tasks) {
  const place = ["sessions", session.project.id, session.id];
  /** @type {Team} */
  const { roster, letters } = await get([...place, "team"]);
  const members = session.agents.map(({ name: agent, spend }) => {
    const enlisted = roster.find(({ name }) => name === agent);
    const owned = tasks.filter((task) => task.owner === agent && task.status !== "completed");
    const what = [
      h("strong", {}, agent, " ", enlisted && badge(enlisted.role ?? enlisted.agent_type)),
      enlisted && h("span", "excerpt", enlisted.prompt),
      owned.map(({ id, subject }) => h("small", {}, `#${id} ${subject}`)),
    ];
    return h(
      "li",
      {},
      h("a", { href: link(place, { agent }) }, h("div", "what", what), h("div", "figures", cost(spend))),
    );
  });
  const omitted = letters.length > MAX_LETTERS && h("small", {}, `The last ${MAX_LETTERS} of ${letters.length}.`);
  const post = letters.length
    ? h("div", "stack", letters.slice(-MAX_LETTERS).map(letter))
    : empty("They sent no messages.");
  return h("div", "grid", card("Agents", h("ul", "list", members)), card("Messages", omitted, post));
}

/** @param {Letter} sent */
function letter({ at, from, to, type, matter, approve, text }) {
  const verdict =
    type === "response" && badge(`${matter} ${approve ? "approved" : "rejected"}`, approve ? "done" : "failed");
  const kind = verdict || (type !== "message" && badge([matter, type].filter(Boolean).join(" ")));
  return h(
    "div",
    "said mail",
    h("small", {}, h("strong", {}, `${from} → ${to}`), ` · ${time(at)} `, kind),
    h("p", {}, text),
  );
}
