// Turns the trees of src/dashboard/markdown.rs into elements.

import { h } from "./dom.js";

const INLINE_OR_VOID = "a, br, code, em, hr, s, span, strong";

/** @param {Api.MarkdownNode[]} nodes */
export const markdown = (nodes) => h("div", "markdown", nodes.map(render));

/** A reply that is streaming. Only its unfinished blocks are ever built again. */
export class MarkdownStream {
  node = markdown([]);
  #finishedCount = 0;

  /** @param {Api.MarkdownDelta} delta */
  apply(delta) {
    if (delta.action === "append") return innermostBlock(this.node).append(delta.text);
    while (this.node.childNodes.length > this.#finishedCount) this.node.lastChild?.remove();
    for (const block of [...delta.finished, ...delta.unfinished]) this.node.append(render(block));
    this.#finishedCount += delta.finished.length;
  }
}

/** @param {Api.MarkdownNode} node @returns {Node | string} */
function render(node) {
  if (typeof node === "string") return node;
  const { tag, href, start, children } = node;
  const attributes = href ? { href, title: href, target: "_blank", rel: "noreferrer" } : { start };
  const element = h(tag, attributes, children.map(render));
  return tag === "table" ? h("div", "scrolls", element) : element;
}

/** The block in which the text of `parent` ends. @param {Element} parent @returns {Element} */
function innermostBlock(parent) {
  const last = parent.lastChild;
  return last instanceof Element && !last.matches(INLINE_OR_VOID) ? innermostBlock(last) : parent;
}
