// Listings such as /cost and the memory. The server says what can be done with each row.

import { button, card, collapsible, dialog, editor, empty, fill, guardedButton, h, toast } from "./dom.js";
import { forget, kept, recall, remember } from "./drafts.js";

/** @typedef {(act: Api.RowAction, text: string | null) => Promise<unknown>} Act */

/** @param {import("./commands.js").Context} context @param {Api.ReportKind} kind */
export async function showReport(context, kind) {
  /** @type {Api.Report} */
  const report = await context.ask({ report: kind });
  /** @type {Act} */
  const act = async (action, text) => {
    if (typeof action === "object" && "open_transcript" in action)
      return (context.watch(action.open_transcript.agent), shown.close());
    const done = await context.ask({ row_action: { act: action, text } });
    await showReport(context, kind);
    toast(done);
  };
  const isOffered = (/** @type {Api.RowAction} */ action) => typeof action === "string" || !("open_terminal" in action);
  const shown = dialog(report.title, report.rows.length ? sections(report.rows, isOffered, act) : empty(report.empty));
}

/** @param {Api.Row[]} rows @param {(act: Api.RowAction) => boolean} isOffered @param {Act} act */
export function sections(rows, isOffered, act) {
  const view = (/** @type {Api.Row} */ row) =>
    rowView(
      row,
      row.offers.filter((offer) => isOffered(offer.act)),
      act,
    );
  return [...Map.groupBy(rows, (row) => row.section)].map(([title, members]) =>
    card(title, h("ul", "list", members.map(view))),
  );
}

/** @param {Api.Row} row @param {Api.RowOption[]} offers @param {Act} act */
function rowView({ label, value, detail, tone }, offers, act) {
  const tools = h("div", "tools");
  const keyOf = (/** @type {Api.RowOption} */ offer) => `row ${JSON.stringify(offer.act)}`;
  const showOffers = () =>
    fill(
      tools,
      offers.map((offer) => button(capital(offer.label), () => confirm(offer)?.focus())),
    );

  /** @param {Api.RowOption} offer */
  function confirm(offer) {
    const key = keyOf(offer);
    const box = offer.draft === null ? null : kept(key, editor("Text", offer.draft));
    const close = () => (forget(key), showOffers());
    const send = async () => {
      forget(key);
      await act(offer.act, box?.value ?? null).catch((error) => {
        if (box) remember(key, box.value);
        throw error;
      });
    };
    const yes = box ? button("Save", send, "primary") : guardedButton(`Yes, ${offer.label}`, send, "danger");
    fill(tools, box, yes, button("Cancel", close));
    return box;
  }

  const begun = offers.find((offer) => recall(keyOf(offer), null) !== null);
  if (begun) confirm(begun);
  else showOffers();
  const more = detail && detail !== value && collapsible("aside", "In full", () => h("p", {}, detail));
  return h("li", "row", h("div", "what", h("small", {}, label), h("p", tone, value), more), tools);
}

/** @param {string} text */
const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
