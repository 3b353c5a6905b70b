// Taking and leaving the parts of a proposed change.

import { fileTitle, hunkLines } from "./diff.js";
import { badge, button, editor, field, h } from "./dom.js";
import { counted } from "./format.js";

/**
 * @param {Extract<Api.Preview, { shape: "changes" }>} changes
 * @param {Map<string, string>} leftOut The parts that are switched off, each with its comment. A part is named by what
 * it changes, so the choice carries over to a revised proposal.
 * @param {(file: number, text: string) => unknown} revise
 */
export function review({ files, groups, proposals }, leftOut, revise) {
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
        input: () => leftOut.set(name, why.value),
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
    const edit = button("Edit", () => {
      edit.disabled = true;
      header.after(revision(proposal ?? "", (text) => revise(file, text)));
    });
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
      parts.filter((part) => part.file === file).map((part) => part.node),
    );
  }

  update();
  return {
    node: h("div", "stack", files.map(section), summary),
    rejections: () =>
      parts
        .filter(({ name }) => leftOut.has(name))
        .map(({ file, hunk, why }) => ({ file, hunk, comment: why.value.trim() || null })),
  };
}

/** @param {string} text @param {(text: string) => unknown} send */
function revision(text, send) {
  const box = editor("Proposed text", text);
  return h(
    "div",
    "revision",
    box,
    button("Show the new diff", () => send(box.value), "primary"),
  );
}
