package intl

// rounding holds the digit options that NumberFormat and PluralRules share.
type rounding struct {
	minInteger                     int
	minFraction, maxFraction       int // unset if only significant digits count
	minSignificant, maxSignificant int // unset if only fraction digits count
	morePrecision                  bool
	mode                           string
	stripIfInteger                 bool
}

// readRounding follows SetNumberFormatDigitOptions of ECMA-402.
func readRounding(o *options, minFraction, maxFraction int, compact bool) rounding {
	r := rounding{
		minInteger:     max(o.number("minimumIntegerDigits", 1, 21), 1),
		minFraction:    o.number("minimumFractionDigits", 0, 100),
		maxFraction:    o.number("maximumFractionDigits", 0, 100),
		minSignificant: o.number("minimumSignificantDigits", 1, 21),
		mode:           o.choice("roundingMode", "halfExpand", "ceil", "floor", "expand", "trunc", "halfCeil", "halfFloor", "halfTrunc", "halfEven"),
		stripIfInteger: o.choice("trailingZeroDisplay", "auto", "stripIfInteger") != "auto",
	}
	r.maxSignificant = o.number("maximumSignificantDigits", max(r.minSignificant, 1), 21)
	o.choice("roundingIncrement", "1")
	priority := o.choice("roundingPriority", "auto", "morePrecision", "lessPrecision")
	r.morePrecision = priority == "morePrecision"

	significant := r.minSignificant != unset || r.maxSignificant != unset
	switch {
	case priority != "auto":
		r.settleSignificant()
		r.settleFraction(o, minFraction, maxFraction)
	case significant:
		r.settleSignificant()
		r.minFraction, r.maxFraction = unset, unset
	case compact && r.minFraction == unset && r.maxFraction == unset:
		r.minFraction, r.maxFraction, r.minSignificant, r.maxSignificant, r.morePrecision = 0, 0, 1, 2, true
	default:
		r.settleFraction(o, minFraction, maxFraction)
	}
	r.report(o)
	return r
}

func (r *rounding) settleSignificant() {
	r.minSignificant = max(r.minSignificant, 1)
	if r.maxSignificant == unset {
		r.maxSignificant = 21
	}
}

func (r *rounding) settleFraction(o *options, least, most int) {
	if r.maxFraction == unset {
		r.maxFraction = max(most, r.minFraction)
	}
	if r.minFraction == unset {
		r.minFraction = min(least, r.maxFraction)
	}
	if r.minFraction > r.maxFraction {
		panic(o.rangeError("maximumFractionDigits value is out of range."))
	}
}

func (r *rounding) report(o *options) {
	o.report("minimumIntegerDigits", r.minInteger)
	if r.maxFraction != unset {
		o.report("minimumFractionDigits", r.minFraction)
		o.report("maximumFractionDigits", r.maxFraction)
	}
	if r.maxSignificant != unset {
		o.report("minimumSignificantDigits", r.minSignificant)
		o.report("maximumSignificantDigits", r.maxSignificant)
	}
}

// apply rounds d, and says how many places to write at least.
func (r *rounding) apply(d decimal) (rounded decimal, places int) {
	bySignificant := r.maxSignificant != unset
	significantPlaces := r.maxSignificant - 1 - d.magnitude()
	if bySignificant && r.maxFraction != unset {
		bySignificant = (significantPlaces >= r.maxFraction) == r.morePrecision
	}
	if bySignificant {
		rounded = d.rounded(significantPlaces, r.mode)
		places = r.minSignificant - 1 - rounded.magnitude()
	} else {
		rounded, places = d.rounded(r.maxFraction, r.mode), r.minFraction
	}
	if r.stripIfInteger && (rounded.isZero() || rounded.point >= len(rounded.digits)) {
		places = 0
	}
	return rounded, places
}
