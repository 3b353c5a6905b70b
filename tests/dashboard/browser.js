// Chromium on the dashboard. The arguments are its address, and the markup that the scripted model writes.
//
// SCREENSHOTS=FOLDER saves every page that is checked. ASSETS_FROM_DISK=1 spares a build after a change to the pages.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { chromium } from "playwright-core";

export const [address, markup] = process.argv.slice(2);
const { SCREENSHOTS, ASSETS_FROM_DISK } = process.env;
const QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"];
const [DESKTOP, PHONE] = [
  { width: 1200, height: 860 },
  { width: 360, height: 740 },
];

/** Fails if a script throws, the content policy is broken, or anything but the dashboard is asked for. */
export async function visit(steps) {
  const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
  const browser = await chromium.launch({ executablePath, args: QUIET });
  const page = await browser.newPage({ viewport: DESKTOP });
  const errors = [];
  page.setDefaultTimeout(60_000);
  page.on("pageerror", (error) => errors.push(error.stack));
  page.on("console", (message) => message.type() === "error" && errors.push(message.text()));
  await page.route(
    (url) => url.origin !== new URL(address).origin,
    (route) => {
      errors.push(`asked for ${route.request().url()}`);
      return route.abort();
    },
  );
  if (ASSETS_FROM_DISK) {
    const file = (route) => `${import.meta.dirname}/../../assets/dashboard/${route.request().url().split("/").pop()}`;
    await page.route("**/assets/**", (route) => route.fulfill({ path: file(route) }));
  }
  try {
    await page.goto(address);
    await steps(page, errors);
  } catch (error) {
    console.error(errors, await page.locator("body").innerText());
    throw error;
  } finally {
    await browser.close();
  }
  assert.deepEqual(errors, []);
}

/** Checks that the page has run no markup and fits a phone, and that it has a dark form. */
export async function inspect(page, name) {
  assert.equal(await page.locator("main script, main img[src=x], a[href^=javascript]").count(), 0, name);
  assert.match(await page.title(), /longrein$/);
  const backgrounds = new Set();
  for (const [form, size, colorScheme] of [
    ["phone", PHONE, "dark"],
    ["desk", DESKTOP, "light"],
  ]) {
    await page.setViewportSize(size);
    await page.emulateMedia({ colorScheme });
    if (SCREENSHOTS) await page.screenshot({ path: `${SCREENSHOTS}/${name}-${form}.png` });
    const widths = await page.locator("html, .scroller").evaluateAll((all) => all.map((each) => each.scrollWidth));
    assert.ok(Math.max(...widths) <= size.width, `${name} is ${widths} wide on a ${form}`);
    backgrounds.add(await page.evaluate(() => getComputedStyle(document.documentElement).backgroundColor));
  }
  assert.equal(backgrounds.size, 2);
}

export const click = (scope, name, role = "button") => scope.getByRole(role, { name, exact: true }).first().click();
export const sees = (scope, text) => scope.getByText(text).filter({ visible: true }).first().waitFor();
