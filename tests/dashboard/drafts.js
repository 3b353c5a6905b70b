// Nothing that the user typed or chose is lost, and the page shows only what the session has. The script of the model is
// in tests/it/dashboard/browser.rs, which checks the files and the requests afterwards.

import assert from "node:assert/strict";
import { click, inspect, sees, visit } from "./browser.js";

await visit(async (page, errors) => {
  const question = page.getByRole("region", { name: "Question" });
  const box = page.getByLabel("Prompt");
  const dialog = page.getByRole("dialog");
  const prompt = async (text) => {
    await box.fill(text);
    await box.press("Enter");
  };
  const next = async (text) => {
    await sees(page.locator(".transcript"), text);
    await sees(question, "Taking 2 of 2 parts.");
  };
  await sees(page, "of context");
  await page.route("**/request", (route) => route.abort(), { times: 1 });
  await page.getByLabel("Mode").selectOption("plan");
  await sees(page, "does not answer");
  assert.equal(await page.getByLabel("Mode").inputValue(), "default");
  await prompt("Begin");

  await click(question, "Edit");
  await question.getByLabel("Proposed text").fill("the user's\n");
  await page.reload();
  await click(question, "Allow");

  await question.getByLabel("Take hunk 2 of a.txt").uncheck();
  await question.getByRole("textbox", { name: "Why is this part left out?" }).fill("Too short");
  await box.fill("Half a prompt");
  await click(page, "Usage", "link");
  await sees(page, "Waiting for you: Begin");
  assert.match(await page.title(), /Your answer is needed/);
  await page.reload();
  await click(page, "Live", "link");
  await sees(question, "Taking 1 of 2 parts.");
  assert.equal(await box.inputValue(), "Half a prompt");
  await click(question, "Deny");

  await next("You said no");
  await question.getByLabel("Take a.txt").uncheck();
  await click(question, "Allow");
  await next("You left out hunk 2 of a.txt.");
  assert.equal(await page.getByText("allowed in part").count(), 0);
  await page.setViewportSize({ width: 360, height: 640 });
  await question.getByText("Always allow").click();
  await page.waitForFunction(() => {
    const save = [...document.querySelectorAll(".always button")][0]?.getBoundingClientRect();
    return save?.bottom <= document.querySelector(".scroller").getBoundingClientRect().bottom + 1;
  });
  await question.getByLabel("Or say what to do instead").fill("Mind the tabs");
  await click(question, "Allow");

  await click(question, "Answer");
  await sees(page, "Choose or write an answer first");
  await question.getByLabel("Your own answer").fill("Green");
  await question.getByLabel("Your own answer").press("Enter");

  await sees(page.locator(".output"), "printing");
  await page.reload();
  await sees(page.locator(".output"), "printing");
  await sees(page, "Todos 0/1 · Weigh the hive");
  await inspect(page, "working");
  await click(page, "Interrupt");
  await sees(page, "Interrupted.");

  await page.getByLabel("Agent").selectOption("agent-1");
  await prompt("Too late");
  await sees(page, "No agent called agent-1 is running");
  assert.equal(await box.inputValue(), "Too late");
  await page.getByLabel("Agent").selectOption("lead");

  await prompt("/cost");
  await sees(dialog, "claude-sonnet-4-5");
  await inspect(page, "cost");
  await click(dialog, "Close");
  await prompt("!echo from-the-shell");
  await sees(page.locator(".output"), "from-the-shell");
  await page.getByLabel("Pictures").setInputFiles(`${import.meta.dirname}/../../assets/dashboard/icon.png`);
  await page.getByAltText("Remove this picture").waitFor();
  await box.fill("Look at @edi");
  await click(page, "@edited.txt");
  await box.press("Enter");
  await sees(page, "I see it.");

  await page.goto(page.url().split("#")[0] + "#/sessions?search=quagga");
  await sees(page, "1 of 1 session");
  await click(page, "Live", "link");
  await sees(page, "I see it.");
  await prompt("/diff session");
  await click(dialog.locator(".file", { hasText: "quagga" }), "Take back");
  await click(page.getByRole("dialog", { name: "Take back" }), "Take back");
  await sees(page, "Undid changes to a.txt");
  await prompt("/rewind");
  await click(dialog, "Conversation");
  await sees(page, "Rewound 1 turn.");
  await page.waitForFunction(() => document.querySelector("textarea").value.startsWith("Look at @edited.txt"));
  // The request that was cut, and the one that was refused.
  assert.equal(errors.splice(0).length, 2);
});
