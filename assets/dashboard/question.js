// Every kind of question that an agent can put to the user.

import { badge, button, collapsible, editor, field, fill, h, revealHidden } from "./dom.js";
import { markdown } from "./markdown.js";
import { review } from "./review.js";

/** @typedef {(answer: Api.Answer) => Promise<unknown>} Send */
/** @typedef {{ title: Child, body: Child, buttons: Child, no?: string }} Parts */

const CONFIRMATION_WORD = "confirm";
/** A click that was aimed at something else must not answer a question that has just appeared. */
const INPUT_DELAY_MS = 500;

/** The choices made before a proposal was revised, for the question that shows its new diff. */
let revised = { calls: "", leftOut: new Map() };

/** @param {string} agent @param {Api.Ask} ask @param {Api.MarkdownNode[]} planTree Only a plan has one. @param {Send} send */
export function questionCard(agent, ask, planTree, send) {
  const { title, body, buttons, no = "Deny" } = partsOf(ask, planTree, send);
  const comment = field("Or say what to do instead");
  const deny = button(no, () => send({ answer: "deny", comment: comment.value.trim() || null }), "danger");
  const answers = h("fieldset", { class: "answers", disabled: true }, buttons, h("div", "no", comment, deny));
  setTimeout(() => (answers.disabled = false), INPUT_DELAY_MS);
  const head = h("h2", {}, agent !== "lead" && badge(agent, "in_progress"), title);
  return h("section", { class: "card question", "aria-label": "Question" }, head, body, answers);
}

/** @param {Api.Ask} ask @param {Api.MarkdownNode[]} planTree @param {Send} send @returns {Parts} */
function partsOf({ question, calls }, planTree, send) {
  switch (question.kind) {
    case "approval":
      return approval(question, calls.join(), send);
    case "plan":
      return plan(question.plan, planTree, send);
    case "choices":
      return choices(question.choices, send);
    case "blocked":
      return blocked(question, send);
  }
}

/** @param {Api.Approval} question @param {string} calls @param {Send} send @returns {Parts} */
function approval({ tool, title, preview, reasons, rules, risk, can_try }, calls, send) {
  const leftOut = revised.calls === calls ? revised.leftOut : new Map();
  revised = { calls: "", leftOut: new Map() };
  /** @param {number} file @param {string} text */
  const revise = (file, text) => {
    revised = { calls, leftOut };
    return send({ answer: "revise", file, text });
  };
  const changes = preview.shape === "changes" ? review(preview, leftOut, revise) : null;
  const word = field(`Type "${CONFIRMATION_WORD}" to go ahead`, { autocapitalize: "none", autocomplete: "off" });

  /** @param {string[]} saved */
  function allow(saved) {
    const confirmation = risk === null ? null : word.value.trim();
    if (confirmation !== null && confirmation !== CONFIRMATION_WORD) {
      word.focus();
      throw new Error(`Not allowed yet: the word is "${CONFIRMATION_WORD}".`);
    }
    return send({ answer: "allow", rejected: changes?.rejections() ?? [], rules: saved, confirmation });
  }

  const ruleBox = editor("Rules", rules.join("\n"));
  const saveRules = () =>
    allow(
      ruleBox.value
        .split("\n")
        .map((rule) => rule.trim())
        .filter(Boolean),
    );
  const always = () => [
    h("small", {}, "For this project, one rule a line:"),
    ruleBox,
    button("Save and allow", saveRules),
  ];
  const otherReasons = reasons.filter(({ text }) => text !== risk);
  const spans = reasons.flatMap(({ span }) => (span ? [span] : []));
  return {
    title: preview.shape === "changes" && preview.output !== null ? "Keep what the command changed?" : `Allow ${tool}?`,
    body: [
      preview.shape === "text" && h("pre", {}, revealHidden(preview.text)),
      preview.shape === "command" && [
        command(preview.command, spans),
        h("small", {}, "Runs in ", revealHidden(preview.cwd)),
      ],
      preview.shape === "changes" &&
        preview.output !== null && [command(title), h("pre", "output", preview.output || "(no output)")],
      changes?.node,
      otherReasons.length > 0 &&
        h(
          "ul",
          "reasons",
          otherReasons.map(({ text }) => h("li", {}, revealHidden(text))),
        ),
      risk !== null && [h("p", "note error", "High risk: ", revealHidden(risk)), word],
    ],
    buttons: [
      button("Allow", () => allow([]), "primary"),
      can_try && button("Try it first", () => send({ answer: "try" })),
      rules.length > 0 &&
        collapsible("aside always", ["Always allow ", h("code", {}, revealHidden(rules.join(", ")))], always),
    ],
  };
}

/** @param {string} text @param {Span[]} [spans] */
const command = (text, spans) => h("pre", "command", revealHidden(text, spans));

/** @param {string} text @param {Api.MarkdownNode[]} tree @param {Send} send @returns {Parts} */
function plan(text, tree, send) {
  const box = editor("Plan", text);
  const body = h("div", {}, markdown(tree));
  const approve = (/** @type {Api.Mode} */ mode) => () => send({ answer: "plan", plan: box.value, mode });
  return {
    title: "Go ahead with this plan?",
    body,
    buttons: [
      button("Approve", approve("default"), "primary"),
      button("Approve and accept edits", approve("acceptEdits")),
      button("Edit the plan", () => fill(body, box)),
    ],
    no: "Keep planning",
  };
}

/** @param {Api.Choice[]} asked @param {Send} send @returns {Parts} */
function choices(asked, send) {
  const forms = asked.map(({ question, options, multiple }) => {
    const boxes = options.map(({ label }) =>
      h("input", { type: multiple ? "checkbox" : "radio", name: "option", value: label }),
    );
    const own = field("Your own answer", { input: () => multiple || boxes.forEach((box) => (box.checked = false)) });
    const labels = options.map(({ label, description }, at) => {
      const change = () => multiple || (own.value = "");
      return h("label", { class: "option", change }, boxes[at], h("strong", {}, label), h("small", {}, description));
    });
    return {
      node: h("form", { class: "stack", submit: (event) => event.preventDefault() }, h("p", {}, question), labels, own),
      chosen: () => [...boxes.filter((box) => box.checked), own].map((box) => box.value.trim()).filter(Boolean),
    };
  });
  const answer = () => send({ answer: "chosen", answers: forms.map((form) => form.chosen()) });
  const buttons = button("Answer", answer, "primary");
  return { title: "The agent asks", body: forms.map((form) => form.node), buttons, no: "Skip" };
}

/** @param {Extract<Api.Question, { kind: "blocked" }>} question @param {Send} send @returns {Parts} */
function blocked({ command: stopped, what, grant, then }, send) {
  const [kind, target] = Object.entries(grant ?? {})[0] ?? [];
  const grantText =
    typeof target === "object"
      ? `${target.name} (${target.hosts.join(", ")})`
      : `${kind === "write" ? "writing to" : `the ${kind}`} ${target}`;
  const outcome = {
    continues: "The command is waiting, and goes on after your answer.",
    runs_again: "After a yes, the command runs again.",
    next_command:
      "Part of the command may have taken effect, so it is not run again. A yes holds for the model's next command; " +
      "outside the sandbox, only if that is the same one.",
  }[then];
  return {
    title: "The sandbox stopped a command",
    body: [
      command(stopped),
      h("p", {}, "It stopped ", revealHidden(what), "."),
      grant && h("small", {}, "Allowing it opens ", revealHidden(grantText), "."),
      h("p", {}, outcome),
    ],
    buttons: [
      grant && button("Allow", () => send({ answer: "grant", always: false }), "primary"),
      grant && button("Always allow", () => send({ answer: "grant", always: true })),
      then !== "continues" && button("Run outside the sandbox", () => send({ answer: "unconfined" }), "danger"),
    ],
  };
}
