// What the agent remembers.

import { get, post } from "./api.js";
import { button, empty, field, fill, h, heading, toast } from "./dom.js";
import { sections } from "./report.js";

const MAX_SHOWN = 400;

/** @type {Page} */
export async function memoryPage({ about }) {
  const body = h("div", "stack");
  const undo = h("div", "stack");
  const search = field("Filter", { type: "search", input: () => draw() });
  /** @type {Api.Report} */
  let report = await get(["memory"]);

  /** @param {Api.RowAction} action @param {string | null} text */
  async function act(action, text) {
    const isFact = (/** @type {string} */ id) =>
      report.rows.some((row) => JSON.stringify(row.offers).includes(JSON.stringify({ edit_fact: { id } })));
    const fact = typeof action === "object" && "forget" in action && isFact(action.forget.id) && action.forget;
    /** @type {Api.MemoryUpdate} */
    const update = { act: action, text };
    const done = await post(["memory"], update);
    toast(done);
    if (fact) {
      const bringBack = async () => (await act({ restore_fact: fact }, null), offer.remove());
      /** @type {HTMLElement} */
      const offer = undo.appendChild(h("div", "said tools", h("p", {}, done), button("Undo", bringBack)));
    }
    report = await get(["memory"]);
    draw();
  }

  function draw() {
    const words = search.value.toLowerCase().split(/\s+/);
    const rows = report.rows.filter(({ label, value, detail }) =>
      words.every((word) => [label, value, detail].join().toLowerCase().includes(word)),
    );
    // A dream needs the model of a running session.
    const cards = sections(rows.slice(0, MAX_SHOWN), (action) => about.live || action !== "dream", act);
    const more =
      rows.length > MAX_SHOWN && h("p", "foot", `${MAX_SHOWN} of ${rows.length} are shown. The filter finds the rest.`);
    fill(
      body,
      cards.length ? [cards, more] : empty(report.rows.length ? "Nothing here has these words." : report.empty),
    );
  }

  draw();
  return [heading(report.title, search), h("div", "stack", undo, body)];
}
