// Turns the trees of src/dashboard/markdown.rs into elements.

import { post } from "./api.js";
import { fill, h } from "./dom.js";

const INLINE_OR_VOID = "a, br, code, em, hr, s, span, strong";

const inView = new IntersectionObserver((entries) => {
  for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
    inView.unobserve(target);
    // Code that cannot be coloured stays as it is.
    colour(target).catch(() => {});
  }
});

/** @param {Api.MarkdownNode[]} nodes */
export const markdown = (nodes) => watched(h("div", "markdown", nodes.map(render)));

/** Has its code coloured, and its diagrams drawn, as they come into view. @param {HTMLElement} node */
function watched(node) {
  node.querySelectorAll("pre[data-language]").forEach((block) => inView.observe(block));
  return node;
}

/** @param {Element} block */
async function colour(block) {
  const text = block.textContent ?? "";
  /** @type {Api.Rendered} */
  const rendered = JSON.parse(await post(["render"], { language: block.getAttribute("data-language"), text }));
  if ("diagram" in rendered) return void fill(block, rendered.diagram).classList.add("diagram");
  const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
  const lines = text.split(/(?<=\n)/).map((line, number) => {
    const bytes = new TextEncoder().encode(line);
    let end = 0;
    const upTo = (/** @type {number} */ next) => decoder.decode(bytes.subarray(end, (end = next)));
    const runs = (rendered.lines[number] ?? []).map(([from, to, token]) => [
      upTo(from),
      h("span", `token-${token}`, upTo(to)),
    ]);
    return [runs, upTo(bytes.length)];
  });
  fill(block, lines);
}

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
  const { tag, href, start, language, children } = node;
  const attributes = href
    ? { href, title: href, target: "_blank", rel: "noreferrer" }
    : { start, "data-language": language };
  const element = h(tag, attributes, children.map(render));
  return tag === "table" ? h("div", "scrolls", element) : element;
}

/** The block in which the text of `parent` ends. @param {Element} parent @returns {Element} */
function innermostBlock(parent) {
  const last = parent.lastChild;
  return last instanceof Element && !last.matches(INLINE_OR_VOID) ? innermostBlock(last) : parent;
}
