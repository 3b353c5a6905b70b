// Building pages. A string only ever becomes a text node or an attribute, so nothing is parsed as markup.

/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => unknown)>} Attributes */

const TOAST_MS = 6000;
/** A click that was aimed at something else must not press what has just appeared. */
export const INPUT_DELAY_MS = 500;
/** What would be invisible, or would reorder the text around it. */
const HIDDEN = /((?![\t\n ])[\p{Cc}\p{Z}\p{Default_Ignorable_Code_Point}\ufff9-\ufffb])/u;

/**
 * A function among the attributes listens to the event of that name, and a name such as `--share` is a CSS variable.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {string | Attributes} [attributes] A string is the class. @param {Child[]} children
 */
export function h(tag, attributes, ...children) {
  return fill(setAttributes(document.createElement(tag), attributes), children);
}

/** @param {keyof SVGElementTagNameMap} tag @param {Attributes} attributes @param {Child[]} children */
export function svg(tag, attributes, ...children) {
  return fill(setAttributes(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes), children);
}

/** @template {HTMLElement | SVGElement} E @param {E} element @param {string | Attributes} [attributes] */
function setAttributes(element, attributes = {}) {
  for (const [name, value] of Object.entries(typeof attributes === "string" ? { class: attributes } : attributes)) {
    if (value === false || value === null || value === undefined) continue;
    if (typeof value === "function") element.addEventListener(name, value);
    else if (name.startsWith("--")) element.style.setProperty(name, String(value));
    else element.setAttribute(name, value === true ? "" : String(value));
  }
  return element;
}

/** Replaces all that an element holds. @template {Element} E @param {E} element @param {Child[]} children */
export function fill(element, ...children) {
  const fragment = new DocumentFragment();
  /** @param {Child} child */
  const add = (child) => void (Array.isArray(child) ? child.forEach(add) : child && fragment.append(child));
  add(children);
  element.replaceChildren(fragment);
  return element;
}

/**
 * Text that the user must judge: hidden characters are spelt out, and `spans` are marked.
 * @param {string} text @param {Span[]} [spans] @returns {Child}
 */
export function revealHidden(text, spans = []) {
  /** @param {string} character */
  const spelt = (character) => `U+${character.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0")}`;
  if (!spans.length) return text.split(HIDDEN).map((part, at) => (at % 2 ? h("span", "spelt", spelt(part)) : part));
  const bytes = new TextEncoder().encode(text);
  const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
  const cuts = [...new Set([0, ...spans.flat()])].sort((a, b) => a - b);
  return cuts.map((from, at) => {
    const part = revealHidden(decoder.decode(bytes.subarray(from, cuts[at + 1])));
    return spans.some(([start, end]) => start <= from && from < end) ? h("mark", {}, part) : part;
  });
}

/** If `action` fails, a toast says why. @param {string} label @param {() => unknown} action @param {string} [kind] */
export function button(label, action, kind) {
  return h("button", { type: "button", class: kind, click: () => attempt(action) }, label);
}

/** @param {() => unknown} action */
export async function attempt(action) {
  document.querySelector(".toast.error")?.remove();
  try {
    await action();
  } catch (error) {
    toast(errorMessage(error), "error");
  }
}

/** @param {unknown} error */
export const errorMessage = (error) => (error instanceof Error ? error.message : String(error));

/** @param {string} text @param {Api.Tone} [tone] */
export function toast(text, tone = "good") {
  document.querySelector(".toast")?.remove();
  const node = (document.querySelector("dialog[open]") ?? document.body).appendChild(
    h("div", { class: `toast ${tone}`, role: "status" }, text),
  );
  setTimeout(() => node.remove(), TOAST_MS);
}

/**
 * @template {string} T
 * @param {string} label @param {[T, string][]} options Each is a value and its name.
 * @param {string} chosen @param {(value: T) => unknown} choose
 */
export function select(label, options, chosen, choose) {
  const items = options.map(([value, name]) => h("option", { value, selected: value === chosen }, name));
  return h("select", { "aria-label": label, change: (event) => attempt(() => choose(event.target.value)) }, items);
}

/** @param {Api.ProjectFolder[]} projects @param {string} chosen @param {(id: string) => unknown} choose */
export function projectFilter(projects, chosen, choose) {
  /** @type {[string, string][]} */
  const options = projects.map(({ id, name }) => [id, name]);
  return select("Project", [["", "All projects"], ...options], chosen, choose);
}

/** A text box. @param {string} label @param {Attributes} [attributes] */
export const field = (label, attributes) => h("input", { placeholder: label, "aria-label": label, ...attributes });

/** @param {string} label @param {string} text */
export function editor(label, text) {
  const rows = Math.min(Math.max(text.split("\n").length + 1, 3), 24);
  return h("textarea", { "aria-label": label, rows, spellcheck: "false" }, text);
}

/** Its body is built when it is first opened. @param {string} kind @param {Child} summary @param {() => Child} body */
export function collapsible(kind, summary, body, open = false) {
  const build = () => void (node.open && node.children.length < 2 && node.append(h("div", "body", body())));
  const node = h("details", { class: kind, open, toggle: build }, h("summary", {}, summary));
  build();
  return node;
}

/** Replaces any that is open. @param {string} title @param {Child[]} content */
export function dialog(title, ...content) {
  document.querySelector("dialog")?.remove();
  /** @type {HTMLDialogElement} */
  const node = h("dialog", { "aria-label": title, close: () => node.remove() });
  fill(
    node,
    h(
      "div",
      "stack",
      heading(
        title,
        button("Close", () => node.close()),
      ),
      content,
    ),
  );
  document.body.appendChild(node).showModal();
  return node;
}

/** A button that a double tap on what was there before cannot press. @type {typeof button} */
export function guardedButton(label, action, kind) {
  const node = button(label, action, kind);
  node.disabled = true;
  setTimeout(() => (node.disabled = false), INPUT_DELAY_MS);
  return node;
}

/** @param {() => unknown} action @returns {Attributes} */
export const onEnter = (action) => ({
  keydown: (event) => event.key === "Enter" && !event.isComposing && (event.preventDefault(), attempt(action)),
});

/** @param {Child} title @param {Child[]} tools */
export const heading = (title, ...tools) => h("header", "heading", h("h1", {}, title), h("div", "tools", tools));

/** @param {string} title @param {Child[]} content */
export const card = (title, ...content) => h("section", "card", h("h2", {}, title), content);

/** @param {string} text */
export const empty = (text) => h("p", "empty", text);

/** @param {Child} text @param {string} [kind] */
export const badge = (text, kind = "") => h("span", `badge ${kind}`, text);

/** @param {string[][]} figures Each is a name and its value. */
export function tiles(figures) {
  const tile = (/** @type {string[]} */ [name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value));
  return h("dl", "tiles", figures.map(tile));
}

/** @param {Child[]} head @param {Child[][]} rows @param {string} [kind] */
export function table(head, rows, kind = "") {
  /** @param {"th" | "td"} tag @param {Child[]} cells */
  const row = (tag, cells) =>
    h(
      "tr",
      {},
      cells.map((cell) => h(tag, {}, cell)),
    );
  const body = h(
    "tbody",
    {},
    rows.map((cells) => row("td", cells)),
  );
  return h("div", "scrolls", h("table", kind, h("thead", {}, row("th", head)), body));
}
