// Every kind of question that an agent can put to the user.

import {
  INPUT_DELAY_MS,
  attempt,
  badge,
  button,
  collapsible,
  editor,
  field,
  fill,
  h,
  onEnter,
  revealHidden,
} from "./dom.js";
import { forget, kept, recall, remember } from "./drafts.js";
import { markdown } from "./markdown.js";
import { review } from "./review.js";

/**
 * @typedef {(answer: Api.Answer) => Promise<unknown>} Send
 * @typedef {{ title: Child, body: Child, buttons: Child, no?: string, reasons?: () => string[] }} Parts
 * @typedef {object} Context
 * @property {string} agent
 * @property {string} key Starts the key of each draft. It stays the same when a revised proposal is asked about.
 * @property {Api.MarkdownNode[]} planTree Only a plan has one.
 * @property {Api.Mode} usualMode
 * @property {Send} send
 * @property {(text: string) => Promise<unknown>} say Steers the agent that asks.
 */

const CONFIRMATION_WORD = "confirm";

/** An Allow that waits for the user's own text to take the place of the model's. @type {{ key: string, file: number, text: string, rules: string[] } | undefined} */
let pendingAllow;

/** @param {Api.Ask} ask @param {Context} context */
export function questionCard({ question }, context) {
  const { agent, key, say } = context;
  /** @type {HTMLInputElement} */
  const comment = kept(
    `${key}comment`,
    field(
      "Or say what to do instead",
      onEnter(() => comment.value.trim() && deny()),
    ),
  );
  /** A comment reaches the model with any answer. @type {Send} */
  async function send(answer) {
    if (answer.answer === "revise") return context.send(answer);
    if (answer.answer !== "deny" && comment.value.trim()) {
      await say(comment.value.trim());
      remember(`${key}comment`, (comment.value = ""));
    }
    await context.send(answer);
    forget(key);
  }
  const { title, body, buttons, no = "Deny", reasons } = partsOf(question, { ...context, send });
  const deny = () =>
    send({
      answer: "deny",
      comment: [comment.value.trim(), ...(reasons?.() ?? [])].filter(Boolean).join("\n") || null,
    });
  const answers = h(
    "fieldset",
    { class: "answers", disabled: true },
    buttons,
    h("div", "no", comment, button(no, deny, "danger")),
  );
  setTimeout(() => (answers.disabled = false), INPUT_DELAY_MS);
  const head = h("h2", {}, agent !== "lead" && badge(agent, "in_progress"), title);
  return h("section", { class: "card question", "aria-label": "Question" }, head, body, answers);
}

/** @param {Api.Question} question @param {Context} context @returns {Parts} */
function partsOf(question, context) {
  switch (question.kind) {
    case "approval":
      return approval(question, context);
    case "plan":
      return plan(question.plan, context);
    case "choices":
      return choices(question.choices, context);
    case "blocked":
      return blocked(question, context.send);
  }
}

/** @param {Api.Approval} question @param {Context} context @returns {Parts} */
function approval({ tool, title, preview, reasons, rules, risk, can_try }, { key, send }) {
  /** @param {number} file @param {string} text */
  const revise = (file, text) => send({ answer: "revise", file, text });
  const changes = preview.shape === "changes" ? review(preview, key, revise, () => yes.focus()) : null;
  /** @type {HTMLInputElement} */
  const word = kept(
    `${key}word`,
    field(`Type "${CONFIRMATION_WORD}" to go ahead`, {
      autocapitalize: "none",
      autocomplete: "off",
      ...onEnter(() => allow([])),
    }),
  );
  const yes = button("Allow", () => allow([]), "primary");

  /** @param {string[]} saved */
  function allow(saved) {
    const confirmation = risk === null ? null : word.value.trim();
    if (confirmation !== null && confirmation !== CONFIRMATION_WORD) {
      word.focus();
      throw new Error(`Not allowed yet: the word is "${CONFIRMATION_WORD}".`);
    }
    const edit = changes?.edits().at(0);
    if (!edit) return send({ answer: "allow", rejected: changes?.rejections() ?? [], rules: saved, confirmation });
    pendingAllow = { key, ...edit, rules: saved };
    return revise(edit.file, edit.text).catch((error) => {
      pendingAllow = undefined;
      throw error;
    });
  }

  const pending = pendingAllow?.key === key ? pendingAllow : undefined;
  if (pending) pendingAllow = undefined;
  const isAsMeant = pending && changes?.hasEveryChoice && !changes.edits().some(({ file }) => file === pending.file);
  if (isAsMeant) queueMicrotask(() => attempt(() => allow(pending.rules)));

  const ruleBox = kept(`${key}rules`, editor("Rules", rules.join("\n")));
  const saveRules = () =>
    allow(
      ruleBox.value
        .split("\n")
        .map((rule) => rule.trim())
        .filter(Boolean),
    );
  const always = () => {
    const save = button("Save and allow", saveRules);
    requestAnimationFrame(() => save.scrollIntoView({ block: "nearest" }));
    return [h("small", {}, "For this project, one rule a line:"), ruleBox, save];
  };
  const otherReasons = reasons.filter(({ text }) => text !== risk);
  const spans = reasons.flatMap(({ span }) => (span ? [span] : []));
  const output = preview.shape === "changes" ? preview.output : null;
  return {
    title: output === null ? `Allow ${tool}?` : "Keep what the command changed?",
    body: [
      pending && !isAsMeant && h("p", "note warning", "Your edit has changed the parts. Check them, and allow again."),
      preview.shape === "text" && h("pre", {}, revealHidden(preview.text)),
      preview.shape === "command" && [
        command(preview.command, spans),
        h("small", {}, "Runs in ", revealHidden(preview.cwd)),
      ],
      output !== null && command(title),
      changes?.node,
      output !== null && h("pre", "output", output || "(no output)"),
      otherReasons.length > 0 &&
        h(
          "ul",
          "reasons",
          otherReasons.map(({ text }) => h("li", {}, revealHidden(text))),
        ),
      risk !== null && [h("p", "note error", "High risk: ", revealHidden(risk)), word],
    ],
    buttons: [
      yes,
      can_try && button("Try it first", () => send({ answer: "try" })),
      rules.length > 0 &&
        collapsible("aside always", ["Always allow ", h("code", {}, revealHidden(rules.join(", ")))], always),
    ],
    reasons: changes?.reasons,
  };
}

/** @param {string} text @param {Span[]} [spans] */
const command = (text, spans) => h("pre", "command", revealHidden(text, spans));

/** @param {string} text @param {Context} context @returns {Parts} */
function plan(text, { key, planTree, usualMode, send }) {
  const box = kept(`${key}plan`, editor("Plan", text));
  const body = h("div", {}, box.value === text ? markdown(planTree) : box);
  const approve = (/** @type {Api.Mode} */ mode) => () => send({ answer: "plan", plan: box.value, mode });
  return {
    title: "Go ahead with this plan?",
    body,
    buttons: [
      button("Approve", approve(usualMode), "primary"),
      button("Approve and accept edits", approve("acceptEdits")),
      button("Edit the plan", () => fill(body, box)),
    ],
    no: "Keep planning",
  };
}

/** @param {Api.Choice[]} asked @param {Context} context @returns {Parts} */
function choices(asked, { key, send }) {
  const forms = asked.map(({ question, options, multiple }, number) => {
    const ticked = recall(`${key}ticked ${number}`, [""]);
    const boxes = options.map(({ label }) =>
      h("input", {
        type: multiple ? "checkbox" : "radio",
        name: "option",
        value: label,
        checked: ticked.includes(label),
      }),
    );
    const labelsTicked = () => boxes.filter((box) => box.checked).map((box) => box.value);
    /** @type {HTMLInputElement} */
    const own = kept(
      `${key}own ${number}`,
      field(
        "Your own answer",
        onEnter(() => answer()),
      ),
    );
    /** @param {Event} event */
    const input = ({ target }) => {
      if (!multiple && target === own) boxes.forEach((box) => (box.checked = false));
      if (!multiple && target !== own) remember(`${key}own ${number}`, (own.value = ""));
      remember(`${key}ticked ${number}`, labelsTicked());
    };
    const labels = options.map(({ label, description }, at) =>
      h("label", "option", boxes[at], h("strong", {}, label), h("small", {}, description)),
    );
    return {
      node: h(
        "form",
        { class: "stack", input, submit: (event) => event.preventDefault() },
        h("p", {}, question),
        labels,
        own,
      ),
      chosen: () => [...labelsTicked(), own.value.trim()].filter(Boolean),
    };
  });
  const answer = () => {
    const open = forms.find((form) => !form.chosen().length);
    if (!open) return send({ answer: "chosen", answers: forms.map((form) => form.chosen()) });
    open.node.scrollIntoView({ block: "nearest" });
    throw new Error("Choose or write an answer first, or skip the question.");
  };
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
