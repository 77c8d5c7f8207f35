package intl

import (
	"bytes"
	"cmp"
	"strings"
	"sync"
	"unicode"

	"github.com/dop251/goja"
	"golang.org/x/text/collate"
	"golang.org/x/text/language"
	"golang.org/x/text/unicode/norm"
)

// asciiOrder is CLDR's root order of the ASCII characters that count, with letters in lower case.
const asciiOrder = "\t\n\v\f\r _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$0123456789abcdefghijklmnopqrstuvwxyz"

// asciiRank is 0 for a byte that the quick comparison cannot handle.
var asciiRank = func() (rank [256]byte) {
	for i, c := range asciiOrder {
		rank[c], rank[unicode.ToUpper(c)] = byte(i+1), byte(i+1)
	}
	return rank
}()

// A tailoring is how a language departs from the root order.
type tailoring struct {
	rules      string              // the tag of x/text's rules
	movesASCII bool                // as "aa" in Danish
	first      *unicode.RangeTable // a script that goes before Latin, which x/text cannot express
}

var tailorings = map[string]tailoring{
	"da": {rules: "da", movesASCII: true},
	"es": {rules: "es"},
	"fi": {rules: "fi-u-co-standard"},
	"hi": {rules: "hi", first: unicode.Devanagari},
	"ja": {rules: "ja"},
	"ko": {rules: "ko", first: unicode.Hangul},
	"nb": {rules: "nb", movesASCII: true},
	"pl": {rules: "pl"},
	"ru": {rules: "ru", first: unicode.Cyrillic},
	"sv": {rules: "sv"},
	"tr": {rules: "tr", movesASCII: true},
	"zh": {rules: "zh", first: unicode.Han},
}

// A collator orders strings. It is comparable, and holds no state.
type collator struct {
	tailoring
	accents, cases                         bool // whether differences in these count
	numeric, upperFirst, ignorePunctuation bool
}

// Compare is localeCompare.
func Compare(vm *goja.Runtime, a, b string, locales, settings goja.Value) int {
	if goja.IsUndefined(locales) && goja.IsUndefined(settings) {
		return collator{accents: true, cases: true}.compare(a, b)
	}
	return readCollator(readOptions(vm, locales, settings)).compare(a, b)
}

func buildCollator(self instance, o *options) {
	c := readCollator(o)
	o.settle("usage", "sort", "search")
	readSensitivity(o.settle)
	o.report("ignorePunctuation", c.ignorePunctuation)
	o.report("collation", "default")
	o.report("numeric", c.numeric)
	readCaseFirst(o.settle, o.locale)
	self.method("compare", func(call goja.FunctionCall) any {
		return c.compare(call.Argument(0).String(), call.Argument(1).String())
	})
}

type chooser func(name string, allowed ...string) string

func readSensitivity(choose chooser) string {
	return choose("sensitivity", "variant", "base", "accent", "case")
}

func readCaseFirst(choose chooser, l *locale) string {
	if l.language == "da" {
		return choose("caseFirst", "upper", "lower", "false")
	}
	return choose("caseFirst", "false", "lower", "upper")
}

// readCollator reports nothing, as a sort may call it for every comparison.
func readCollator(o *options) collator {
	o.refuse("collation")
	if o.locale.language != "en" { // elsewhere, searching has rules of its own
		o.choice("usage", "sort")
	}
	sensitivity := readSensitivity(o.choice)
	c := collator{
		tailoring:         tailorings[o.locale.language],
		accents:           sensitivity == "variant" || sensitivity == "accent",
		cases:             sensitivity == "variant" || sensitivity == "case",
		numeric:           o.flag("numeric"),
		upperFirst:        readCaseFirst(o.choice, o.locale) == "upper",
		ignorePunctuation: o.flag("ignorePunctuation"),
	}
	switch o.locale.folder {
	case "zh-TW/":
		c.rules = "zh-Hant"
	case "fr-CA/":
		c.rules = "fr-CA"
	}
	return c
}

func (c collator) compare(a, b string) int {
	a, b = c.prepare(a), c.prepare(b)
	if !c.movesASCII && isPlain(a) && isPlain(b) {
		return c.comparePlain(a, b)
	}
	a, b = norm.NFD.String(a), norm.NFD.String(b)
	if order := c.compareScripts(a, b); order != 0 {
		return order
	}
	if c.cases && !c.accents { // the letters, and then their cases alone
		return cmp.Or(c.compareKeys(a, b, 1), c.compareKeys(withoutMarks(a), withoutMarks(b), 3))
	}
	switch {
	case c.cases:
		return c.compareKeys(a, b, 3)
	case c.accents:
		return c.compareKeys(a, b, 2)
	}
	return c.compareKeys(a, b, 1)
}

// prepare rewrites text so that the default options give the order that was asked for.
func (c collator) prepare(text string) string {
	if c.numeric {
		text = withCountedDigits(text)
	}
	if !c.ignorePunctuation && !c.upperFirst {
		return text
	}
	return strings.Map(func(r rune) rune {
		switch {
		case c.ignorePunctuation && (unicode.IsPunct(r) || unicode.IsSpace(r)):
			return -1
		case !c.upperFirst:
			return r
		case unicode.IsUpper(r):
			return c.casing().ToLower(r)
		}
		return c.casing().ToUpper(r)
	}, text)
}

func (c collator) casing() unicode.SpecialCase {
	if c.rules == "tr" {
		return unicode.TurkishCase
	}
	return nil
}

// withCountedDigits starts each run of digits with its length, so that 9 goes before 10.
func withCountedDigits(text string) string {
	const digits = "0123456789"
	counted := make([]byte, 0, 64)
	for {
		start := strings.IndexAny(text, digits)
		if start < 0 {
			return string(append(counted, text...))
		}
		rest := strings.TrimLeft(text[start:], digits)
		number := strings.TrimLeft(text[start:len(text)-len(rest)], "0")
		length := min(len(number), 999)
		counted = append(append(counted, text[:start]...), digits[length/100], digits[length/10%10], digits[length%10])
		counted, text = append(counted, number...), rest
	}
}

func withoutMarks(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.Is(unicode.Mn, r) {
			return -1
		}
		return r
	}, text)
}

func isPlain(text string) bool {
	for i := range len(text) {
		if asciiRank[text[i]] == 0 {
			return false
		}
	}
	return true
}

func (c collator) comparePlain(a, b string) int {
	for i := range min(len(a), len(b)) {
		if order := cmp.Compare(asciiRank[a[i]], asciiRank[b[i]]); order != 0 {
			return order
		}
	}
	if len(a) != len(b) || !c.cases {
		return cmp.Compare(len(a), len(b))
	}
	return strings.Compare(b, a) // they differ only in case, and lower case goes first
}

// compareScripts decides between strings whose first different letters are in the favoured script and in another.
func (c collator) compareScripts(a, b string) int {
	if c.first == nil {
		return 0
	}
	x, y := []rune(strings.ToLower(withoutMarks(a))), []rune(strings.ToLower(withoutMarks(b)))
	for i := range min(len(x), len(y)) {
		switch xFirst, yFirst := unicode.Is(c.first, x[i]), unicode.Is(c.first, y[i]); {
		case x[i] == y[i]:
		case xFirst == yFirst, !unicode.IsLetter(x[i]), !unicode.IsLetter(y[i]):
			return 0
		case xFirst:
			return -1
		default:
			return 1
		}
	}
	return 0
}

type ruleSet struct {
	rules string
	level int
}

// keyMakers keeps x/text's collators, which are slow to make and unsafe to share.
var keyMakers struct {
	sync.Mutex
	byRules map[ruleSet]*collate.Collator
	buffer  collate.Buffer
}

// compareKeys heeds letters at level 1, accents too at level 2, and case at level 3.
func (c collator) compareKeys(a, b string, level int) int {
	keyMakers.Lock()
	defer keyMakers.Unlock()
	set := ruleSet{c.rules, level}
	maker := keyMakers.byRules[set]
	if maker == nil {
		tag := must(language.Make(c.rules).SetTypeForKey("ks", "level"+padded(level, 1)))
		maker = collate.New(tag)
		if keyMakers.byRules == nil {
			keyMakers.byRules = map[ruleSet]*collate.Collator{}
		}
		keyMakers.byRules[set] = maker
	}
	keyMakers.buffer.Reset()
	return bytes.Compare(maker.KeyFromString(&keyMakers.buffer, a), maker.KeyFromString(&keyMakers.buffer, b))
}
