// Taking and leaving the parts of a proposed change.

import { fileTitle, hunkLines } from "./diff.js";
import { badge, button, editor, field, fill, h, onEnter } from "./dom.js";
import { kept, recall, remember } from "./drafts.js";
import { counted } from "./format.js";

/**
 * @param {Extract<Api.Preview, { shape: "changes" }>} changes
 * @param {string} key Starts the key of each draft.
 * @param {(file: number, text: string) => unknown} revise
 * @param {() => void} moveOn What Enter does after a reason.
 */
export function review({ files, groups, proposals }, key, revise, moveOn) {
  /**
   * The parts that are switched off, each with its comment. A part is named by what it changes, so the choice carries
   * over to a revised proposal.
   * @type {Map<string, string>}
   */
  const leftOut = new Map(recall(`${key}left out`, []));
  const save = () => remember(`${key}left out`, [...leftOut]);
  /** @type {Map<number, HTMLTextAreaElement>} */
  const editors = new Map();
  /** A text box has no carriage returns. @param {number} file @param {string} text */
  const isEdited = (file, text) =>
    text.replace(/\n$/, "") !== (proposals[file] ?? "").replaceAll("\r\n", "\n").replace(/\n$/, "");
  const parts = files.flatMap(({ hunks }, file) =>
    (hunks.length ? hunks : [null]).map((hunk, at) => {
      const name = JSON.stringify([file, hunk?.old_start, hunk?.lines.filter((line) => line.kind !== "context")]);
      const label = `Take ${hunk ? `hunk ${at + 1} of ` : ""}${files[file].path}`;
      const box = h("input", {
        type: "checkbox",
        "aria-label": label,
        change: (event) => take(file, event.target.checked, name),
      });
      const why = field("Why is this part left out?", {
        value: leftOut.get(name),
        input: () => (leftOut.set(name, why.value), save()),
        ...onEnter(moveOn),
      });
      const bar = h(
        "div",
        "bar",
        hunk && hunks.length > 1 && h("label", {}, box, `Hunk ${at + 1} of ${hunks.length}`),
        why,
      );
      return { file, hunk: hunk && at, name, box, why, node: h("div", "part", bar, hunk && hunkLines(hunk)) };
    }),
  );
  const boxes = files.map(({ path }, file) => {
    const change = (/** @type {{ target: HTMLInputElement }} */ { target }) => take(file, target.checked);
    return h("input", { type: "checkbox", "aria-label": `Take ${path}`, change });
  });
  const summary = h("small");

  /** Files of one group go together, and whole. @param {number} file @param {boolean} taken @param {string} [only] */
  function take(file, taken, only) {
    for (const part of parts) {
      const isAffected = groups[file]
        ? groups[part.file] === groups[file]
        : part.file === file && (only ?? part.name) === part.name;
      if (isAffected && taken) leftOut.delete(part.name);
      else if (isAffected) leftOut.set(part.name, part.why.value);
    }
    update();
  }

  function update() {
    save();
    for (const { name, box, why, node } of parts) {
      box.checked = why.hidden = !leftOut.has(name);
      node.classList.toggle("left-out", !box.checked);
    }
    boxes.forEach((box, file) => {
      const taken = parts.filter((part) => part.file === file).map((part) => part.box.checked);
      box.checked = !taken.includes(false);
      box.indeterminate = !box.checked && taken.includes(true);
    });
    const count = parts.filter((part) => part.box.checked).length;
    summary.textContent = parts.length ? `Taking ${count} of ${counted(parts.length, "part")}.` : "No file changes.";
  }

  /** @param {Api.FileDiff} diff @param {number} file */
  function section(diff, file) {
    const proposal = proposals[file];
    const draft = `${key}text ${file}`;
    const revision = h("div", "revision");
    const open = () => {
      const box = kept(draft, editor("Proposed text", proposal ?? ""));
      editors.set(file, box);
      edit.disabled = true;
      fill(
        revision,
        box,
        button("Show the new diff", () => revise(file, box.value), "primary"),
      );
    };
    const edit = button("Edit", open);
    const begun = recall(draft, /** @type {string | null} */ (null));
    if (begun !== null && isEdited(file, begun)) open();
    const group = groups[file] && badge(`all or none of ${groups[file]}`, "warning");
    const header = h(
      "header",
      {},
      h("label", {}, boxes[file], fileTitle(diff)),
      group,
      typeof proposal === "string" && edit,
    );
    return h(
      "section",
      "file",
      header,
      revision,
      parts.filter((part) => part.file === file).map((part) => part.node),
    );
  }

  const gone = [...leftOut.keys()].filter((name) => !parts.some((part) => part.name === name));
  gone.forEach((name) => leftOut.delete(name));
  update();
  return {
    /** False if a part that was left out is no longer there as it was. */
    hasEveryChoice: !gone.length,
    edits: () =>
      [...editors].filter(([file, box]) => isEdited(file, box.value)).map(([file, box]) => ({ file, text: box.value })),
    reasons: () =>
      parts
        .filter(({ name, why }) => leftOut.has(name) && why.value.trim())
        .map(
          ({ file, hunk, why }) =>
            `${files[file].path}${hunk === null ? "" : `, hunk ${hunk + 1}`}: ${why.value.trim()}`,
        ),
    node: h("div", "stack", files.map(section), summary),
    rejections: () =>
      parts
        .filter(({ name }) => leftOut.has(name))
        .map(({ file, hunk, why }) => ({ file, hunk, comment: why.value.trim() || null })),
  };
}
