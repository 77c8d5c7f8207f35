package schema

import (
	"errors"
	"maps"
	"regexp"
	"slices"
	"sync"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// subschemas collects every part of a schema as it is compiled. The compiler shows them
// only to vocabularies, so this is one that adds no keyword.
type subschemas []*jsonschema.Schema

func (all *subschemas) collectFrom(compiler *jsonschema.Compiler) {
	compiler.AssertVocabs()
	compiler.RegisterVocabulary(&jsonschema.Vocabulary{
		URL: "fermata:///subschemas",
		Compile: func(current *jsonschema.CompilerContext, _ map[string]any) (jsonschema.SchemaExt, error) {
			*all = append(*all, current.Enqueue(nil))
			return nil, nil //nolint:nilnil // No extension is wanted.
		},
	})
}

// An uncheckedPattern is one that Go cannot compile, such as a lookahead. It matches everything.
type uncheckedPattern string

func (p uncheckedPattern) String() string        { return string(p) }
func (uncheckedPattern) MatchString(string) bool { return true }

func compilePattern(pattern string) (jsonschema.Regexp, error) {
	if compiled, err := regexp.Compile(pattern); err == nil {
		return compiled, nil
	}
	return uncheckedPattern(pattern), nil
}

func isUnchecked(pattern jsonschema.Regexp) bool {
	_, ok := pattern.(uncheckedPattern)
	return ok
}

// allowForUncheckedPatterns drops the rules under which matching too much would refuse a good value.
func (all subschemas) allowForUncheckedPatterns() {
	found := false
	for _, s := range all {
		found = found || isUnchecked(s.Pattern)
		declared := len(s.PatternProperties)
		maps.DeleteFunc(s.PatternProperties, func(pattern jsonschema.Regexp, _ *jsonschema.Schema) bool { return isUnchecked(pattern) })
		if len(s.PatternProperties) < declared {
			s.AdditionalProperties, s.UnevaluatedProperties = nil, nil
		}
	}
	if !found {
		return
	}
	for _, s := range all {
		s.Not, s.If = nil, nil
		s.AnyOf, s.OneOf = append(s.AnyOf, s.OneOf...), nil
	}
}

// With references, a few lines of schema can ask for billions of steps. An honest one takes
// a few for each value.
const (
	baseSteps    = 100_000
	stepsPerByte = 16
	maxSteps     = 2_000_000 // each may leave an error in memory
)

var errTooIntricate = errors.New("the value takes too many steps to check: send less at a time, or simplify the schema")

// A meter bounds the steps of one check at a time.
type meter struct {
	sync.Mutex
	stepsLeft int
}

// meter returns nil if the schema has no references, and so needs none. It counts in place
// of the format check, which the validator makes before it descends.
func (all subschemas) meter() *meter {
	refers := func(s *jsonschema.Schema) bool { return s.Ref != nil || s.DynamicRef != nil || s.RecursiveRef != nil }
	if !slices.ContainsFunc(all, refers) {
		return nil
	}
	m := new(meter)
	for _, s := range all {
		format := s.Format
		s.Format = &jsonschema.Format{Validate: func(value any) error {
			if m.stepsLeft--; m.stepsLeft < 0 {
				return errTooIntricate
			}
			if format == nil {
				return nil
			}
			return format.Validate(value)
		}}
		if format != nil && format.Name == "regex" {
			format = nil // the validator answers that one itself, by compilePattern, which accepts all
		} else if format != nil {
			s.Format.Name = format.Name
		}
	}
	return m
}

func (m *meter) validate(s *jsonschema.Schema, value any, size int) error {
	if m == nil {
		return s.Validate(value)
	}
	m.Lock()
	defer m.Unlock()
	m.stepsLeft = min(baseSteps+stepsPerByte*size, maxSteps)
	if err := s.Validate(value); m.stepsLeft >= 0 {
		return err
	}
	return errTooIntricate
}
