package schema

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"github.com/tidwall/gjson"

	"github.com/fermata/fermata/internal/text/shorten"
)

// each calls do for the members or items of the value, until the outcome is known.
func (v *visit) each(do func(position int, key, inner gjson.Result)) {
	if v.settled() {
		return
	}
	position := 0
	v.value.ForEach(func(key, inner gjson.Result) bool {
		v.spendReading(key, inner)
		do(position, key, inner)
		position++
		return !v.settled()
	})
}

func (v *visit) checkObject() {
	s := v.part
	if s.MinProperties != nil || s.MaxProperties != nil {
		v.checkCount(v.count(v.value), s.MinProperties, s.MaxProperties, "keys")
	}
	if len(s.Required)+len(s.Dependencies)+len(s.DependentRequired)+len(s.DependentSchemas) > 0 {
		v.checkPresence()
	}
	if len(s.Properties)+len(s.PatternProperties) == 0 && s.AdditionalProperties == nil && s.PropertyNames == nil {
		return
	}
	var unknown []string
	v.each(func(position int, key, member gjson.Result) {
		name := v.text(key)
		if s.PropertyNames != nil && !v.fitsUnexplained(s.PropertyNames, key) {
			v.fail(&kind.PropertyNames{Property: shorten.Bytes(name, maxQuoted)})
		}
		if v.checkDeclared(name, key, member) {
			v.evaluated.set(position)
		} else if s.AdditionalProperties != nil {
			v.evaluated.set(position)
			if !v.checkAdditional(s.AdditionalProperties, key, member) {
				v.failed, v.faultCount = true, v.faultCount+v.weigh(1)
				unknown = append(unknown, shorten.Bytes(name, maxQuoted))
			}
		}
	})
	if unknown != nil && v.explaining {
		v.spend(200 * len(s.Properties)) // the cost of spelling suggestions
		v.faultCount += len(s.Properties) / 10
		v.fail(&unknownKeys{kind.AdditionalProperties{Properties: unknown}, slices.Sorted(maps.Keys(s.Properties))})
	}
}

// weigh returns faults in the explaining pass, and otherwise 0, for adding to faultCount.
func (c *check) weigh(faults int) int {
	if c.explaining {
		return faults
	}
	return 0
}

func (c *check) fitsUnexplained(part *jsonschema.Schema, inner gjson.Result) bool {
	explaining := c.explaining
	c.explaining = false
	fits := c.fitsInside(part, gjson.Result{}, inner)
	c.explaining = explaining
	return fits
}

// checkDeclared reports whether properties or patternProperties cover a member.
func (v *visit) checkDeclared(name string, key, member gjson.Result) bool {
	part, declared := v.part.Properties[name]
	if declared {
		v.require(v.fitsInside(part, key, member))
	}
	for names, part := range v.part.PatternProperties {
		v.spend(stepsPerPart)
		if p := names.(*pattern); v.matches(p, name) {
			declared = true
			v.require(p.compiled == nil || v.fitsInside(part, key, member))
		}
	}
	return declared
}

// checkAdditional applies a part, or a boolean. It returns false only for the boolean false.
func (v *visit) checkAdditional(additional any, key, inner gjson.Result) (accepted bool) {
	if part, ok := additional.(*jsonschema.Schema); ok {
		v.require(v.fitsInside(part, key, inner))
	}
	return additional != false
}

func (v *visit) checkPresence() {
	s, names := v.part, make([]string, 0, 16)
	v.each(func(_ int, key, _ gjson.Result) { names = append(names, v.text(key)) })
	if v.settled() {
		return
	}
	slices.SortFunc(names, func(a, b string) int {
		v.spend(3)
		return strings.Compare(a, b)
	})
	if missing := v.missing(s.Required, names); missing != nil {
		v.fail(&kind.Required{Missing: missing})
	}
	var dependent []*jsonschema.Schema
	for _, name := range names {
		wanted, _ := s.Dependencies[name].([]string)
		if missing := v.missing(slices.Concat(wanted, s.DependentRequired[name]), names); missing != nil && !v.settled() {
			v.fail(&kind.Required{Missing: missing})
		}
		part, _ := s.Dependencies[name].(*jsonschema.Schema)
		if part != nil || s.DependentSchemas[name] != nil {
			dependent = append(dependent, part, s.DependentSchemas[name])
		}
	}
	for _, part := range dependent { // after the loop above, so that names can be freed while these recurse
		v.apply(part)
	}
}

// missing returns those of wanted that are not among the sorted names.
func (v *visit) missing(wanted, names []string) (missing []string) {
	for _, name := range wanted {
		v.spend(stepsPerPart + len(name)/64)
		if _, found := slices.BinarySearch(names, name); !found {
			missing = append(missing, shorten.Bytes(name, maxQuoted))
		}
	}
	v.faultCount += v.weigh(len(missing) / 10)
	return missing
}

func (v *visit) checkArray() {
	s := v.part
	if s.MinItems != nil || s.MaxItems != nil {
		v.checkCount(v.count(v.value), s.MinItems, s.MaxItems, "items")
	}
	if s.UniqueItems {
		v.checkUnique()
	}
	if s.Contains != nil {
		v.checkContains()
	}
	leading, rest := s.PrefixItems, any(nil)
	switch items := s.Items.(type) {
	case []*jsonschema.Schema: // as before draft 2020-12
		leading, rest = items, s.AdditionalItems
	case *jsonschema.Schema:
		rest = items
	}
	if s.Items2020 != nil {
		rest = s.Items2020
	}
	if leading == nil && rest == nil {
		return
	}
	v.each(func(position int, key, item gjson.Result) {
		switch {
		case position < len(leading):
			v.require(v.fitsInside(leading[position], key, item))
		case rest == nil:
			return
		case !v.checkAdditional(rest, key, item) && position == len(leading):
			v.fail(plainError(fmt.Sprintf("must have at most %d items", len(leading))))
		}
		v.evaluated.set(position)
	})
}

func (v *visit) checkUnique() {
	positions, repeated := map[digest]int{}, false
	v.each(func(position int, _, item gjson.Result) {
		v.spend(3 * stepsPerPart)
		d := v.digest(item)
		if first, seen := positions[d]; seen && !repeated {
			repeated = true
			v.fail(&kind.UniqueItems{Duplicates: [2]int{first, position}})
		}
		positions[d] = position
	})
}

func (v *visit) checkContains() {
	s, count, guesses, least := v.part, 0, v.guesses, 1
	v.each(func(position int, _, item gjson.Result) {
		if v.fitsUnexplained(s.Contains, item) {
			if count++; s.DraftVersion >= 2020 {
				v.evaluated.set(position)
			}
		}
	})
	if s.MinContains != nil {
		least = *s.MinContains
	}
	most := s.MaxContains
	if guesses != v.guesses {
		most = nil
	}
	v.checkCount(count, &least, most, `items that fit its "contains"`)
}

func (v *visit) checkCount(count int, least, most *int, things string) {
	switch {
	case v.settled():
	case least != nil && count < *least:
		v.failCount("least", *least, things, count)
	case most != nil && count > *most:
		v.failCount("most", *most, things, count)
	}
}

func (v *visit) failCount(bound string, want int, things string, got int) {
	if v.failed = true; v.explaining {
		v.fail(plainError(fmt.Sprintf("must have at %s %d %s, not %d", bound, want, things, got)))
	}
}

func (v *visit) checkUnevaluated() {
	part := v.part.UnevaluatedItems
	if v.value.IsObject() {
		part = v.part.UnevaluatedProperties
	}
	if part == nil || v.evaluated == nil {
		return
	}
	v.each(func(position int, key, inner gjson.Result) {
		v.require(v.evaluated[position] || v.fitsInside(part, key, inner))
		v.evaluated.set(position)
	})
}
