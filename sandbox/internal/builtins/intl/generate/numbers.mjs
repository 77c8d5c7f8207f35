import { byPlural, currencies, numberPattern, range, tabulate, widths } from "./common.mjs";

// Stands for every code that CLDR does not know.
const unknownCurrency = "ZZZ";

/**
 * @param {Intl.NumberFormatPart[]} parts
 * @param {string} type
 */
const valueOf = (parts, type) => parts.find((part) => part.type === type)?.value ?? "";

/**
 * How one style writes numbers, in full and in compact notation.
 * @param {string} locale
 * @param {Intl.NumberFormatOptions} style
 */
function shape(locale, style) {
  const scale = style.style === "percent" ? 100 : 1;
  /** @param {Intl.NumberFormatOptions} options */
  function signed(options) {
    const plain = new Intl.NumberFormat(locale, { ...style, ...options });
    const plus = new Intl.NumberFormat(locale, { ...style, ...options, signDisplay: "always" });
    return (/** @type {number} */ n) => [plain.formatToParts(n / scale), plain.formatToParts(-n / scale), plus.formatToParts(n / scale)].map(numberPattern);
  }
  /** @param {"short" | "long"} compactDisplay */
  function compact(compactDisplay) {
    /** @type {Intl.NumberFormatOptions} */
    const options = { notation: "compact", compactDisplay, minimumFractionDigits: 0, maximumFractionDigits: 1, useGrouping: false };
    const format = new Intl.NumberFormat(locale, { ...style, ...options });
    const patterns = signed(options);
    return range(21).map((magnitude) => {
      const digits = valueOf(format.formatToParts((2 * 10 ** magnitude) / scale), "integer").length;
      const shift = magnitude + 1 - digits;
      const counts = digits === 1 ? [1, 1.5, 2, 5, 2.5] : [1, 2, 5, 2.5].map((last) => 2 * 10 ** (digits - 1) + last);
      const form = (/** @type {number} */ count) => patterns(count * 10 ** shift);
      return { shift, forms: byPlural(locale, form, counts), exactlyOne: digits === 1 ? form(1) : undefined };
    });
  }
  const format = new Intl.NumberFormat(locale, { ...style, minimumFractionDigits: 1 });
  const parts = format.formatToParts(1234567890.5);
  return {
    group: valueOf(parts, "group"),
    decimal: valueOf(parts, "decimal"),
    higherGroups: parts.filter((part) => part.type === "integer").at(-2)?.value.length,
    groupsFrom: valueOf(format.formatToParts(1234 / scale), "group") ? 4 : 5,
    standard: signed({})(2),
    compact: { short: compact("short"), long: compact("long") },
  };
}

/** @param {string} locale */
export function numbers(locale) {
  /** @type {Record<string, ReturnType<typeof shape>>} */
  const shapes = { decimal: shape(locale, {}), percent: shape(locale, { style: "percent" }) };
  /** @type {string[]} */
  const looks = [];
  /**
   * Currencies share a shape if their patterns and the ends of their symbols are alike.
   * @param {string} currency
   * @param {"symbol" | "narrowSymbol" | "code"} currencyDisplay
   */
  function symbol(currency, currencyDisplay) {
    /** @type {Intl.NumberFormatOptions} */
    const style = { style: "currency", currency, currencyDisplay };
    const parts = new Intl.NumberFormat(locale, { ...style, minimumFractionDigits: 1 }).formatToParts(-12345);
    const accounted = new Intl.NumberFormat(locale, { ...style, currencySign: "accounting" }).formatToParts(-1);
    const text = valueOf(parts, "currency");
    const look = [numberPattern(parts), numberPattern(accounted), valueOf(parts, "group"), valueOf(parts, "decimal"), /^\p{S}/u.test(text), /\p{S}$/u.test(text)].join();
    if (!looks.includes(look)) {
      shapes[`standard${looks.length}`] = shape(locale, style);
      shapes[`accounting${looks.length}`] = shape(locale, { ...style, currencySign: "accounting" });
      looks.push(look);
    }
    return { text: text === currency ? undefined : text, shape: looks.indexOf(look) };
  }
  const scientific = new Intl.NumberFormat(locale, { notation: "scientific" });
  return {
    shapes,
    nan: valueOf(scientific.formatToParts(NaN), "nan"),
    exponent: valueOf(scientific.formatToParts(0.1), "exponentSeparator"),
    exponentMinus: valueOf(scientific.formatToParts(0.1), "exponentMinusSign"),
    currencies: tabulate([...currencies, unknownCurrency], (currency) => ({
      digits: new Intl.NumberFormat(locale, { style: "currency", currency }).resolvedOptions().maximumFractionDigits,
      symbols: tabulate(/** @type {const} */ (["symbol", "narrowSymbol", "code"]), (display) => symbol(currency, display)),
    })),
  };
}

/** @param {string} locale */
export function currencyNames(locale) {
  /** @param {string} currency */
  const named = (currency) => new Intl.NumberFormat(locale, { style: "currency", currency, currencyDisplay: "name", minimumFractionDigits: 0, maximumFractionDigits: 1 });
  return tabulate([...currencies, unknownCurrency], (currency) => {
    const format = named(currency);
    return byPlural(locale, (count) => {
      const all = format.formatToParts(count);
      const name = all.findLast((part) => part.type === "currency"); // Node gives the Turkish lira a symbol as well
      const parts = all.filter((part) => part.type !== "currency" || part === name);
      return numberPattern(parts).replace("{currency}", (field) => (currency === unknownCurrency ? field : `{currency:${valueOf(parts, "currency")}}`));
    });
  });
}

const rates = `kilometer-per-hour mile-per-hour meter-per-second mile-per-gallon liter-per-kilometer
  byte-per-second kilobyte-per-second megabyte-per-second gigabyte-per-second kilobit-per-second megabit-per-second gigabit-per-second`.split(/\s+/);

/** @param {string} locale */
export const units = (locale) =>
  tabulate([...Intl.supportedValuesOf("unit"), ...rates], (unit) =>
    tabulate(widths, (unitDisplay) => {
      const format = new Intl.NumberFormat(locale, { style: "unit", unit, unitDisplay });
      return byPlural(locale, (count) => numberPattern(format.formatToParts(count)));
    }),
  );
