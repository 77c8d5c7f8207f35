package intl

import (
	"math"
	"strconv"
	"strings"

	"github.com/dop251/goja"
)

// A decimal is 0.digits times ten to the power of point. As in ICU, a float counts as
// the shortest decimal that names it, so 1.005 rounds up although toFixed rounds it down.
type decimal struct {
	digits        string // no zero at either end; "" is zero
	point         int
	negative      bool
	nan, infinite bool
}

// decimalOf converts a number, a BigInt or a numeric string without losing digits.
func decimalOf(value goja.Value) decimal {
	if goja.IsBigInt(value) {
		return parseDecimal(value.String())
	}
	n := value.ToFloat()
	switch {
	case math.IsNaN(n):
		return decimal{nan: true}
	case math.IsInf(n, 0):
		return decimal{infinite: true, negative: n < 0}
	case n != 0 && goja.IsString(value) && strings.Trim(value.String(), "+-.0123456789") == "":
		return parseDecimal(value.String())
	}
	return parseDecimal(strconv.FormatFloat(n, 'f', -1, 64))
}

func parseDecimal(text string) decimal {
	whole, fraction, _ := strings.Cut(strings.TrimLeft(text, "+-"), ".")
	digits := strings.TrimLeft(whole+fraction, "0")
	return decimal{digits: strings.TrimRight(digits, "0"), point: len(digits) - len(fraction), negative: text[0] == '-'}
}

func (d decimal) isZero() bool { return d.digits == "" && !d.infinite }

// magnitude is the power of ten of the first digit.
func (d decimal) magnitude() int {
	if d.digits == "" {
		return 0
	}
	return d.point - 1
}

// shifted multiplies by a power of ten.
func (d decimal) shifted(by int) decimal {
	d.point += by
	return d
}

// rounded keeps the given number of places after the point, which may be negative.
func (d decimal) rounded(places int, mode string) decimal {
	keep := d.point + places
	if d.digits == "" || keep >= len(d.digits) {
		return d
	}
	kept, dropped := "", "0" // far below half
	if keep >= 0 {
		kept, dropped = d.digits[:keep], d.digits[keep:]
	}
	if !d.roundsAway(kept, dropped, mode) {
		d.digits = strings.TrimRight(kept, "0")
	} else if kept = strings.TrimRight(kept, "9"); kept == "" {
		d.digits, d.point = "1", max(d.point, -places)+1
	} else {
		d.digits = kept[:len(kept)-1] + string(rune(kept[len(kept)-1]+1))
	}
	return d
}

func (d decimal) roundsAway(kept, dropped, mode string) bool {
	if strings.HasPrefix(mode, "half") && dropped != "5" {
		return dropped > "5"
	}
	switch mode {
	case "ceil", "halfCeil":
		return !d.negative
	case "floor", "halfFloor":
		return d.negative
	case "halfEven":
		return kept != "" && kept[len(kept)-1]%2 == 1
	}
	return mode == "expand" || mode == "halfExpand"
}

// written returns the digits on either side of the point, with at least the given number of places.
func (d decimal) written(places int) (whole, fraction string) {
	switch {
	case d.digits == "":
		whole = "0"
	case d.point <= 0:
		whole, fraction = "0", zeros(-d.point)+d.digits
	case d.point >= len(d.digits):
		whole = d.digits + zeros(d.point-len(d.digits))
	default:
		whole, fraction = d.digits[:d.point], d.digits[d.point:]
	}
	return whole, fraction + zeros(places-len(fraction))
}

func zeros(count int) string { return strings.Repeat("0", max(count, 0)) }
