// The Markdown that models write, as elements. HTML stays text, pictures are never fetched, and only web links lead anywhere.

import { h, table } from "./dom.js";

/** Quotes and lists that nest deeper are shown as they were written. */
const MAX_DEPTH = 8;
const FENCE = /^\s*(`{3,}|~{3,})/;
const HEADING = /^(#{1,6})\s+(.*)/;
const ITEM = /^\s*(?:[-*+]|(\d{1,9})[.)])\s+/;
const QUOTE = /^\s*> ?/;
const RULE = /^\s*([-*_])\1{2,}\s*$/;
const UNDER_HEAD = /^(?=.*\|)(?=.*-)[-|: ]+$/;
const INLINE =
  /`([^`\n]+)`|\*\*([^\n]{1,500}?)\*\*|(?<![\w*])[*_]([^\s*_][^*_\n]{0,500})[*_](?![\w*])|\[([^[\]\n]{1,500})\]\((https?:\/\/[^\s)]{1,2000})\)/g;

/** @param {string} text */
export const markdown = (text) => h("div", "markdown", blocks(text.split(/\r?\n/), 0));

/** @param {string[]} lines @param {number} depth @returns {Child} */
function blocks(lines, depth) {
  if (depth > MAX_DEPTH) return h("p", {}, lines.join("\n"));
  const nodes = [];
  let at = 0;
  /** @param {(line: string) => boolean} belongs */
  const take = (belongs) => {
    const start = at;
    while (at < lines.length && belongs(lines[at])) at++;
    return lines.slice(start, at);
  };
  const startsTable = () => lines[at].includes("|") && UNDER_HEAD.test(lines[at + 1] ?? "");

  while (at < lines.length) {
    const line = lines[at];
    const [fence, heading, first] = [FENCE.exec(line), HEADING.exec(line), ITEM.exec(line)];
    if (fence) {
      at++;
      nodes.push(h("pre", {}, take((next) => !next.trim().startsWith(fence[1])).join("\n")));
      at++;
    } else if (startsTable()) {
      at += 2;
      nodes.push(table(cells(line), take((next) => next.includes("|")).map(cells)));
    } else if (QUOTE.test(line)) {
      const quoted = take((next) => QUOTE.test(next)).map((next) => next.replace(QUOTE, ""));
      nodes.push(h("blockquote", {}, blocks(quoted, depth + 1)));
    } else if (first) {
      const list = first[1] ? h("ol", { start: first[1] }) : h("ul");
      for (let item; (item = ITEM.exec(lines[at] ?? "")) && !item[1] === !first[1];) {
        const [opening, marker] = [lines[at++], item[0].length];
        const rest = take((next) => !next.trim() || indent(next) > indent(opening));
        const inner = [opening.slice(marker), ...rest.map((next) => next.slice(Math.min(marker, indent(next))))];
        list.append(h("li", {}, blocks(inner, depth + 1)));
      }
      nodes.push(list);
    } else if (heading || RULE.test(line) || !line.trim()) {
      at++;
      nodes.push(heading ? h(heading[1].length < 3 ? "h3" : "h4", {}, inline(heading[2])) : line.trim() && h("hr"));
    } else {
      const goesOn = (/** @type {string} */ next) =>
        next.trim() !== "" && ![FENCE, HEADING, ITEM, QUOTE, RULE].some((start) => start.test(next)) && !startsTable();
      nodes.push(h("p", {}, inline(take(goesOn).join("\n"))));
    }
  }
  return nodes;
}

/** @param {string} line */
const indent = (line) => line.length - line.trimStart().length;

/** @param {string} line */
const cells = (line) =>
  line
    .trim()
    .replace(/^\||\|$/g, "")
    .split(/(?<!\\)\|/)
    .map((cell) => inline(cell.trim()));

/** @param {string} text @returns {Child} */
function inline(text) {
  const nodes = [];
  let at = 0;
  for (const match of text.matchAll(INLINE)) {
    const [whole, code, strong, stressed, label, href] = match;
    nodes.push(text.slice(at, match.index));
    if (code) nodes.push(h("code", {}, code));
    else if (href) nodes.push(h("a", { href, title: href, target: "_blank", rel: "noreferrer" }, label));
    else nodes.push(h(strong ? "strong" : "em", {}, inline(strong ?? stressed)));
    at = match.index + whole.length;
  }
  return [nodes, text.slice(at)];
}
