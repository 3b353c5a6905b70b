// Each step of an agent: a model request, and the calls that it led to.

import { bar, colour, legend } from "./charts.js";
import { card, empty, h, table } from "./dom.js";
import { dollars, duration, number, promptTokens, sum, time } from "./format.js";

/** @param {Api.Entry[]} entries */
export function timeline(entries) {
  /** @type {{ request: Api.Entry & Api.RequestMetrics, results: Api.CallResult[] }[]} */
  const steps = [];
  for (const entry of entries) {
    if (entry.type === "reply" || entry.type === "aside") steps.push({ request: entry, results: [] });
    if (entry.type === "result") steps.findLast((step) => step.request.type === "reply")?.results.push(entry);
  }
  if (!steps.length) return empty("This agent made no requests.");

  const tokens = steps.map(({ request: { usage } }) =>
    slices(0, {
      "cache read": usage.cache_read,
      "cache write": usage.cache_write,
      input: usage.input,
      output: usage.output,
    }),
  );
  const costs = steps.map(({ request }) => slices(0, { cost: request.cost_usd ?? 0 }));
  const times = steps.map(({ request: { first_token_ms, duration_ms }, results }) => {
    const waiting = first_token_ms ?? 0;
    const calls = sum(results.map((result) => result.duration_ms));
    return slices(3, { "first token": waiting, "rest of the reply": duration_ms - waiting, calls });
  });
  const [tokenBars, costBars, timeBars] = [tokens, costs, times].map((all) => {
    const most = all.reduce((top, each) => Math.max(top, sum(each.map((slice) => slice.value))), 0);
    return all.map((each) => bar(each, most));
  });

  const rows = steps.map(({ request, results }, at) => {
    const tools = [...new Set(results.map((result) => result.tool))].join(", ");
    const calls = results.length > 0 && ` + ${duration(sum(results.map((result) => result.duration_ms)))} in calls`;
    return [
      [
        h("strong", {}, `${at + 1}. ${request.type === "aside" ? "Beside the conversation" : tools || "Reply"}`),
        h("small", {}, `${time(request.at)} · ${request.model}`),
      ],
      [`${number(promptTokens(request.usage))} in, ${number(request.usage.output)} out`, tokenBars[at]],
      [request.cost_usd === null ? "unpriced" : dollars(request.cost_usd), costBars[at]],
      [duration(request.duration_ms), calls, timeBars[at]],
    ];
  });
  const head = ["Step", ["Tokens", legend(tokens.flat())], "Cost", ["Latency", legend(times.flat())]];
  return card("Steps", table(head, rows, "timeline"));
}

/** @param {number} firstColour @param {Record<string, number>} values */
const slices = (firstColour, values) =>
  Object.entries(values).map(([name, value], at) => ({ name, value, colour: colour(firstColour + at) }));
