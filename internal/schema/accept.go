package schema

import (
	"encoding/json"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"sync"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/tidwall/gjson"

	"github.com/fermata/fermata/internal/schema/spelling"
	"github.com/fermata/fermata/internal/text/shorten"
)

// Accepted is a value that fits a schema.
type Accepted struct {
	// Normalized is nil if the value fits as it was given.
	Normalized json.RawMessage
	// Undeclared names the first few fields that the schema allows but does not declare.
	Undeclared []string
}

// Or returns the normalized value, or given if that needed no change.
func (a Accepted) Or(given json.RawMessage) json.RawMessage {
	if a.Normalized == nil {
		return given
	}
	return a.Normalized
}

// Accept is [Limit.Check], but rewrites a value that does not fit if that keeps its meaning:
// "1" becomes 1, "true" becomes true, and 1 becomes "1".
//
// isParameter names the members of the value that are sent as plain text, as in a URL. For those,
// null is left out, any scalar may become a string, and one item may become an array.
func (l Limit) Accept(s *Schema, value json.RawMessage, isParameter func(name string) bool) (accepted Accepted, err error) {
	err = l.run(len(value), func(m *meter) error {
		c, parsed, err := m.begin(s, value)
		if err != nil {
			return err
		}
		fits := c.fits(s.root, parsed, nil)
		n := normalizer{check: c, given: parsed.Raw, rewrite: !fits, isParameter: isParameter}
		if n.value([]*jsonschema.Schema{s.root}, parsed, false); n.out != nil {
			n.out = append(n.out, n.given[n.copied:]...)
			accepted.Normalized = n.out
			parsed = gjson.ParseBytes(accepted.Normalized)
			fits = c.fits(s.root, parsed, nil)
		}
		if accepted.Undeclared = n.undeclared; !fits {
			return c.whyNot(s.root, parsed)
		}
		return nil
	})
	return accepted, err
}

// maxMisfits ends the rewriting of a value that is going to be refused anyway.
const maxMisfits = 100

// A normalizer walks a value with all the subschemas that might apply to it. It need not be exact, since its output is
// checked again.
type normalizer struct {
	*check
	isParameter func(name string) bool
	at          []string
	undeclared  []string
	names       []string // the names in undeclared, without their paths

	rewrite bool
	misfits int // counts the scalars that no conversion makes fit
	given   string
	out     []byte // given[:copied] with the changes applied; nil until the first change
	copied  int
}

func (n *normalizer) replace(from, to int, with string) {
	if n.out == nil {
		n.out = make([]byte, 0, len(n.given))
	}
	n.out, n.copied = append(append(n.out, n.given[n.copied:from]...), with...), to
}

func (n *normalizer) value(parts []*jsonschema.Schema, value gjson.Result, isParameter bool) {
	switch {
	case len(parts) == 0:
	case value.IsObject():
		n.object(n.expand(parts), value)
	case value.IsArray():
		n.array(n.expand(parts), value, isParameter)
	case n.rewrite && n.misfits < maxMisfits && !n.fitsAny(parts, value.Raw):
		for _, form := range otherForms(value, isParameter) {
			if n.fitsAny(parts, form) {
				n.replace(value.Index, value.Index+len(value.Raw), form)
				return
			}
		}
		n.misfits++
	}
}

func (n *normalizer) fitsAny(parts []*jsonschema.Schema, value string) bool {
	return slices.ContainsFunc(parts, func(part *jsonschema.Schema) bool { return n.fitsUnexplained(part, gjson.Parse(value)) })
}

// plainScalar matches strings that are safe to convert. A number with a leading zero or an exponent is more likely a code.
var plainScalar = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(true|false|-?(0|[1-9]\d{0,99})(\.\d{1,100})?)$`)
})

// otherForms lists the conversions to try for a scalar. A fraction becomes a string only in a parameter, since 1.10 has
// already become 1.1.
func otherForms(value gjson.Result, isParameter bool) (forms []string) {
	switch {
	case value.Type == gjson.Null, mayBeRounded(value):
		return nil
	case value.Type == gjson.String && plainScalar().MatchString(value.Str):
		forms = []string{value.Str}
	case value.Type != gjson.String && isParameter, value.Type == gjson.Number && isDigits(value):
		forms = []string{`"` + value.Raw + `"`}
	}
	if isParameter {
		for _, item := range slices.Concat([]string{value.Raw}, forms) {
			forms = append(forms, "["+item+"]")
		}
	}
	return forms
}

// mayBeRounded reports whether a number may have lost digits in JavaScript, as a long id written without quotes does.
func mayBeRounded(value gjson.Result) bool {
	return value.Type == gjson.Number && math.Abs(value.Num) >= 1<<53 && (!isDigits(value) || strconv.FormatFloat(value.Num, 'f', -1, 64) == value.Raw)
}

// expand returns parts, plus every subschema that they may apply to the same value, as by $ref or allOf.
func (n *normalizer) expand(parts []*jsonschema.Schema) (all []*jsonschema.Schema) {
	var add func(parts ...*jsonschema.Schema)
	add = func(parts ...*jsonschema.Schema) {
		for _, part := range parts {
			if n.spend(1 + len(all)/8); part == nil || part.Extensions == nil || slices.Contains(all, part) {
				continue
			}
			if all = append(all, part); preparedOf(part).definition != nil {
				add(preparedOf(part).definition.schema(n.meter).root)
			}
			if part.DynamicRef != nil {
				add(part.DynamicRef.Ref)
			}
			add(part.Ref, part.RecursiveRef, part.Then, part.Else)
			add(slices.Concat(part.AllOf, part.AnyOf, part.OneOf)...)
			for _, name := range slices.Sorted(maps.Keys(part.DependentSchemas)) {
				add(part.DependentSchemas[name])
			}
		}
	}
	add(parts...)
	return all
}

func (n *normalizer) array(parts []*jsonschema.Schema, array gjson.Result, isParameter bool) {
	var ofItems []*jsonschema.Schema
	for _, part := range parts {
		if items, ok := part.Items.(*jsonschema.Schema); ok {
			ofItems = append(ofItems, items)
		} else if part.Items2020 != nil && part.PrefixItems == nil {
			ofItems = append(ofItems, part.Items2020)
		}
	}
	if ofItems == nil {
		return
	}
	expanded := n.expand(ofItems) // once for all the items
	for key, item := range array.ForEach {
		n.spendReading(key, item)
		n.at = append(n.at, strconv.Itoa(int(key.Num)))
		if item.IsObject() {
			n.object(expanded, item)
		} else {
			n.value(ofItems, item, isParameter)
		}
		n.at = n.at[:len(n.at)-1]
	}
}

func (n *normalizer) object(parts []*jsonschema.Schema, object gjson.Result) {
	end, kept := object.Index+1, false // where the previous member ends, and whether any was kept
	for key, member := range object.ForEach {
		n.spendReading(key, member)
		name := n.text(key)
		ofMember := n.partsOf(parts, name)
		isParameter := len(n.at) == 0 && n.isParameter(name)
		from := end
		end = member.Index + len(member.Raw)
		isRequired := func(part *jsonschema.Schema) bool { return slices.Contains(part.Required, name) }
		if n.rewrite && isParameter && member.Type == gjson.Null && ofMember != nil && !n.fitsAny(ofMember, "null") && !slices.ContainsFunc(parts, isRequired) {
			n.replace(from, end, "")
			continue
		}
		if !kept && from > object.Index+1 {
			n.replace(from, key.Index, "") // remove the comma left by dropped members
		}
		if kept = true; ofMember == nil {
			n.noteUndeclared(parts, name)
		}
		n.at = append(n.at, name)
		n.value(ofMember, member, isParameter)
		n.at = n.at[:len(n.at)-1]
	}
}

func (n *normalizer) partsOf(parts []*jsonschema.Schema, name string) (ofMember []*jsonschema.Schema) {
	for _, part := range parts {
		n.spend(2 + stepsPerPart*len(part.PatternProperties))
		before := len(ofMember)
		if declared := part.Properties[name]; declared != nil {
			ofMember = append(ofMember, declared)
		}
		for names, declared := range part.PatternProperties {
			if n.matches(names.(*pattern), name) {
				ofMember = append(ofMember, declared)
			}
		}
		if additional, ok := part.AdditionalProperties.(*jsonschema.Schema); ok && len(ofMember) == before {
			ofMember = append(ofMember, additional)
		}
	}
	return ofMember
}

// noteUndeclared records an undeclared field, unless the object's schema declares no fields or explicitly allows others.
func (n *normalizer) noteUndeclared(parts []*jsonschema.Schema, name string) {
	if len(n.names) == maxProblems || slices.Contains(n.names, name) { // report a name once, as list items repeat mistakes
		return
	}
	var declared []string
	for _, part := range parts {
		if part.AdditionalProperties == true || part.UnevaluatedProperties != nil || slices.Contains(part.Required, name) {
			return
		}
		n.spend(stepsPerPart * len(part.Properties))
		declared = slices.AppendSeq(declared, maps.Keys(part.Properties))
	}
	if declared == nil {
		return
	}
	n.names = append(n.names, name)
	text := field(append(slices.Clip(n.at), shorten.Bytes(name, maxQuoted)))
	n.spend(200 * len(declared))
	if meant := spelling.Nearest(name, slices.Compact(slices.Sorted(slices.Values(declared))), 1); len(meant) > 0 {
		text += " (did you mean " + fields(nil, meant) + "?)"
	}
	n.undeclared = append(n.undeclared, text)
}
