// The settings in force, each with where its value comes from.

import { get } from "./api.js";
import { card, empty, field, fill, h, heading, revealHidden, table } from "./dom.js";
import { counted } from "./format.js";

/** @type {Page} */
export async function settingsPage({ about }) {
  /** @type {Api.SettingsPage} */
  const { settings, untrusted } = await get(["settings"]);
  const body = h("div", "stack");
  const search = field("Filter", { type: "search", input: draw });

  function draw() {
    const wanted = search.value.toLowerCase();
    const found = settings.filter((it) =>
      `${it.key} ${formatValue(it.value)} ${it.source}`.toLowerCase().includes(wanted),
    );
    const { set, defaults } = Object.groupBy(found, ({ source }) => (source === "default" ? "defaults" : "set"));
    fill(
      body,
      set && section("Set", set),
      defaults && section("Defaults", defaults),
      !found.length && empty("No setting matches."),
    );
  }

  draw();
  const project = about.projects.find((each) => each.current)?.name;
  return [
    heading("Settings", search),
    h(
      "p",
      "about",
      `As longrein ${about.version} read them for ${project} when it started. Keys and passwords are masked.`,
    ),
    untrusted > 0 &&
      h("p", "note warning", `This folder is not trusted, so its settings lack ${counted(untrusted, "grant")}.`),
    body,
  ];
}

/** @param {unknown} value */
const formatValue = (value) => (value === null ? "(not set)" : JSON.stringify(value));

/** @param {string} title @param {Api.SettingRow[]} settings */
function section(title, settings) {
  const rows = settings.map(({ key, value, source }) => [
    h("code", {}, key),
    h("code", {}, revealHidden(formatValue(value))),
    h("small", {}, source),
  ]);
  return card(title, table(["Key", "Value", "Source"], rows, "settings"));
}
