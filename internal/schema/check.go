package schema

import (
	"slices"
	"strconv"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"github.com/tidwall/gjson"

	"github.com/fermata/fermata/internal/text/shorten"
)

const (
	maxScope     = 4096 // depth of nested subschemas
	maxFaults    = 1000 // after this many faults, each subschema stops at its first
	maxMemoized  = 4096 // how many short values are remembered as fitting
	stepsPerPart = 10
)

// A check applies a schema to one value. The library's own validator cannot be stopped, and
// keeps an error for every alternative of every item.
type check struct {
	*meter
	scope     []*jsonschema.Schema // the parts being applied, the outermost first
	sameValue int                  // the index in scope of the first subschema applied to the current value
	dynamic   bool
	// guesses counts the patterns that Go cannot compile, which are assumed to match.
	// A result that depends on one never rejects the value.
	guesses   int
	fitted    map[application]bool
	marksLeft int // bounds the memory of all live [marks]

	// These are used in a second pass over a value that does not fit, to explain why.
	explaining bool
	path       []string
	faults     []*jsonschema.ValidationError
	faultCount int
}

type application struct {
	part  *jsonschema.Schema
	value string
}

// marks say which members or items, by position, have been evaluated. They are nil if no unevaluatedProperties or
// unevaluatedItems needs them.
type marks []bool

func (m marks) set(position int) {
	if m != nil {
		m[position] = true
	}
}

// A visit applies one part (a subschema) to one value.
type visit struct {
	*check
	part      *jsonschema.Schema
	value     gjson.Result
	evaluated marks
	failed    bool
}

// settled reports whether there is no need to look further.
func (v *visit) settled() bool { return v.failed && (!v.explaining || v.faultCount >= maxFaults) }

func (v *visit) require(fits bool) { v.failed = v.failed || !fits }

func (v *visit) fail(fault jsonschema.ErrorKind, causes ...*jsonschema.ValidationError) {
	v.failed = true
	if v.explaining {
		v.spend(500 + 10*len(v.path))
		v.faultCount += 1 + len(v.path)/16
		v.faults = append(v.faults, &jsonschema.ValidationError{InstanceLocation: slices.Clone(v.path), ErrorKind: fault, Causes: causes})
	}
}

// fits applies a subschema to a value. If the value fits, the members that were evaluated are marked in outer.
func (c *check) fits(part *jsonschema.Schema, value gjson.Result, outer marks) bool {
	c.spend(stepsPerPart + (len(c.scope)-c.sameValue)/8)
	v := visit{check: c, part: part, value: value}
	switch {
	case part.Bool != nil && !*part.Bool:
		v.fail(&kind.FalseSchema{})
		return false
	case part.Extensions == nil: // it has no keywords
		return true
	case slices.Contains(c.scope[c.sameValue:], part):
		v.fail(plainError("cannot be checked: the schema refers to itself without end"))
		return false
	case len(c.scope) == maxScope:
		panic(stop{ErrTooComplex})
	case preparedOf(part).definition != nil:
		shared := preparedOf(part).definition.schema(c.meter)
		c.dynamic = c.dynamic || shared.dynamic
		return c.fits(shared.root, value, outer)
	}
	if v.checkIdentity(); v.failed {
		return false
	}
	if outer != nil || value.IsObject() && part.UnevaluatedProperties != nil || value.IsArray() && part.UnevaluatedItems != nil {
		v.evaluated = c.newMarks(value)
	}
	c.scope = append(c.scope, part)
	v.checkKeywords()
	c.scope, c.marksLeft = c.scope[:len(c.scope)-1], c.marksLeft+len(v.evaluated)
	for position := range outer {
		outer[position] = outer[position] || v.evaluated[position] && !v.failed
	}
	return !v.failed
}

func (c *check) newMarks(value gjson.Result) marks {
	count := c.count(value)
	if c.marksLeft -= count; c.marksLeft < 0 {
		panic(stop{ErrTooComplex})
	}
	return make(marks, count)
}

// quietly is fits without recording errors, as for not, if and anyOf. sure is false if it had to guess.
func (c *check) quietly(part *jsonschema.Schema, value gjson.Result, outer marks) (fits, sure bool) {
	explaining, guesses := c.explaining, c.guesses
	c.explaining = false
	fits = c.fits(part, value, outer)
	c.explaining = explaining
	return fits, guesses == c.guesses
}

// fitsInside applies a part to a member or an item, whose key is a name or a position.
func (c *check) fitsInside(part *jsonschema.Schema, key, value gjson.Result) bool {
	// Remember short values that fit: a long list repeats its items, and each may have hundreds of alternatives to try.
	memoize := len(value.Raw) <= 64 && !c.dynamic && c.spent > pollEvery
	if memoize && c.fitted[application{part, value.Raw}] {
		return true
	}
	path, sameValue, guesses, spent := c.path, c.sameValue, c.guesses, c.spent
	if c.explaining && key.Type == gjson.Number {
		c.path = append(c.path, strconv.Itoa(int(key.Num)))
	} else if c.explaining {
		c.path = append(c.path, shorten.Bytes(c.text(key), maxQuoted))
	}
	c.sameValue = len(c.scope)
	fits := c.fits(part, value, nil)
	c.path, c.sameValue = path, sameValue
	if fits && memoize && !c.dynamic && guesses == c.guesses && c.spent-spent > 20*stepsPerPart && len(c.fitted) < maxMemoized {
		if c.fitted == nil {
			c.fitted = map[application]bool{}
		}
		c.fitted[application{part, value.Raw}] = true
	}
	return fits
}

func (v *visit) checkKeywords() {
	if v.part.Ref != nil {
		if v.apply(v.part.Ref); v.part.DraftVersion < 2019 {
			return // those drafts ignore the other keywords next to $ref
		}
	}
	switch {
	case v.settled():
	case v.value.IsObject():
		v.checkObject()
	case v.value.IsArray():
		v.checkArray()
	case v.value.Type == gjson.String:
		v.checkString()
	case v.value.Type == gjson.Number:
		v.checkNumber()
	}
	v.checkDynamicReferences()
	for _, part := range v.part.AllOf {
		v.apply(part)
	}
	v.checkAlternatives(v.part.AnyOf, false)
	v.checkAlternatives(v.part.OneOf, true)
	v.checkConditions()
	v.checkUnevaluated()
}

// apply requires the same value to fit another part, which may be nil.
func (v *visit) apply(part *jsonschema.Schema) {
	if part != nil && !v.settled() {
		v.require(v.fits(part, v.value, v.evaluated))
	}
}

func (v *visit) checkDynamicReferences() {
	if target := v.part.RecursiveRef; target != nil {
		v.apply(v.outermost("", target, target.RecursiveAnchor))
	}
	if ref := v.part.DynamicRef; ref != nil {
		v.apply(v.outermost(ref.Anchor, ref.Ref, ref.Anchor != "" && ref.Anchor == ref.Ref.DynamicAnchor))
	}
}

// outermost resolves a dynamic reference: if anchored, to the outermost schema in scope with that anchor.
func (c *check) outermost(anchor string, target *jsonschema.Schema, anchored bool) *jsonschema.Schema {
	c.spend(len(c.scope))
	for _, part := range c.scope {
		if found := preparedOf(part).anchors[anchor]; anchored && found != nil {
			return found
		}
	}
	return target
}

func (v *visit) checkAlternatives(alternatives []*jsonschema.Schema, onlyOne bool) {
	if len(alternatives) == 0 || v.settled() {
		return
	}
	some, surely := false, 0
	for _, part := range alternatives {
		fits, sure := v.quietly(part, v.value, v.evaluated)
		if some = some || fits; some && !onlyOne && v.evaluated == nil {
			return
		}
		if fits && sure {
			surely++
		}
		if onlyOne && surely > 1 {
			v.fail(&kind.OneOf{})
			return
		}
	}
	if !some {
		v.fail(&kind.AnyOf{}, v.faultsOfEach(alternatives)...)
	}
}

func (v *visit) faultsOfEach(alternatives []*jsonschema.Schema) (each []*jsonschema.ValidationError) {
	before := v.faults
	for i, part := range alternatives {
		if !v.explaining || i > 0 && v.faultCount >= maxFaults {
			break
		}
		v.faults = nil
		v.fits(part, v.value, v.evaluated)
		each = append(each, &jsonschema.ValidationError{ErrorKind: &kind.Group{}, Causes: v.faults})
	}
	v.faults = before
	return each
}

func (v *visit) checkConditions() {
	if v.part.Not != nil && !v.settled() {
		if fits, sure := v.quietly(v.part.Not, v.value, nil); fits && sure {
			v.fail(&kind.Not{})
		}
	}
	if v.part.If != nil && !v.settled() {
		switch fits, sure := v.quietly(v.part.If, v.value, v.evaluated); {
		case !fits:
			v.apply(v.part.Else)
		case sure:
			v.apply(v.part.Then)
		default: // either branch might have evaluated anything
			for position := range v.evaluated {
				v.evaluated.set(position)
			}
		}
	}
}
