// Returns [question, answer] for seeded mixes of options, in every supported locale.
async function sweep(topic) {
  const locales = `en-US en-GB en-CA en-AU en-IN en-IE en-NZ en-SG en-ZA de-DE de-AT de-CH fr-FR fr-CA es-ES es-MX it-IT
    pt-BR pt-PT nl-NL sv-SE da-DK nb-NO fi-FI pl-PL ru-RU ja-JP zh-CN zh-TW ko-KR hi-IN id-ID
    en de fr es it pt nl sv da nb no fi pl ru tr ja zh zh-Hans zh-Hant ko hi id`.split(/\s+/);
  let state = 1;
  const below = (n) => (state = (state * 48271) % 2147483647) % n;
  const pick = (...values) => values[below(values.length)];
  const word = (words) => pick(...words.split(" "));
  const maybe = (oneIn, value) => (below(oneIn) ? undefined : value);
  const width = () => word("long short narrow");
  const digits = () => word("numeric 2-digit");
  const amount = () => pick(1, -1) * pick(0, 1, 2, 5, 21, 1.5, 999.95, 1000, 1e6, 2e6, 1e9, Number(`${below(99999)}e${below(18) - 7}`), below(5000) / 8);

  const letters = { ru: "аАбеЕёийя", ja: "あアいかがカ山川田日本", zh: "张李王陈中文一阿北上", ko: "가나다김이박한", hi: "अआकखगमर" };
  const text = (locale) => Array.from({ length: 1 + below(3) }, () => pick(...pick("aAbB", "aeinovwyzIZ", "0129 -_.", "éèäÄöüñåøæçłşı", letters[locale.slice(0, 2)] ?? "ae"))).join("");

  const questions = {
    number: () => [
      "NumberFormat",
      {
        style: word("decimal percent currency currency unit"),
        currency: word("USD EUR GBP JPY CHF INR BRL SEK CAD AUD CNY KRW PLN XOF KWD ZAR BTC"),
        currencyDisplay: maybe(3, word("code name narrowSymbol")),
        currencySign: maybe(5, "accounting"),
        unit: word("day hour kilogram megabyte celsius kilometer-per-hour liter"),
        unitDisplay: width(),
        notation: maybe(2, word("compact compact compact scientific engineering")),
        compactDisplay: word("short long"),
        signDisplay: maybe(4, word("always never exceptZero negative")),
        useGrouping: maybe(5, pick(true, false, "min2")),
        minimumIntegerDigits: maybe(9, 2),
        minimumFractionDigits: maybe(4, below(3)),
        maximumFractionDigits: maybe(4, below(5)),
        minimumSignificantDigits: maybe(9, 1 + below(3)),
        maximumSignificantDigits: maybe(7, 1 + below(5)),
        roundingMode: maybe(5, word("ceil floor expand trunc halfCeil halfFloor halfTrunc halfEven")),
        roundingPriority: maybe(12, word("morePrecision lessPrecision")),
        trailingZeroDisplay: maybe(9, "stripIfInteger"),
      },
      "formatToParts",
      amount(),
    ],
    date() {
      const style = () => word("full long medium short");
      const fields = {
        weekday: maybe(3, width()),
        year: maybe(2, digits()),
        month: maybe(2, pick(width(), digits())),
        day: maybe(2, digits()),
        ...pick({}, { hour: digits() }, { hour: digits(), minute: digits() }, { minute: digits(), second: digits() }, { hour: digits(), minute: digits(), second: digits(), fractionalSecondDigits: maybe(3, 1 + below(3)) }),
        timeZoneName: maybe(3, word("short long shortOffset longOffset")),
      };
      const options = {
        ...pick(fields, fields, { dateStyle: pick(undefined, style(), style()), timeStyle: maybe(2, style()) }),
        hourCycle: maybe(3, word("h11 h12 h23 h24")),
        timeZone: word("UTC America/New_York America/Los_Angeles America/Sao_Paulo America/Phoenix Europe/London Europe/Dublin Europe/Paris Europe/Berlin Asia/Tokyo Asia/Kolkata Asia/Shanghai Asia/Dubai Australia/Sydney Pacific/Auckland Pacific/Honolulu Africa/Lagos Etc/GMT+3"),
      };
      return ["DateTimeFormat", options, word("format formatToParts"), 1e12 + below(8e8) * 1001];
    },
    collation: (locale) => [
      "Collator",
      { numeric: maybe(3, true), sensitivity: maybe(2, word("base accent case")), caseFirst: maybe(5, word("upper lower")), ignorePunctuation: maybe(7, true) },
      "compare",
      text(locale),
      text(locale),
    ],
    words: () =>
      pick(
        ["PluralRules", { type: word("cardinal ordinal") }, "select", pick(below(30), below(2000), 1e6, 3e6)],
        ["PluralRules", { minimumFractionDigits: maybe(2, 1) }, "select", amount()],
        ["ListFormat", { type: word("conjunction disjunction unit"), style: width() }, "formatToParts", Array.from({ length: below(6) }, () => word("Ana Inés ocho hielo"))],
        ["RelativeTimeFormat", { style: width(), numeric: word("always auto") }, "formatToParts", pick(below(7) - 3, amount()), word("year quarter month weeks day hour minute second")],
        ["DisplayNames", { type: "region" }, "of", word("US DE JP BR ZZ QQ")],
      ),
  };

  const cases = [];
  for (const locale of locales) {
    for (let i = 0; i < 300; i++) {
      const question = questions[topic](locale);
      const [name, options, method, ...args] = question;
      cases.push([`${locale} ${JSON.stringify(question)}`, await outcome(() => new Intl[name](locale, options)[method](...args))]);
    }
  }
  return cases;
}
