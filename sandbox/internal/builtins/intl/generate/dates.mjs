import { range, tabulate, widths } from "./common.mjs";

const digits = ["numeric", "2-digit"];
const cycles = ["h11", "h12", "h23", "h24"];
const styles = ["full", "long", "medium", "short"];
const zoneStyles = /** @type {const} */ (["short", "long", "shortOffset", "longOffset"]);

// Probe i falls in month i % 12, on weekday i % 7 and at hour i. Its other fields have one digit.
const probes = range(24).map((i) => {
  const first = new Date(Date.UTC(2003, i % 12, 1)).getUTCDay();
  return Date.UTC(2003, i % 12, 1 + ((i - first + 7) % 7), i, 4, 5);
});
/** @type {Record<string, number>} */
const listLengths = { month: 12, weekday: 7, hour: 24, dayPeriod: 24 };

/**
 * Every way to give or leave out each option. A key, as dates.go builds it, is the values in order.
 * @param {Record<string, readonly string[]>} choices
 * @returns {Record<string, string | undefined>[]}
 */
const combinations = (choices) =>
  Object.entries(choices).reduce((all, [name, values]) => all.flatMap((some) => [undefined, ...values].map((value) => ({ ...some, [name]: value }))), [{}]);

/** @param {object} options */
const key = (options) => Object.values(options).join();

/** @param {string} locale */
export function dates(locale) {
  /** @type {string[]} */
  const lists = [];
  /** @type {Record<string, string>} */
  const seen = {};

  /**
   * A field that is looked up carries the index of its list; any other, its width.
   * @param {Intl.DateTimeFormatOptions} options
   */
  function pattern(options) {
    const format = new Intl.DateTimeFormat(locale, { ...options, timeZone: "UTC" });
    const zoneStyle = options.timeZoneName ?? (options.timeStyle === "full" ? "long" : "short");
    const look = JSON.stringify([zoneStyle, [0, 8, 12, 13].map((i) => format.formatToParts(probes[i]))]);
    if (seen[look]) return seen[look];
    const samples = probes.map((probe) => format.formatToParts(probe));
    const fields = samples[0].map(({ type, value }, at) => {
      if (type === "literal") return value;
      if (type === "timeZoneName") return `{${type}:${zoneStyle}}`;
      if (!listLengths[type]) return `{${type}:${value.length}}`;
      const list = JSON.stringify(samples.slice(0, listLengths[type]).map((parts) => parts[at].value));
      if (!lists.includes(list)) lists.push(list);
      return `{${type}:${lists.indexOf(list)}}`;
    });
    return (seen[look] = fields.join(""));
  }

  /**
   * @param {Record<string, string | undefined>[]} all
   * @param {(options: Record<string, string | undefined>) => string} value
   */
  const table = (all, value) => Object.fromEntries(all.map((options) => [key(options), value(options)]));

  const days = combinations({ weekday: widths, year: digits, month: [...digits, ...widths], day: digits }).slice(1);
  const clocks = combinations({ weekday: widths, hour: digits, minute: digits, second: digits, timeZoneName: zoneStyles, hourCycle: cycles });
  /** @type {Intl.DateTimeFormatOptions} */
  const clock = { hour: "numeric", minute: "numeric", second: "numeric", fractionalSecondDigits: 1 }; // no weekday has a pattern with this
  const fraction = new Intl.DateTimeFormat(locale, { second: "numeric", fractionalSecondDigits: 1 }).formatToParts(0);
  return {
    days: table(days, pattern),
    joins: table(days, (day) => pattern({ ...day, ...clock }).replace(pattern(day), "{day}").replace(pattern(clock), "{clock}")),
    clocks: table(
      clocks.filter((options) => options.hour || !options.hourCycle),
      (options) => (options.weekday || options.hour || options.minute || options.second ? pattern(options) : `{timeZoneName:${options.timeZoneName}}`),
    ),
    styles: table(combinations({ dateStyle: styles, timeStyle: styles, hourCycle: cycles }), pattern),
    hourCycle: new Intl.DateTimeFormat(locale, clock).resolvedOptions().hourCycle,
    decimal: fraction[1].value,
    lists: lists.map((list) => JSON.parse(list)),
  };
}

/** @typedef {{timeZone: string, at: number}} ZoneSample */

/**
 * @param {string} locale
 * @param {string} timeZone
 * @param {(typeof zoneStyles)[number]} timeZoneName
 */
function zoneNamer(locale, timeZone, timeZoneName) {
  const format = new Intl.DateTimeFormat(locale, { timeZone, timeZoneName });
  return (/** @type {number} */ at) => format.formatToParts(at).find((part) => part.type === "timeZoneName")?.value ?? "";
}

/**
 * Describes each zone, and samples each distinct name. A zone's offset tells its name
 * back to the year `since`, before which the same offset went by another.
 * @param {string[]} names
 */
export function zones(names) {
  /** @type {ZoneSample[]} */
  const samples = [];
  /** @type {string[]} */
  const looks = [];

  /** @param {string} name */
  function describe(name) {
    const id = new Intl.DateTimeFormat("en", { timeZone: name }).resolvedOptions().timeZone;
    const namers = /** @type {const} */ (["longOffset", "long", "short"]).map((style) => zoneNamer("en", name, style));
    /** @type {Record<number, number>} */
    const byOffset = {};
    for (let year = 2030; year >= 1970; year--) {
      for (const at of [Date.UTC(year, 6, 15), Date.UTC(year, 0, 15)]) {
        const look = namers.map((namer) => namer(at)).join();
        const [, sign, hours = 0, minutes = 0] = /^GMT(?:([+-])(\d+):(\d+))?/.exec(look) ?? [];
        const offset = (sign === "-" ? -60 : 60) * (Number(hours) * 60 + Number(minutes));
        if (offset in byOffset && looks[byOffset[offset]] !== look) return { name, id, since: year + 1, byOffset };
        if (!looks.includes(look)) {
          looks.push(look);
          samples.push({ timeZone: name, at });
        }
        byOffset[offset] = looks.indexOf(look);
      }
    }
    return { name, id, since: 1970, byOffset };
  }

  const real = names.filter((name) => name !== "Factory");
  return { byName: Object.fromEntries(real.map((name) => [name.toLowerCase(), describe(name)])), samples };
}

/**
 * @param {string} locale
 * @param {ZoneSample[]} samples
 */
export const zoneNames = (locale, samples) => samples.map(({ timeZone, at }) => tabulate(zoneStyles, (style) => zoneNamer(locale, timeZone, style)(at)));
