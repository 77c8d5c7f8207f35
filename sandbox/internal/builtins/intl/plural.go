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
	ZeroFractions, Fractions []string // 0.0, 1.0 and 2.0; 0.5, 1.5 and 2.5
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

// plural gives the category of a number as it is written; kind is "cardinal" or "ordinal".
func (l *locale) plural(kind, whole, fraction string) string {
	rules := l.plurals(kind)
	n, _ := strconv.Atoi(whole[max(len(whole)-2, 0):])
	if len(whole) > 2 {
		n += 100
	}
	switch {
	case strings.Trim(fraction, "0") != "":
		return rules.Fractions[min(n, 2)]
	case fraction != "" && kind == "cardinal":
		return rules.ZeroFractions[min(n, 2)]
	case strings.HasSuffix(whole, "000000"):
		return rules.Millions
	}
	return rules.Integers[n]
}

func buildPluralRules(self instance, o *options) {
	kind := o.settle("type", "cardinal", "ordinal")
	rounding := readRounding(o, 0, 3, false)
	o.report("pluralCategories", o.locale.plurals(kind).Categories)
	self.method("select", func(call goja.FunctionCall) any {
		d, places := rounding.apply(decimalOf(call.Argument(0).ToNumber()))
		if d.nan || d.infinite {
			return "other"
		}
		whole, fraction := d.written(places)
		return o.locale.plural(kind, whole, fraction)
	})
	self.lacks("selectRange")
}
