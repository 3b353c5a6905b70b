// Numbers and times in words.

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const dateTimes = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
const times = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" });

export const number = (/** @type {number} */ count) => compact.format(count);
export const dateTime = (/** @type {string} */ at) => dateTimes.format(new Date(at));
export const time = (/** @type {string} */ at) => times.format(new Date(at));
export const words = (/** @type {string} */ name) => name.replaceAll("_", " ");
export const sum = (/** @type {number[]} */ values) => values.reduce((total, value) => total + value, 0);
export const dollars = (/** @type {number} */ usd) => `$${usd.toFixed(usd > 0 && usd < 0.01 ? 4 : 2)}`;
export const promptTokens = (/** @type {Api.Usage} */ usage) => usage.input + usage.cache_read + usage.cache_write;

/** @param {number} count @param {string} noun */
export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

/** @param {number} part @param {number} whole */
export const percent = (part, whole) => (whole ? `${Math.round((100 * part) / whole)}%` : "–");

/** @param {number} ms */
export function duration(ms) {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  return ms < 120_000 ? `${(ms / 1000).toFixed(1)} s` : `${Math.round(ms / 60_000)} min`;
}

/** An unknown price is not the same as none. @param {Omit<Api.Spend, "usage">} spend */
export function cost({ priced_usd, unpriced }) {
  if (!unpriced) return dollars(priced_usd);
  return priced_usd ? `${dollars(priced_usd)}+` : "unpriced";
}

/** @param {Api.Spend[]} spends @returns {Api.Spend} */
export function total(spends) {
  const of = (/** @type {keyof Api.Usage} */ kind) => sum(spends.map((spend) => spend.usage[kind]));
  return {
    usage: { input: of("input"), output: of("output"), cache_read: of("cache_read"), cache_write: of("cache_write") },
    priced_usd: sum(spends.map((spend) => spend.priced_usd)),
    unpriced: sum(spends.map((spend) => spend.unpriced)),
  };
}

/** The tiles that say what was spent. @param {Api.Spend} spend */
export const spendFigures = (spend) => [
  ["Cost", cost(spend)],
  ["Tokens in", number(promptTokens(spend.usage))],
  ["Tokens out", number(spend.usage.output)],
  ["Cache hits", percent(spend.usage.cache_read, promptTokens(spend.usage))],
];
