// Bars and columns, made of plain elements so that they fit any width.

import { empty, h } from "./dom.js";
import { sum } from "./format.js";

/** @typedef {{ name: string, colour: string, value: number }} Slice `colour` is a class of style.css. */
/** @typedef {{ label: string, text: string, slices: Slice[] }} Stack */

const NOTHING = "Nothing to show for this period.";

/** @param {number} index */
export const colour = (index) => `series-${index % 6}`;

/** @param {Slice[]} slices */
const size = (slices) => sum(slices.map((slice) => slice.value));

/** @param {Stack[]} stacks */
const largest = (stacks) => stacks.reduce((most, stack) => Math.max(most, size(stack.slices)), 0);

/** @param {Slice[]} slices @param {number} whole What would fill it. */
export function bar(slices, whole) {
  const part = (/** @type {Slice} */ slice) =>
    h("i", { class: slice.colour, title: slice.name, "--share": slice.value / whole });
  return h("span", "slices", slices.filter((slice) => slice.value > 0).map(part));
}

/** Nothing, unless there is more than one colour. @param {Slice[]} slices */
export function legend(slices) {
  const names = new Map(slices.filter((slice) => slice.value > 0).map((slice) => [slice.name, slice.colour]));
  return (
    names.size > 1 &&
    h(
      "ul",
      "legend",
      [...names].map(([name, kind]) => h("li", {}, h("i", kind), name)),
    )
  );
}

/** @param {Stack[]} stacks @param {"together" | "each"} scale Whether the bars share a scale, or each fills its row. */
export function rows(stacks, scale) {
  const most = largest(stacks);
  const row = (/** @type {Stack} */ { label, text, slices }) =>
    h("li", {}, h("span", {}, label), h("small", {}, text), bar(slices, scale === "each" ? size(slices) : most));
  return stacks.length ? h("ul", "rows", stacks.map(row)) : empty(NOTHING);
}

/** @param {Stack[]} stacks @param {(value: number) => string} format @param {number} [top] */
export function columns(stacks, format, top = roundUp(largest(stacks))) {
  if (!largest(stacks)) return empty(NOTHING);
  const readout = h("small", "readout", "Point at a column for its figures.");
  /** @param {Stack} stack */
  const column = ({ label, text, slices }) => {
    const showReadout = () => (readout.textContent = `${label}: ${text}`);
    return h("div", { role: "img", "aria-label": `${label}: ${text}`, pointerenter: showReadout }, bar(slices, top));
  };
  const axis = (/** @type {string} */ kind, /** @type {string[]} */ ticks) =>
    h(
      "div",
      kind,
      ticks.map((tick) => h("small", {}, tick)),
    );
  const ends = [...new Set([0, stacks.length >> 1, stacks.length - 1])].map((at) => stacks[at].label);
  const plot = h("div", "plot", stacks.map(column));
  const chart = h("div", "columns", axis("y", [top, top / 2, 0].map(format)), plot, axis("x", ends));
  return [chart, readout, legend(stacks.flatMap((stack) => stack.slices))];
}

/** To a number whose half is round too. @param {number} value */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 2, 4, 6, 8].find((step) => step * power >= value) ?? 10);
}
