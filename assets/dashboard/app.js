// The layout, and routing from an address to its page.

import { get, isRemote, link } from "./api.js";
import { errorMessage, fill, h } from "./dom.js";
import { livePage } from "./live.js";
import { memoryPage } from "./memory.js";
import { connect, pairingIn } from "./pairing.js";
import { banner, keepRefreshing, setPage } from "./running.js";
import { sessionPage } from "./session.js";
import { sessionsPage } from "./sessions.js";
import { settingsPage } from "./settings.js";
import { tasksPage } from "./tasks.js";
import { usagePage } from "./usage.js";

/** @type {[string, Page][]} */
const PAGES = [
  ["Live", livePage],
  ["Sessions", (context) => (context.parts.length ? sessionPage : sessionsPage)(context)],
  ["Usage", usagePage],
  ["Tasks", tasksPage],
  ["Memory", memoryPage],
  ["Settings", settingsPage],
];

const navigation = h("nav", { "aria-label": "Pages" });
const main = h("main");
let pageAbort = new AbortController();

async function show() {
  document.querySelector("dialog")?.close();
  pageAbort.abort();
  pageAbort = new AbortController();
  const { signal } = pageAbort;
  main.ariaBusy = "true";
  /** @type {Child} */
  let content;
  try {
    const [path, query] = location.hash.slice(2).split("?");
    const [wanted, ...parts] = path.split("/").map(decodeURIComponent);
    /** @type {Api.About} */
    const about = await get(["about"]);
    if (signal.aborted) return;
    const pages = PAGES.filter(([name]) =>
      name === "Live" ? about.live || (wanted === "live" && parts.length) : about.access === "full",
    );
    const [title, page] = pages.find(([name]) => name.toLowerCase() === wanted) ?? pages[0];
    const tab = (/** @type {string} */ name) =>
      h("a", { href: link([name.toLowerCase()]), "aria-current": name === title && "page" }, name);
    fill(
      navigation,
      pages.map(([name]) => tab(name)),
    );
    setPage(title);
    content = await page({ about, parts, query: new URLSearchParams(query), signal });
  } catch (error) {
    content = h("p", { class: "note error", role: "alert" }, errorMessage(error));
  }
  if (signal.aborted) return;
  fill(main, content).ariaBusy = "false";
  scrollTo(0, 0);
}

const icon = h("img", { src: import.meta.resolve("./icon.svg"), alt: "" });
const brand = h("a", { class: "brand", href: "#/" }, icon, "longrein");
document.body.append(h("header", "top", h("div", {}, brand, navigation)), banner, main);
addEventListener("hashchange", () => pairingIn(location.hash) && location.reload());
try {
  if (isRemote) await connect(main);
  addEventListener("hashchange", show);
  keepRefreshing();
  show();
} catch (error) {
  fill(main, h("p", "note error", errorMessage(error)));
}
