package intl

import (
	"strconv"
	"strings"

	"github.com/dop251/goja"
)

// A pluralTable samples a language's rules. In the supported languages a category depends only on what is sampled here.
type pluralTable struct {
	Categories               []any
	Integers                 []string // 0 to 199; a larger one goes by its last two digits
	Millions                 string
	ZeroFractions, Fractions []string // 0.0, 1.0 and 2.0 (not for ordinals); 0.5, 1.5 and 2.5
}

// byPlural holds a form for each plural category that differs from "other".
type byPlural[T any] map[string]T

func (forms byPlural[T]) pick(category string) T {
	if form, ok := forms[category]; ok {
		return form
	}
	return forms["other"]
}

func (l *locale) plurals(kind string) pluralTable {
	return table[map[string]pluralTable](l.folder + "plurals")[kind]
}

// of returns the plural category of d × 10^shift, where d is written with at least that many decimal places.
func (t pluralTable) of(d decimal, places, shift int) string {
	whole, fraction := d.shifted(shift).written(places - shift)
	n, _ := strconv.Atoi(whole[max(len(whole)-2, 0):])
	if len(whole) > 2 {
		n += 100
	}
	switch {
	case d.nan || d.infinite:
		return "other"
	case (shift < 0 || shift > 5) && t.Millions != t.Integers[100]: // as in "1,5 million d'euros"
		return t.Millions
	case strings.Trim(fraction, "0") != "":
		return t.Fractions[min(n, 2)]
	case fraction != "" && t.ZeroFractions != nil:
		return t.ZeroFractions[min(n, 2)]
	case strings.HasSuffix(whole, "000000"):
		return t.Millions
	}
	return t.Integers[n]
}

func buildPluralRules(self instance, o *options) {
	rules := o.locale.plurals(o.settle("type", "cardinal", "ordinal"))
	rounding := readRounding(o, 0, 3, false)
	o.report("pluralCategories", rules.Categories)
	self.method("select", func(call goja.FunctionCall) any {
		d, places := rounding.apply(decimalOf(call.Argument(0).ToNumber()))
		return rules.of(d, places, 0)
	})
	self.lacks("selectRange")
}
