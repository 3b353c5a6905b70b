// Charts of what was spent, and of how the work went.

import { get, link } from "./api.js";
import { colour, columns, legend, rows } from "./charts.js";
import { card, h, heading, projectFilter, select, tiles } from "./dom.js";
import {
  cost,
  counted,
  dollars,
  duration,
  number,
  percent,
  promptTokens,
  spendFigures,
  sum,
  total,
  words,
} from "./format.js";

const PERIODS = ["1", "7", "30", "90", "365"];
const DAY_MS = 86_400_000;
/** Rankings show this many. */
const TOP = 12;
const dayNames = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", timeZone: "UTC" });

/** @type {Page} */
export async function usagePage({ about, query }) {
  const filter = {
    days: PERIODS.find((days) => days === query.get("days")) ?? "30",
    project: query.get("project") ?? "",
    until: Date.parse(query.get("until") ?? "") ? (query.get("until") ?? "") : "",
  };
  const length = Number(filter.days);
  const days = Array.from(
    { length },
    (_, at) => new Date(Date.parse(filter.until || about.today) - (length - 1 - at) * DAY_MS),
  );
  const key = (/** @type {Date} */ day) => day.toISOString().slice(0, 10);
  /** @type {Api.Overview} */
  const overview = await get(["overview"], { project: filter.project, since: key(days[0]), until: filter.until });
  const { totals } = overview;

  const models = Object.entries(totals.models).sort(([, a], [, b]) => b.spend.priced_usd - a.spend.priced_usd);
  const spend = total(models.map(([, model]) => model.spend));
  const daily = days.map((day) => {
    const spends = overview.days[key(day)] ?? {};
    return { label: dayNames.format(day), spends, all: total(Object.values(spends)) };
  });
  const byDay = daily.map(({ label, spends, all }) => {
    const slices = models.map(([name], at) => ({ name, colour: colour(at), value: spends[name]?.priced_usd ?? 0 }));
    return { label, text: `${cost(all)}, ${number(promptTokens(all.usage) + all.usage.output)} tokens`, slices };
  });
  const cacheByDay = daily.map(({ label, all: { usage } }) => {
    const slices = [
      { name: "read from the cache", colour: colour(0), value: usage.cache_read / (promptTokens(usage) || 1) },
    ];
    return {
      label,
      text: `${percent(usage.cache_read, promptTokens(usage))} of ${number(promptTokens(usage))} tokens`,
      slices,
    };
  });
  const byModel = models.slice(0, TOP).map(([label, model], at) => {
    const text = `${counted(model.duration.count, "request")} · ${cost(model.spend)}`;
    return { label, text, slices: [{ name: label, colour: colour(at), value: model.spend.priced_usd }] };
  });
  const projects = Object.entries(overview.projects).sort(([, a], [, b]) => b.priced_usd - a.priced_usd);
  const byProject = projects.slice(0, TOP).map(([id, spent]) => {
    const label = about.projects.find((project) => project.id === id)?.name ?? id;
    return { label, text: cost(spent), slices: [{ name: label, colour: colour(0), value: spent.priced_usd }] };
  });
  const tools = Object.entries(totals.tools).sort(([, a], [, b]) => b.duration.count - a.duration.count);
  const byTool = tools.slice(0, TOP).map(([name, { outcomes, duration: took }]) => {
    const stack = success(name, outcomes, "done");
    return { ...stack, text: `${stack.text} · mean ${duration(took.sum_ms / (took.count || 1))}` };
  });
  const work = [
    success("Turns", totals.turns, "done"),
    success("Turns of sub-agents", totals.delegated_turns, "done"),
    success("Tasks on the board now", overview.tasks, "completed"),
    success("Approvals", totals.approvals, "allowed"),
  ].filter((stack) => stack.slices.length);

  const go = (/** @type {Partial<typeof filter>} */ change) =>
    location.assign(link(["usage"], { ...filter, ...change }));
  const period = select(
    "Period",
    PERIODS.map((each) => [
      each,
      each === "1" ? (filter.until ? "One day" : "Today") : `${filter.until ? "" : "Last "}${each} days`,
    ]),
    filter.days,
    (days) => go({ days }),
  );
  const unpriced = `A + marks a cost that leaves out unpriced requests: ${spend.unpriced} in this period.`;
  const retries = sum(models.map(([, model]) => model.retries + model.failovers));
  return [
    heading(
      "Usage",
      period,
      h("input", {
        type: "date",
        class: "day",
        "aria-label": "Day",
        value: filter.until,
        max: about.today,
        change: ({ target }) => go({ until: target.value, days: "1" }),
      }),
      projectFilter(about.projects, filter.project, (project) => go({ project })),
    ),
    tiles([...spendFigures(spend), ["Sessions", number(overview.sessions)], ["Retries", number(retries)]]),
    h(
      "div",
      "grid",
      card("Spend by day", columns(byDay, dollars)),
      card(
        "Cache hit rate",
        columns(cacheByDay, (share) => percent(share, 1), 1),
      ),
      card("Spend by model", rows(byModel, "together")),
      card("Spend by project", rows(byProject, "together")),
      card("Tool success", rows(byTool, "each"), legend(byTool.flatMap((stack) => stack.slices))),
      card("Task success", rows(work, "each"), legend(work.flatMap((stack) => stack.slices))),
    ),
    spend.unpriced > 0 && h("p", "foot", unpriced),
  ];
}

/** @param {string} label @param {Api.Counts} counts @param {string} good The outcome that counts as a success. */
function success(label, counts, good) {
  const ordered = Object.entries(counts).sort(([a], [b]) => Number(b === good) - Number(a === good));
  const slices = ordered.map(([outcome, value]) => ({ name: words(outcome), colour: outcome, value }));
  const all = sum(Object.values(counts));
  return { label, text: `${percent(counts[good] ?? 0, all)} of ${number(all)} ${good}`, slices };
}
