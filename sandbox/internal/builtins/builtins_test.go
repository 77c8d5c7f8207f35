package builtins_test

import (
	"os"
	"strings"
	"testing"

	"github.com/dop251/goja"

	"github.com/fermata/fermata/sandbox/internal/builtins"
)

func TestMain(m *testing.M) {
	builtins.Setup()
	os.Exit(m.Run())
}

// newVM has a clock that stands at 1.5 s after the start, and random bytes that count up.
func newVM() *goja.Runtime {
	vm := goja.New()
	var next byte
	builtins.Install(vm, builtins.Hooks{
		Started: 86_400_000,
		Now:     func() int64 { return 86_401_500 },
		Random: func(data []byte) {
			for i := range data {
				data[i], next = next, next+1
			}
		},
	})
	return vm
}

// evaluate returns the awaited value of a script's last statement, or the error, as text.
func evaluate(source string) string {
	value, err := newVM().RunString(source)
	if err != nil {
		return err.Error()
	}
	if promise, ok := value.Export().(*goja.Promise); ok {
		value = promise.Result()
	}
	return value.String()
}

func expect(t *testing.T, cases [][2]string) {
	t.Helper()
	for _, c := range cases {
		if got := evaluate(c[0]); got != c[1] {
			t.Errorf("%s\n got %s\nwant %s", c[0], got, c[1])
		}
	}
}

func TestLazyGlobalsAreOrdinaryProperties(t *testing.T) {
	expect(t, [][2]string{
		{`const {value, ...flags} = Object.getOwnPropertyDescriptor(globalThis, "URL"); [value.name, JSON.stringify(flags)]`, `URL,{"writable":true,"enumerable":false,"configurable":true}`},
		{`Object.keys(globalThis).length`, "0"},
		{`Object.getPrototypeOf(globalThis) === Object.prototype`, "true"},
		{`const first = Buffer; globalThis.Buffer === first`, "true"},
		{`"use strict"; URL = 1; [URL, typeof URLSearchParams, globalThis.URL]`, "1,function,1"},
		{`delete globalThis.Intl; typeof Intl`, "undefined"},
		{`let crypto = 1; [crypto, typeof globalThis.crypto]`, "1,object"},
		{`["Array", "Intl", "URL"].every(name => Object.getOwnPropertyNames(globalThis).includes(name))`, "true"},
		{`typeof undefined; undefined = 1; undefined`, "undefined"},
		{`Object.getOwnPropertyDescriptor(Array.prototype, "sort").enumerable`, "false"},
	})
}

func TestRuntimesShareNothing(t *testing.T) {
	evaluate(`[].sort.mark = URL.mark = Intl.mark = 1; new Intl.PluralRules().resolvedOptions().pluralCategories[0] = "x"`)
	expect(t, [][2]string{{`[[].sort.mark, URL.mark, Intl.mark, new Intl.PluralRules().resolvedOptions().pluralCategories]`, ",,,one,other"}})
}

func TestTimeAndRandomnessComeFromTheHooks(t *testing.T) {
	expect(t, [][2]string{
		{`[performance.timeOrigin, performance.now()]`, "86400000,1500"},
		{`new Intl.DateTimeFormat().format()`, "1/2/1970"},
		{`crypto.randomUUID()`, "00010203-0405-4607-8809-0a0b0c0d0e0f"},
		{`const all = new Uint8Array(4); crypto.getRandomValues(all.subarray(1, 3)); all`, "0,0,1,0"},
	})
}

func TestScriptsSeeNoGoNames(t *testing.T) {
	got := evaluate(`
		const seen = new Set(), names = [];
		(function visit(value) {
			if (Object(value) !== value || seen.has(value)) return;
			seen.add(value);
			if (typeof value === "function") names.push(value.name);
			for (const key of Reflect.ownKeys(value)) Object.values(Object.getOwnPropertyDescriptor(value, key)).forEach(visit);
		})([globalThis, new Intl.NumberFormat()]);
		try { (1).toLocaleString("xx") } catch (error) { names.push(error.stack) }
		names.join()`)
	if !strings.Contains(got, "formatToParts") || strings.Contains(got, "fermata") {
		t.Errorf("names of functions: %s", got)
	}
}

// Node 20, from which the parity tests are recorded, lacks these or has them wrong.
func TestWhatIsNewerThanNode20(t *testing.T) {
	expect(t, [][2]string{
		{`Array.fromAsync([Promise.resolve(1), 2], async (n, i) => n * 10 + i)`, "10,21"},
		{`Array.fromAsync({length: 2, 0: "a", 1: Promise.resolve("b")})`, "a,b"},
		{`let n = 0; Array.fromAsync({[Symbol.asyncIterator]: () => ({next: async () => ({value: ++n, done: n > 2})})})`, "1,2"},
		{`[URL.parse("nope"), URL.parse("/b", "http://a")]`, ",http://a/b"},
		{`new Date(0).toLocaleTimeString("en-US", {hour12: false})`, "00:00:00"},
		{`new Date(432e5).toLocaleTimeString("en-GB", {hour12: true})`, "12:00:00 pm"},
		{`Symbol.dispose === Symbol.for("Symbol.dispose")`, "true"},
	})
}

func TestWhatIsUnsupportedSaysSo(t *testing.T) {
	for _, c := range [][2]string{
		{`(1).toLocaleString("ar-EG")`, `"ar-EG" is not supported; use one of en-US`},
		{`(1).toLocaleString(["th", "en"])`, `"th" is not supported`},
		{`"a".localeCompare("b", "de-u-co-phonebk")`, "is not supported"},
		{`new Intl.Collator("de", {collation: "phonebk"})`, "collation is not supported"},
		{`new Intl.NumberFormat("en", {numberingSystem: "arab"})`, "numberingSystem; use one of latn"},
		{`new Intl.NumberFormat("en", {roundingIncrement: 5})`, "roundingIncrement"},
		{`new Intl.NumberFormat("en", {style: "unit", unit: "foot-per-day"})`, `"foot-per-day" is not supported`},
		{`new Intl.DateTimeFormat("en", {calendar: "hebrew"})`, "calendar; use one of gregory"},
		{`new Intl.DateTimeFormat("en", {dayPeriod: "long"})`, "dayPeriod is not supported"},
		{`new Intl.DateTimeFormat("en", {timeZoneName: "longGeneric"})`, "timeZoneName; use one of short"},
		{`new Date(14e11).toLocaleString("en", {timeZone: "Europe/Istanbul", timeZoneName: "long"})`, "Europe/Istanbul in 2014 is not supported"},
		{`RegExp.$1`, "use the array that match or exec returns"},
	} {
		if got := evaluate(c[0]); !strings.Contains(got, c[1]) {
			t.Errorf("%s\n got %s\nwant %s", c[0], got, c[1])
		}
	}
}

func TestEveryTimeZoneLoads(t *testing.T) {
	expect(t, [][2]string{{
		`Intl.supportedValuesOf("timeZone").filter(timeZone => new Date(178e10).toLocaleString("en", {timeZone, timeZoneName: "long"})).length > 400`,
		"true",
	}})
}

func BenchmarkInstall(b *testing.B) {
	b.ReportAllocs()
	for b.Loop() {
		builtins.Install(goja.New(), builtins.Hooks{})
	}
}

func BenchmarkScripts(b *testing.B) {
	const rows = `const rows = Array.from({length: 10000}, (_, i) => ({n: i * 7919 % 10007, s: "Item " + i * 7919 % 10007}));`
	for _, c := range [][2]string{
		{"SortByNumber", rows + `rows.sort((a, b) => a.n - b.n)`},
		{"SortByLocale", rows + `rows.sort((a, b) => a.s.localeCompare(b.s))`},
		{"SortByLocaleNumeric", rows + `rows.sort((a, b) => a.s.localeCompare(b.s, "en", {numeric: true}))`},
		{"Currency", `(1234.5).toLocaleString("en-US", {style: "currency", currency: "USD"})`},
		{"Date", `new Date(0).toLocaleString("en-US", {timeZone: "Asia/Tokyo"})`},
		{"URL", `new URL("https://a.example/?q=1").searchParams.get("q")`},
		{"Buffer", `Buffer.from("text").toString("base64")`},
	} {
		program := goja.MustCompile(c[0], c[1], false)
		b.Run(c[0], func(b *testing.B) {
			for b.Loop() {
				if _, err := newVM().RunProgram(program); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
