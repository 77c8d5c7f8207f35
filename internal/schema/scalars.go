package schema

import (
	"math/big"
	"slices"
	"unicode/utf8"

	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"github.com/tidwall/gjson"
)

// checkIdentity checks type, const, enum and format. If one fails, the other keywords are skipped.
func (v *visit) checkIdentity() {
	s, p := v.part, preparedOf(v.part)
	switch {
	case len(p.types) > 0 && !v.hasType(p.types):
		if v.failed = true; v.explaining {
			v.fail(&kind.Type{Got: TypeOf(v.value), Want: p.types})
		}
	case s.Const != nil && v.digest(v.value) != p.constant:
		v.fail(p.wrongConstant)
	case s.Enum != nil && !p.choices[v.digest(v.value)]:
		if v.failed = true; v.explaining {
			v.spend(p.choiceBytes)
			v.faultCount += p.choiceBytes >> 10
			v.fail(&kind.Enum{Got: v.value, Want: s.Enum.Values})
		}
	case s.Format != nil && s.Format.Name != "regex" && v.value.Type == gjson.String:
		v.checkFormat()
	}
}

func (v *visit) hasType(types []string) bool {
	return slices.Contains(types, TypeOf(v.value)) || v.value.Type == gjson.Number && slices.Contains(types, "integer") && v.isWhole(v.value)
}

func (v *visit) checkFormat() {
	text := v.text(v.value)
	if v.spend(50 + 2*len(text)); v.part.Format.Validate(text) != nil {
		v.fail(&kind.Format{Want: v.part.Format.Name})
	}
}

func (v *visit) checkString() {
	s := v.part
	if s.MinLength != nil || s.MaxLength != nil {
		v.spend(len(v.value.Raw) / 8)
		v.checkCount(utf8.RuneCountInString(v.text(v.value)), s.MinLength, s.MaxLength, "characters")
	}
	if s.Pattern != nil && !v.settled() && !v.matches(s.Pattern.(*pattern), v.text(v.value)) {
		v.fail(&kind.Pattern{Want: s.Pattern.String()})
	}
}

func (v *visit) checkNumber() {
	s := v.part
	if s.Minimum == nil && s.Maximum == nil && s.ExclusiveMinimum == nil && s.ExclusiveMaximum == nil && s.MultipleOf == nil {
		return
	}
	number := v.number(v.value)
	compare := func(bound *big.Rat) int {
		v.spend(stepsFor(bound))
		return number.Cmp(bound)
	}
	if s.Minimum != nil && compare(s.Minimum) < 0 {
		v.fail(&kind.Minimum{Want: s.Minimum})
	}
	if s.Maximum != nil && compare(s.Maximum) > 0 {
		v.fail(&kind.Maximum{Want: s.Maximum})
	}
	if s.ExclusiveMinimum != nil && compare(s.ExclusiveMinimum) <= 0 {
		v.fail(&kind.ExclusiveMinimum{Want: s.ExclusiveMinimum})
	}
	if s.ExclusiveMaximum != nil && compare(s.ExclusiveMaximum) >= 0 {
		v.fail(&kind.ExclusiveMaximum{Want: s.ExclusiveMaximum})
	}
	if s.MultipleOf != nil && s.MultipleOf.Sign() != 0 {
		if v.spend(stepsFor(s.MultipleOf)); !new(big.Rat).Quo(number, s.MultipleOf).IsInt() {
			v.fail(&kind.MultipleOf{Want: s.MultipleOf})
		}
	}
}
