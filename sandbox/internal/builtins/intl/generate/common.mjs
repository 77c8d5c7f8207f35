export const widths = /** @type {const} */ (["long", "short", "narrow"]);

/**
 * Makes an object with the given keys.
 * @template {string | number} K
 * @template V
 * @param {readonly K[]} keys
 * @param {(key: K) => V} value
 */
export const tabulate = (keys, value) => Object.fromEntries(keys.map((key) => [key, value(key)]));

/**
 * Turns a formatted number into a pattern, with {number} for the digits and {currency} for a symbol or name.
 * @param {{type: string, value: string}[]} parts
 */
export function numberPattern(parts) {
  const fields = parts.map(({ type, value }) => {
    if (["integer", "group", "decimal", "fraction"].includes(type)) return "{number}";
    if (type === "currency") return "{currency}";
    return type === "literal" ? value : `{${type}:${value}}`;
  });
  return fields.join("").replace(/(\{number\})+/, "{number}");
}

/**
 * Tabulates by plural category, leaving out the forms that are the same as "other".
 * @template V
 * @param {string} locale
 * @param {(count: number) => V} form
 */
export function byPlural(locale, form, counts = [1, 2, 5, 1e6, 2.5]) {
  const rules = pluralRules(locale);
  const forms = Object.fromEntries(counts.map((count) => [rules.select(count), form(count)]));
  const other = JSON.stringify(forms.other);
  return Object.fromEntries(Object.entries(forms).filter(([category, value]) => category === "other" || JSON.stringify(value) !== other));
}

/** @type {Record<string, Intl.PluralRules>} */
const knownRules = {};
/** @param {string} locale */
const pluralRules = (locale) => (knownRules[locale] ??= new Intl.PluralRules(locale));

/** @param {number} length */
export const range = (length) => Array.from({ length }, (_, i) => i);

const letters = [..."ABCDEFGHIJKLMNOPQRSTUVWXYZ"];
export const letterPairs = letters.flatMap((first) => letters.map((second) => first + second));

const currencyNames = new Intl.DisplayNames("en", { type: "currency", fallback: "none" });
export const currencies = letterPairs.flatMap((pair) => letters.map((last) => pair + last)).filter((code) => currencyNames.of(code));
