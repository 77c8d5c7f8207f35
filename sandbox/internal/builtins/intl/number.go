package intl

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/dop251/goja"
)

// unknownCurrency stands in the tables for any code that they do not list.
const unknownCurrency = "ZZZ"

type numberTable struct {
	Shapes                       map[string]*shape
	NaN, Exponent, ExponentMinus string
	Currencies                   map[string]struct {
		Digits  int
		Symbols map[string]struct {
			Text  string // "" is the code itself
			Shape int
		}
	}
}

// A shape is how one style writes numbers.
type shape struct {
	Group, Decimal string
	HigherGroups   int // the size of the groups before the last, which has three digits
	GroupsFrom     int // how many digits it takes to have groups
	Standard       signed
	Compact        map[string][]compactForm // by compactDisplay, then by magnitude
}

// signed is a pattern without a sign, with a minus and with a plus.
type signed [3]string

type compactForm struct {
	Shift      int
	Forms      byPlural[signed]
	ExactlyOne signed
}

type numberFormat struct {
	locale      *locale
	table       *numberTable
	shape       *shape
	rounding    rounding
	percent     bool
	currency    string
	words       byPlural[string] // patterns that add a unit or the name of a currency
	notation    string
	compact     []compactForm
	groupsFrom  int // 0 is never
	signDisplay string
}

func buildNumberFormat(self instance, o *options) {
	f := newNumberFormat(o)
	self.formats(func(call goja.FunctionCall) parts { return f.format(decimalOf(call.Argument(0))) })
	self.lacks("formatRange", "formatRangeToParts")
}

// FormatNumber is toLocaleString of a number or a BigInt.
func FormatNumber(vm *goja.Runtime, number, locales, settings goja.Value) string {
	return newNumberFormat(readOptions(vm, locales, settings)).format(decimalOf(number)).String()
}

func newNumberFormat(o *options) *numberFormat {
	f := &numberFormat{locale: o.locale, table: table[*numberTable](o.locale.folder + "numbers")}
	f.shape = f.table.Shapes["decimal"]
	o.settle("numberingSystem", "latn")
	f.signDisplay = o.choice("signDisplay", "auto", "never", "always", "exceptZero", "negative")
	minFraction, maxFraction := 0, 3
	switch o.settle("style", "decimal", "percent", "currency", "unit") {
	case "percent":
		f.shape, f.percent, maxFraction = f.table.Shapes["percent"], true, 0
	case "currency":
		minFraction = f.readCurrency(o)
		maxFraction = minFraction
	case "unit":
		f.readUnit(o)
	}
	f.notation = o.choice("notation", "standard", "compact", "scientific", "engineering")
	f.rounding = readRounding(o, minFraction, maxFraction, f.notation == "compact")
	f.readGrouping(o)
	o.report("notation", f.notation)
	if f.notation == "compact" {
		f.compact = f.shape.Compact[o.settle("compactDisplay", "short", "long")]
	}
	o.report("signDisplay", f.signDisplay)
	o.report("roundingMode", f.rounding.mode)
	return f
}

// readCurrency returns the currency's usual number of places.
func (f *numberFormat) readCurrency(o *options) int {
	if o.get("currency") == nil {
		panic(o.vm.NewTypeError("Currency code is required with currency style."))
	}
	code := currencyCode(o, o.get("currency").String())
	o.report("currency", code)
	listed := code
	if _, ok := f.table.Currencies[code]; !ok {
		listed = unknownCurrency
	}
	currency := f.table.Currencies[listed]
	display := o.settle("currencyDisplay", "symbol", "narrowSymbol", "code", "name")
	sign := o.settle("currencySign", "standard", "accounting")
	if f.signDisplay == "never" {
		sign = "standard"
	}
	symbol := currency.Symbols[display]
	f.currency = cmp.Or(symbol.Text, code)
	if display == "name" {
		f.words = table[map[string]byPlural[string]](o.locale.folder + "currencyNames")[listed]
		named := *f.shape
		named.Group = f.table.Shapes["standard0"].Group // some locales group money in their own way
		f.shape = &named
	} else {
		f.shape = f.table.Shapes[sign+strconv.Itoa(symbol.Shape)]
	}
	return currency.Digits
}

func currencyCode(o *options, written string) string {
	code := strings.ToUpper(written)
	if len(written) != 3 || strings.Trim(code, "ABCDEFGHIJKLMNOPQRSTUVWXYZ") != "" {
		panic(o.rangeError("Invalid currency code : %s", written))
	}
	return code
}

func (f *numberFormat) readUnit(o *options) {
	if o.get("unit") == nil {
		panic(o.vm.NewTypeError("Unit is required with unit style."))
	}
	unit := o.get("unit").String()
	o.report("unit", unit)
	f.words = table[map[string]map[string]byPlural[string]](o.locale.folder + "units")[unit][o.settle("unitDisplay", "short", "long", "narrow")]
	if f.words == nil {
		panic(o.rangeError("The unit %q is not supported; use one such as kilogram, megabyte or kilometer-per-hour", unit))
	}
}

func (f *numberFormat) readGrouping(o *options) {
	grouping := "auto"
	if f.notation == "compact" {
		grouping = "min2"
	}
	switch given := o.get("useGrouping"); {
	case given == nil:
	case !given.ToBoolean():
		o.report("useGrouping", false)
		return
	case goja.IsString(given):
		grouping = o.choice("useGrouping", "auto", "always", "min2")
	default:
		grouping = "always"
	}
	o.report("useGrouping", grouping)
	switch grouping {
	case "always":
		f.groupsFrom = 4
	case "min2":
		f.groupsFrom = 5
	default:
		f.groupsFrom = f.shape.GroupsFrom
	}
}

func (f *numberFormat) format(d decimal) parts {
	if f.percent {
		d = d.shifted(2)
	}
	// Rounding can carry into the next magnitude, as when 999,999 becomes 1M.
	shift := f.shift(d.magnitude())
	shown, places := f.rounding.apply(d.shifted(-shift))
	magnitude := shown.shifted(shift).magnitude()
	if carried := f.shift(magnitude); carried != shift && !shown.isZero() {
		shift = carried
		shown, places = f.rounding.apply(d.shifted(-shift))
	}
	whole, fraction := shown.written(places)

	patterns := f.shape.Standard
	if f.compact != nil {
		form := f.compactForm(magnitude)
		patterns = form.Forms.pick(f.locale.plurals("cardinal").of(shown, places, 0))
		if whole == "1" && fraction == "" && form.ExactlyOne[0] != "" {
			patterns = form.ExactlyOne
		}
	}
	result := around(patterns[f.sign(shown)], f.body(shown, whole, fraction, shift), f.currency)
	if f.words == nil {
		return result
	}
	return around(f.words.pick(f.locale.plurals("cardinal").of(shown, places, shift)), result, f.currency)
}

// shift is the power of ten that the notation takes out of a number of this magnitude.
func (f *numberFormat) shift(magnitude int) int {
	switch f.notation {
	case "compact":
		return f.compactForm(magnitude).Shift
	case "scientific":
		return magnitude
	case "engineering":
		return magnitude - (magnitude%3+3)%3
	}
	return 0
}

func (f *numberFormat) compactForm(magnitude int) compactForm {
	return f.compact[min(max(magnitude, 0), len(f.compact)-1)]
}

// sign indexes a [signed].
func (f *numberFormat) sign(d decimal) int {
	switch display := f.signDisplay; {
	case display == "never", d.isZero() && (display == "exceptZero" || display == "negative"):
		return 0
	case d.negative:
		return 1
	case display == "always", display == "exceptZero":
		return 2
	}
	return 0
}

// body is the number without its sign and symbols.
func (f *numberFormat) body(d decimal, whole, fraction string, shift int) parts {
	switch {
	case d.nan:
		return parts{{kind: "nan", value: f.table.NaN}}
	case d.infinite:
		return parts{{kind: "infinity", value: "∞"}}
	}
	body := make(parts, 0, 8)
	whole = zeros(f.rounding.minInteger-len(whole)) + whole
	if f.groupsFrom > 0 && len(whole) >= f.groupsFrom {
		for len(whole) > 3 {
			size := (len(whole)-4)%f.shape.HigherGroups + 1
			body.add("integer", whole[:size])
			body.add("group", f.shape.Group)
			whole = whole[size:]
		}
	}
	body.add("integer", whole)
	if fraction != "" {
		body.add("decimal", f.shape.Decimal)
		body.add("fraction", fraction)
	}
	if f.notation == "scientific" || f.notation == "engineering" {
		body.add("exponentSeparator", f.table.Exponent)
		if shift < 0 {
			body.add("exponentMinusSign", f.table.ExponentMinus)
		}
		body.add("exponentInteger", strconv.Itoa(max(shift, -shift)))
	}
	return body
}
