// Changes to a file, line by line.

import { badge, button, h, revealHidden } from "./dom.js";
import { counted } from "./format.js";

/** A longer hunk shows this many lines at a time. */
const LINES_AT_ONCE = 500;
const SIGNS = { context: " ", removed: "−", added: "+" };

/** @param {Api.FileDiff} file */
export const fileDiff = (file) => h("section", "file", h("header", {}, fileTitle(file)), file.hunks.map(hunkLines));

/** @param {Api.FileDiff} file @returns {Child} */
export const fileTitle = (file) => [
  h("code", {}, revealHidden(file.path)),
  [...(file.kind === "modified" ? [] : [file.kind]), ...(file.notes ?? [])].map((note) => badge(revealHidden(note))),
  h("span", "counts", h("ins", {}, `+${file.added}`), " ", h("del", {}, `−${file.removed}`)),
];

/** @param {Api.Hunk} hunk */
export function hunkLines({ old_start, new_start, lines }) {
  const node = h("div", "lines");
  let before = old_start;
  let after = new_start;
  // Line ends are spelt out only where they differ, so that a change of them can be seen.
  const isMixed =
    lines.some((line) => line.text.endsWith("\r\n")) && lines.some((line) => /(?<!\r)\n$/.test(line.text));

  /** @param {Api.DiffLine} line */
  function row({ kind, text, changed }) {
    const numbers = [kind === "added" ? "" : before++, kind === "removed" ? "" : after++];
    const unended = !text.endsWith("\n") && h("span", "spelt", "no line end");
    const code = h("code", {}, revealHidden(text.replace(isMixed ? /\n$/ : /\r?\n$/, ""), changed), unended);
    return h(
      "div",
      kind,
      [...numbers, SIGNS[kind]].map((each) => h("span", {}, String(each))),
      code,
    );
  }

  /** @param {number} from */
  function showFrom(from) {
    const end = from + LINES_AT_ONCE;
    node.append(...lines.slice(from, end).map(row));
    if (end >= lines.length) return;
    const more = button(`Show more (${counted(lines.length - end, "line")} left)`, () => {
      more.remove();
      showFrom(end);
    });
    node.append(more);
  }

  showFrom(0);
  return node;
}
