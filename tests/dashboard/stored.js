// Every page of `longrein dashboard`, on the store that `fill` in tests/it/dashboard/browser.rs makes.

import assert from "node:assert/strict";
import { click, inspect, markup, sees, visit } from "./browser.js";

await visit(async (page) => {
  await sees(page, "50 of 62 sessions");
  await sees(page, "holds nothing readable");
  await inspect(page, "sessions");
  await click(page, "Show more");
  await sees(page, "62 of 62 sessions");
  await page.getByRole("searchbox").fill("ONERROR tidy");
  await sees(page, "1 of 1 session");
  await inspect(page, "search");

  await page.getByText("Tidy the notes").click();
  await sees(page.locator(".markdown"), markup);
  await sees(page.locator(".markdown li li"), "within");
  await sees(page.locator(".markdown td"), "notes.txt");
  assert.deepEqual(await page.locator(".markdown s").allInnerTexts(), ["struck"]);
  assert.deepEqual(await page.locator(".markdown td").allInnerTexts(), ["notes.txt", "a | b"]);
  assert.deepEqual(await page.locator(".markdown code").allInnerTexts(), ["code", "a ` b"]);
  assert.deepEqual(await page.locator(".markdown a").allInnerTexts(), ["a picture"]);
  assert.equal(await page.locator(".markdown img").count(), 0);
  await inspect(page, "transcript");
  await click(page, "Calls", "link");
  await page.getByText("exit 3", { exact: true }).click();
  await sees(page.locator(".output"), markup);
  await inspect(page, "calls");
  await click(page, "Changes", "link");
  await sees(page.locator(".added"), markup);
  await inspect(page, "changes");
  await click(page, "Timeline", "link");
  await sees(page, "2. Edit, Bash");
  assert.equal(await page.locator(".timeline tbody tr").count(), 4);
  await inspect(page, "timeline");
  await click(page, "Team", "link");
  await page.getByText("Test the parser.").click();
  await sees(page.locator(".rewound"), "a prompt that was rewound");
  await sees(page.locator(".entry:not(.rewound)"), "Rewound 1 turn.");
  await sees(page.locator(".entry:not(.rewound)"), "Renamed.");
  await inspect(page, "teammate");

  await click(page, "Usage", "link");
  await sees(page, "openai/gpt-5");
  assert.equal(await page.locator(".plot > div").count(), 60);
  await inspect(page, "usage");
  await page.getByLabel("Period").selectOption("7");
  await page.waitForFunction(() => document.querySelectorAll(".plot > div").length === 14);
  await page.getByLabel("Day").fill("2020-01-01");
  await sees(page, "Nothing to show for this period.");
  assert.equal(await page.getByText("openai/gpt-5").count(), 0);

  await click(page, "Tasks", "link");
  await page.getByText("Release it").click();
  await sees(page, "Depends on #3, #4");
  await sees(page.locator(".task"), markup);
  await sees(page, "The API moved.");
  assert.equal(await page.locator(".graph path").count(), 5);
  await inspect(page, "tasks");

  await click(page, "Memory", "link");
  await sees(page, markup);
  await click(page.locator(".row", { hasText: "Mondays" }), "Edit");
  await page.getByLabel("Text").fill("The herons are counted on Fridays.");
  await inspect(page, "memory");
  await click(page, "Save");
  await sees(page.locator(".what"), "Fridays");
  await click(page.locator(".row", { hasText: markup }), "Forget");
  await click(page, "Yes, forget");
  await sees(page, "Forgotten");
  await page.locator(".row", { hasText: markup }).waitFor({ state: "detached" });
  await click(page, "Undo");
  await page.getByRole("button", { name: "Undo" }).waitFor({ state: "detached" });
  await click(page.locator(".row", { hasText: markup }), "Forget");
  await click(page, "Yes, forget");
  await page.locator(".row", { hasText: markup }).waitFor({ state: "detached" });
  await sees(page, "Files (in use)");
  await page.getByLabel("Filter").fill("fridays herons");
  await sees(page.locator(".what"), "Fridays");

  await click(page, "Settings", "link");
  await sees(page, "max_turns");
  await inspect(page, "settings");
});
