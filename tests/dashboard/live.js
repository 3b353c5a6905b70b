// A running session, whose script is in tests/it/dashboard/browser.rs. That test checks the files afterwards.

import assert from "node:assert/strict";
import { click, inspect, markup, sees, visit } from "./browser.js";

// Lets the steps cut the stream, as a tunnel that drops would.
function makeBreakable() {
  const { fetch } = window;
  window.fetch = (url, options) => {
    if (!url.startsWith("/api/live?")) return fetch(url, options);
    if (window.isDown) return Promise.reject(new TypeError("down"));
    window.stream = new AbortController();
    return fetch(url, { ...options, signal: AbortSignal.any([options.signal, window.stream.signal]) });
  };
}

async function whileDisconnected(page, meanwhile) {
  await page.evaluate(() => window.stream.abort((window.isDown = true)));
  await sees(page, "Not connected");
  await meanwhile();
  await page.evaluate(() => (window.isDown = false));
  await page.getByText("Not connected").waitFor({ state: "detached" });
}

await visit(async (page) => {
  const question = page.getByRole("region", { name: "Question" });
  const prompt = async (text) => {
    await page.getByLabel("Prompt").fill(text);
    await page.getByLabel("Prompt").press("Enter");
  };
  await page.addInitScript(makeBreakable);
  await page.reload();
  await sees(page, "of context");
  await inspect(page, "live");
  await prompt("Number the herons");

  await question.getByLabel("Take hunk 2 of a.txt").uncheck();
  await question.getByRole("textbox", { name: "Why is this part left out?" }).fill("Keep the second");
  await sees(page.locator(".markdown"), markup);
  assert.deepEqual(await question.locator("mark").allInnerTexts(), ["one", "1", "two", "2"]);
  await whileDisconnected(page, () => {});
  await sees(question, "Taking 1 of 2 parts.");
  await inspect(page, "review");
  await whileDisconnected(page, () => click(question, "Allow"));

  await sees(question, "proposed");
  assert.equal(await question.count(), 1);
  assert.equal(await page.locator(".said.user").count(), 1);
  await sees(page, "allowed in part");
  await click(question, "Edit");
  await question.getByLabel("Proposed text").fill("revised\n");
  await click(question, "Show the new diff");
  await sees(question.locator(".added"), "revised");
  await click(question, "Allow");

  await sees(question, "U+202E");
  await inspect(page, "command");
  await question.getByLabel("Or say what to do instead").fill("Not that name");
  await click(question, "Deny");

  await sees(question, "High risk");
  await click(question, "Allow");
  await sees(page, "Not allowed yet");
  await inspect(page, "risk");
  await question.getByLabel('Type "confirm" to go ahead').fill("confirm");
  await click(question, "Allow");

  await question.getByLabel("Blue").check();
  await inspect(page, "choices");
  await click(question, "Answer");

  await click(question, "Try it first");
  await sees(question.locator(".added"), "tried");
  await sees(question.locator(".output"), "printed");
  await inspect(page, "tried");
  await click(question, "Allow");

  await sees(question, "e.txt");
  await click(question, "Allow");
  await sees(question, "The sandbox stopped a command");
  await inspect(page, "blocked");
  await click(question, "Allow");
  await sees(page, "All settled.");

  await page.getByLabel("Mode").selectOption("plan");
  await sees(page, "plan mode");
  await prompt("Plan it");
  await sees(question.locator("ol > li"), "Leap");
  await inspect(page, "plan");
  await click(question, "Edit the plan");
  await question.getByLabel("Plan").fill("1. Look\n2. Leap\n3. Land");
  await click(question, "Approve");

  await sees(page.locator(".markdown strong"), "Half a reply");
  await page.getByLabel("Prompt").fill("For later");
  await click(page, "Queue");
  await sees(page.locator(".queued"), "For later");
  await whileDisconnected(page, () => {});
  await sees(page.locator(".markdown strong"), "Half a reply");
  assert.deepEqual(await page.locator(".markdown h3").allInnerTexts(), ["Begun"]);
  await inspect(page, "streaming");
  await click(page, "Withdraw");
  await page.locator(".queued").waitFor({ state: "detached" });
  await click(page, "Interrupt");
  await sees(page, "Interrupted.");
  await page.getByText("Half a reply").nth(1).waitFor({ state: "detached" });
  await sees(page, "Half a reply");
});
