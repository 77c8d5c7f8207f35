// Prints every table of locales.zip. The arguments are the names of the time zones.
// A pattern is text with fields in braces, as pattern.go reads it.
import { dates, zoneNames, zones } from "./dates.mjs";
import { currencyNames, numbers, units } from "./numbers.mjs";
import { lists, names, plurals, relativeTimes } from "./words.mjs";

// The first locale of each language also serves the bare language.
// Turkish has no region, because with one Node garbles the names of currencies.
const locales = `en-US en-GB en-CA en-AU en-IN en-IE en-NZ en-SG en-ZA de-DE de-AT de-CH fr-FR fr-CA es-ES es-MX it-IT
  pt-BR pt-PT nl-NL sv-SE da-DK nb-NO fi-FI pl-PL ru-RU tr ja-JP zh-CN zh-TW ko-KR hi-IN id-ID`.split(/\s+/);

const { byName, samples } = zones(process.argv.slice(2));
/** @type {Record<string, (locale: string) => unknown>} */
const topics = { numbers, currencyNames, units, dates, zoneNames: (locale) => zoneNames(locale, samples), plurals, lists, relativeTimes, names };

/** @type {{path: string, data: unknown}[]} */
const tables = [
  { path: "locales", data: locales },
  { path: "zones", data: byName },
  { path: "zoneIDs", data: Intl.supportedValuesOf("timeZone") },
];
for (const locale of locales) {
  for (const [topic, table] of Object.entries(topics)) tables.push({ path: `${locale}/${topic}`, data: table(locale) });
}
process.stdout.write(JSON.stringify(tables));
