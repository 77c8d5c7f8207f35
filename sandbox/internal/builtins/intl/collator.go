package intl

import (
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
	"nb": {rules: "nn", movesASCII: true},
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

// readCollator records no resolved options, since a sort may call it for every comparison.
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
	level := letters
	if c.accents {
		level = lettersAndAccents
	}
	if order := strings.Compare(c.key(a, level), c.key(b, level)); order != 0 || !c.cases {
		return order
	}
	return strings.Compare(c.key(a, everything), c.key(b, everything))
}

// prepare rewrites text so that the default options give the order that was asked for.
func (c collator) prepare(text string) string {
	if c.numeric {
		text = withCountedDigits(text)
	}
	if c.ignorePunctuation {
		text = without(text, unicode.Punct, unicode.White_Space)
	}
	if c.first != nil {
		text = withScriptFirst(text, c.first)
	}
	return text
}

func (c collator) swapCase(r rune) rune {
	var casing unicode.SpecialCase
	if c.rules == "tr" {
		casing = unicode.TurkishCase
	}
	if unicode.IsUpper(r) {
		return casing.ToLower(r)
	}
	return casing.ToUpper(r)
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

func withoutMarks(text string) string { return without(text, unicode.Mn) }

func without(text string, classes ...*unicode.RangeTable) string {
	return strings.Map(func(r rune) rune {
		if unicode.In(r, classes...) {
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
	if c.upperFirst { // they differ only in case, and upper case has the lower bytes
		return strings.Compare(a, b)
	}
	return strings.Compare(b, a)
}

// withScriptFirst puts a 9 before each letter of a script, which places it between the digits and Latin.
func withScriptFirst(text string, script *unicode.RangeTable) string {
	var marked strings.Builder
	for _, r := range text {
		if unicode.Is(script, r) && unicode.IsLetter(r) {
			marked.WriteByte('9')
		}
		marked.WriteRune(r)
	}
	return marked.String()
}

// What a comparison heeds, as the "ks" key of a language tag says it.
const (
	letters           = "level1"
	lettersAndAccents = "level2"
	everything        = "level3"
)

type ruleSet struct{ rules, level string }

type keySource struct {
	collator
	text, level string
}

// maxKeyBytes is enough for a sort of some 70,000 names.
const maxKeyBytes = 16 << 20

// keyMakers caches x/text's collators, which are slow to make and not safe for concurrent use, and their recent keys.
var keyMakers struct {
	sync.Mutex
	byRules  map[ruleSet]*collate.Collator
	buffer   collate.Buffer
	keys     map[keySource]string
	keyBytes int
}

// key returns a text whose bytes are in the collator's order, as far as level goes.
func (c collator) key(text, level string) string {
	k := &keyMakers
	k.Lock()
	defer k.Unlock()
	if key, known := k.keys[keySource{c, text, level}]; known {
		return key
	}
	source := keySource{c, strings.Clone(text), level} // a substring could keep a whole result alive
	if text = norm.NFD.String(text); level == everything && !c.accents {
		text = withoutMarks(text)
	}
	if level == everything && c.upperFirst { // which x/text does not offer
		text = strings.Map(c.swapCase, text)
	}
	if k.keys == nil || k.keyBytes > maxKeyBytes {
		k.byRules, k.keys, k.keyBytes = map[ruleSet]*collate.Collator{}, map[keySource]string{}, 0
	}
	set := ruleSet{c.rules, level}
	if k.byRules[set] == nil {
		k.byRules[set] = collate.New(must(language.Make(c.rules).SetTypeForKey("ks", level)))
	}
	k.buffer.Reset()
	key := string(k.byRules[set].KeyFromString(&k.buffer, text))
	const overhead = 128
	k.keys[source], k.keyBytes = key, k.keyBytes+len(source.text)+len(key)+overhead
	return key
}
