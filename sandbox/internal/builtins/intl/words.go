package intl

import (
	"math"
	"strconv"
	"strings"

	"github.com/dop251/goja"
)

// separators go between the items of a list.
type separators struct{ Pair, Start, Middle, End string }

func buildListFormat(self instance, o *options) {
	kind := o.settle("type", "conjunction", "disjunction", "unit")
	between := table[map[string]map[string]separators](o.locale.folder + "lists")[kind][o.settle("style", "long", "short", "narrow")]
	self.formats(func(call goja.FunctionCall) (list parts) {
		items := stringsOf(o.vm, call.Argument(0))
		for i, item := range items {
			separator := between.before(i, len(items))
			if o.locale.language == "es" {
				separator = spanishConjunction(separator, strings.ToLower(item))
			}
			list.add(literal, separator)
			list.add("element", item)
		}
		return list
	})
}

func (s separators) before(index, count int) string {
	switch {
	case index == 0:
		return ""
	case count == 2:
		return s.Pair
	case index == 1:
		return s.Start
	case index == count-1:
		return s.End
	}
	return s.Middle
}

// spanishConjunction changes "y" and "o" before a word that starts with the same sound.
func spanishConjunction(separator, next string) string {
	starts := func(prefix string) bool { return strings.HasPrefix(next, prefix) }
	switch {
	case separator == " y " && (starts("i") || starts("hi") && !starts("hia") && !starts("hie")):
		return " e "
	case separator == " o " && (starts("o") || starts("ho") || starts("8") || next == "11" || starts("11 ")):
		return " u "
	}
	return separator
}

func stringsOf(vm *goja.Runtime, iterable goja.Value) (items []string) {
	if goja.IsUndefined(iterable) {
		return nil
	}
	vm.ForOf(iterable, func(item goja.Value) bool {
		if !goja.IsString(item) {
			panic(vm.NewTypeError("Iterable yielded %s which is not a string", item))
		}
		items = append(items, item.String())
		return true
	})
	return items
}

type relativeUnit struct {
	Past, Future byPlural[string]
	Words        map[string]string // "-1" is "yesterday"
}

func buildRelativeTimeFormat(self instance, o *options) {
	units := table[map[string]map[string]relativeUnit](o.locale.folder + "relativeTimes")[o.settle("style", "long", "short", "narrow")]
	worded := o.settle("numeric", "always", "auto") == "auto"
	o.settle("numberingSystem", "latn")
	numbers := newNumberFormat(&options{vm: o.vm, locale: o.locale})
	self.formats(func(call goja.FunctionCall) parts {
		count, name := call.Argument(0).ToNumber(), strings.TrimSuffix(call.Argument(1).String(), "s")
		d := decimalOf(count)
		if d.nan || d.infinite {
			panic(o.rangeError("Invalid value %s: it must be finite", count))
		}
		unit, ok := units[name]
		if !ok {
			panic(o.rangeError("Invalid unit argument for format() '%s'", call.Argument(1)))
		}
		if word := unit.Words[hundredths(count.ToFloat())]; worded && word != "" {
			return parts{{kind: literal, value: word}}
		}
		forms := unit.Future
		if d.negative {
			forms, d.negative = unit.Past, false
		}
		number := numbers.format(d)
		for i := range number {
			number[i].unit = name
		}
		rounded, places := numbers.rounding.apply(d)
		return around(forms.pick(o.locale.plurals("cardinal").of(rounded, places, 0)), number, "")
	})
}

// hundredths rounds n to two places, as ICU does before it chooses a word such as "today".
func hundredths(n float64) string {
	return strconv.FormatFloat(math.Round(n*100)/100+0, 'f', -1, 64) // adding 0 drops the sign of -0
}

func buildDisplayNames(self instance, o *options) {
	o.settle("style", "long")
	kind := o.settle("type", "", "region", "language", "currency")
	if kind == "" {
		panic(o.vm.NewTypeError("The option type is required; use region, language or currency"))
	}
	names := table[map[string]map[string]string](o.locale.folder + "names")[kind]
	fallback := o.settle("fallback", "code", "none")
	self.method("of", func(call goja.FunctionCall) any {
		code := call.Argument(0).String()
		switch {
		case kind == "currency":
			code = currencyCode(o, code)
		case len(code) != 2:
			panic(o.rangeError("The %s code %q is not supported; use one of two letters", kind, code))
		case kind == "language":
			code = strings.ToLower(code)
		}
		if name, ok := names[code]; ok {
			return name
		}
		if fallback == "none" {
			return goja.Undefined()
		}
		return code
	})
}
