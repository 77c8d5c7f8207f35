import { byPlural, currencies, letterPairs, numberPattern, range, tabulate, widths } from "./common.mjs";

/** @param {string} locale */
export const plurals = (locale) =>
  tabulate(/** @type {const} */ (["cardinal", "ordinal"]), (type) => {
    const whole = new Intl.PluralRules(locale, { type });
    const decimal = new Intl.PluralRules(locale, { type, minimumFractionDigits: 1 });
    return {
      categories: whole.resolvedOptions().pluralCategories,
      integers: range(200).map((n) => whole.select(n)),
      millions: whole.select(1e6),
      zeroFractions: type === "cardinal" ? range(3).map((n) => decimal.select(n)) : undefined,
      fractions: range(3).map((n) => decimal.select(n + 0.5)),
    };
  });

/** @param {string} locale */
export const lists = (locale) =>
  tabulate(/** @type {const} */ (["conjunction", "disjunction", "unit"]), (type) =>
    tabulate(widths, (style) => {
      const format = new Intl.ListFormat(locale, { type, style });
      const [, pair] = format.format(["@", "@"]).split("@");
      const [, start, middle, end] = format.format(["@", "@", "@", "@"]).split("@");
      return { pair, start, middle, end };
    }),
  );

/** @param {string} locale */
export const relativeTimes = (locale) =>
  tabulate(widths, (style) => {
    const numeric = new Intl.RelativeTimeFormat(locale, { style });
    const worded = new Intl.RelativeTimeFormat(locale, { style, numeric: "auto" });
    return tabulate(/** @type {const} */ (["year", "quarter", "month", "week", "day", "hour", "minute", "second"]), (unit) => ({
      past: byPlural(locale, (count) => numberPattern(numeric.formatToParts(-count, unit))),
      future: byPlural(locale, (count) => numberPattern(numeric.formatToParts(count, unit))),
      words: tabulate(
        [-2, -1, 0, 1, 2].filter((count) => worded.format(count, unit) !== numeric.format(count, unit)),
        (count) => worded.format(count, unit),
      ),
    }));
  });

/** @param {string} locale */
export function names(locale) {
  const codes = { region: letterPairs, language: letterPairs.map((pair) => pair.toLowerCase()), currency: currencies };
  return tabulate(/** @type {const} */ (["region", "language", "currency"]), (type) => {
    const known = new Intl.DisplayNames(locale, { type, fallback: "none" });
    return tabulate(codes[type], (code) => known.of(code));
  });
}
