// What the agent remembers. The server says what can be done with each row.

import { get, post } from "./api.js";
import { button, card, collapsible, editor, empty, field, fill, h, heading, toast } from "./dom.js";

/** @type {Page} */
export async function memoryPage({ about }) {
  const body = h("div", "stack");
  const search = field("Filter", { type: "search", input: () => draw() });
  /** @type {Api.Report} */
  let report = await get(["memory"]);

  function draw() {
    const wanted = search.value.toLowerCase();
    const rows = report.rows.filter((each) =>
      [each.label, each.value, each.detail].join().toLowerCase().includes(wanted),
    );
    const sections = [...Map.groupBy(rows, (each) => each.section)];
    const cards = sections.map(([title, members]) => card(title, h("ul", "list", members.map(row))));
    fill(body, cards.length ? cards : empty(report.rows.length ? "Nothing here has these words." : report.empty));
  }

  /** @param {Api.Row} shown */
  function row({ label, value, detail, tone, offers }) {
    const tools = h("div", "tools");
    // A dream needs the model of a running session.
    const possible = offers.filter(({ act }) => about.live || act !== "dream");
    const showOptions = () =>
      fill(
        tools,
        possible.map((offer) => button(capital(offer.label), () => confirm(offer))),
      );
    /** @param {Api.RowOption} offer */
    function confirm({ label: verb, draft, act }) {
      const box = draft === null ? null : editor("Text", draft);
      const send = async () => {
        /** @type {Api.MemoryUpdate} */
        const update = { act, text: box?.value ?? null };
        toast(await post(["memory"], update));
        report = await get(["memory"]);
        draw();
      };
      const yes = box ? button("Save", send, "primary") : button(`Yes, ${verb}`, send, "danger");
      fill(tools, box, yes, button("Cancel", showOptions));
      box?.focus();
    }
    const what = [
      h("small", {}, label),
      h("p", tone, value),
      detail && detail !== value && collapsible("aside", "In full", () => h("p", {}, detail)),
    ];
    return h("li", "row", h("div", "what", what), showOptions());
  }

  draw();
  return [heading(report.title, search), body];
}

/** @param {string} text */
const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
