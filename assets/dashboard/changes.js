// Recorded changes: looking at them, and taking them back.

import { fileDiff, fileTitle, hunkLines } from "./diff.js";
import { button, dialog, empty, guardedButton, h, toast } from "./dom.js";

/** @param {Ask} ask @param {string} base `turn`, `session`, or a revision of git's. */
export async function showChanges(ask, base) {
  const extent = base === "turn" ? "Turn" : base === "session" ? "Session" : null;
  if (!extent) {
    /** @type {Api.Compared} */
    const compared = await ask({ compare: base });
    return dialog(
      `Changes since ${compared.base}`,
      compared.files.length ? compared.files.map(fileDiff) : empty("There are none."),
    );
  }
  /** @type {Api.FileDiff[]} */
  const files = await ask({ changes: extent });
  /** @param {Api.FileDiff} shown @param {number | null} hunk */
  const takeBack = (shown, hunk) =>
    button(hunk === null ? "Take back" : "Take back this hunk", () =>
      restore(ask, "Take back", { Part: { extent, shown, hunk } }),
    );
  /** @param {Api.FileDiff} file */
  const section = (file) => {
    const hunks = file.hunks.map((hunk, at) =>
      h("div", "part", file.hunks.length > 1 && h("div", "bar", takeBack(file, at)), hunkLines(hunk)),
    );
    return h("section", "file", h("header", {}, fileTitle(file), takeBack(file, null)), hunks);
  };
  return dialog(
    `Changes of ${base === "turn" ? "the last turn" : "this session"}`,
    files.length ? files.map(section) : empty("There are none."),
  );
}

/**
 * Shows what would be restored, and restores the files that stay ticked.
 * @param {Ask} ask @param {string} verb @param {Api.Restore} wanted @param {() => Promise<unknown>} [afterwards]
 */
export async function restore(ask, verb, wanted, afterwards) {
  /** @type {Api.RestorePlan} */
  const { files, not_covered, other_branch } = await ask({ plan_restore: wanted });
  const boxes = files.map(({ diff, conflict, unselected }) =>
    h("input", {
      type: "checkbox",
      "aria-label": `Restore ${diff.path}`,
      checked: !conflict && !unselected,
      disabled: conflict !== null,
    }),
  );
  const sections = files.map(({ diff, conflict, unselected, uncertain }, at) => {
    const why =
      conflict ?? unselected ?? (uncertain && "It changed while a command ran, so the change may be your own.");
    const header = h("header", {}, h("label", {}, boxes[at], fileTitle(diff)), why && h("p", "note warning", why));
    return h("section", "file", header, diff.hunks.map(hunkLines));
  });
  const go = async () => {
    const leave_out = files.filter((_, at) => !boxes[at].checked).map(({ diff }) => diff.path);
    if (leave_out.length < files.length) await ask({ restore: { restore: wanted, leave_out } });
    else if (!afterwards) throw new Error("No file is ticked.");
    await afterwards?.();
    shown.close();
    toast("Done.");
  };
  const notes = [other_branch, ...not_covered].map((text) => text && h("p", "note warning", text));
  const isPossible = files.length > 0 || afterwards !== undefined;
  const shown = dialog(
    verb,
    notes,
    isPossible && h("div", "tools", guardedButton(verb, go, "primary")),
    files.length ? sections : empty("No file would change."),
  );
}

/** @param {import("./commands.js").Context} context */
export function rewind({ ask, lead, draft }) {
  const rows = lead.turns.toReversed().map(({ turn, text }) => {
    if (text === undefined) return null;
    const conversation = async () => (await ask({ rewind: { turn } }), draft(text), shown.close());
    const tools = [
      button("Both", () => restore(ask, "Rewind", { Since: { turn } }, conversation)),
      button("Conversation", conversation),
      button("Files", () => restore(ask, "Take back", { Since: { turn } })),
    ];
    return h("li", "row", h("div", "what", h("span", "excerpt", text)), h("div", "tools", tools));
  });
  const shown = dialog(
    "Go back to before",
    rows.some(Boolean) ? h("ul", "list", rows) : empty("There is no prompt to go back to yet."),
  );
}
