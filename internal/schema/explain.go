package schema

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"github.com/tidwall/gjson"
	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/fermata/fermata/internal/schema/spelling"
	"github.com/fermata/fermata/internal/text/shorten"
)

// An explanation is read by a model, so it stays short however wrong the value is.
const (
	maxProblems  = 5
	maxDescribed = 100
	maxChoices   = 40
	maxQuoted    = 80
)

// explainSchema says why a schema does not compile.
func explainSchema(err error) error {
	if invalid, ok := errors.AsType[*jsonschema.SchemaValidationError](err); ok {
		if failure, ok := errors.AsType[*jsonschema.ValidationError](invalid.Err); ok {
			return errors.New("not a valid JSON Schema: " + explain(failure))
		}
	}
	if outside, ok := errors.AsType[*jsonschema.LoadURLError](err); ok {
		return fmt.Errorf("the schema refers to %q, but may refer only to its own parts, such as %sName",
			strings.TrimPrefix(outside.URL, "fermata:///"), DefinitionPrefix)
	}
	return errors.New("not a valid JSON Schema: " + strings.ReplaceAll(err.Error(), location, ""))
}

// A plainError is an error kind that is already its own message.
type plainError string

func (plainError) KeywordPath() []string                     { return nil }
func (w plainError) LocalizedString(*message.Printer) string { return string(w) }

type unknownKeys struct {
	kind.AdditionalProperties
	accepted []string
}

func explain(failures ...*jsonschema.ValidationError) string {
	var problems []string
	all := causes(&jsonschema.ValidationError{ErrorKind: &kind.Group{}, Causes: failures})
	for _, cause := range all[:min(len(all), maxDescribed)] {
		problems = append(problems, describe(cause))
	}
	slices.Sort(problems)
	if problems = slices.Compact(problems); len(problems) > maxProblems {
		problems = append(problems[:maxProblems], "and more")
	}
	return strings.Join(problems, "; ")
}

// causes flattens a tree of failures to those that say something about the value.
func causes(failure *jsonschema.ValidationError) []*jsonschema.ValidationError {
	switch failure.ErrorKind.(type) {
	case *kind.Schema, *kind.Group, *kind.Reference, *kind.AllOf:
		var all []*jsonschema.ValidationError
		for _, cause := range failure.Causes {
			all = append(all, causes(cause)...)
		}
		return all
	default:
		return []*jsonschema.ValidationError{failure}
	}
}

func describe(failure *jsonschema.ValidationError) string {
	at := failure.InstanceLocation
	switch k := failure.ErrorKind.(type) {
	case *kind.Required:
		return fields(at, k.Missing) + plural(k.Missing, " is", " are") + " required"
	case *unknownKeys:
		return describeUnknownKeys(at, k.Properties, k.accepted)
	case *kind.AnyOf, *kind.OneOf:
		return describeAlternatives(failure)
	default:
		return field(at) + " " + requirement(k)
	}
}

func requirement(failed jsonschema.ErrorKind) string {
	switch k := failed.(type) {
	case *kind.Type:
		return fmt.Sprintf("must be %s, not %s", strings.Join(k.Want, " or "), k.Got)
	case *kind.Enum:
		choices := make([]string, len(k.Want))
		for i, choice := range k.Want[:min(len(k.Want), maxChoices)] {
			choices[i] = quote(choice)
		}
		return fmt.Sprintf("must be one of %s, not %s", join(choices, ", ", maxChoices), quote(k.Got))
	case *kind.Pattern:
		return "must match the pattern " + shorten.Bytes(k.Want, 10*maxQuoted)
	case *kind.Format:
		return "must be a valid " + k.Want
	case *kind.Minimum:
		return "must be at least " + decimal(k.Want)
	case *kind.Maximum:
		return "must be at most " + decimal(k.Want)
	case *kind.ExclusiveMinimum:
		return "must be more than " + decimal(k.Want)
	case *kind.ExclusiveMaximum:
		return "must be less than " + decimal(k.Want)
	case *kind.MultipleOf:
		return "must be a multiple of " + decimal(k.Want)
	case plainError:
		return string(k)
	case *kind.FalseSchema, *kind.Not:
		return "is not accepted"
	default:
		return "is not valid: " + k.LocalizedString(message.NewPrinter(language.English))
	}
}

func describeUnknownKeys(at, unknown, accepted []string) string {
	slices.Sort(unknown)
	text := fields(at, unknown) + plural(unknown, " is", " are") + " not accepted"
	var meant []string
	for _, key := range unknown[:min(len(unknown), maxProblems)] {
		meant = append(meant, spelling.Nearest(key, accepted, 1)...)
	}
	if len(meant) > 0 {
		text += " (did you mean " + fields(nil, meant) + "?)"
	}
	if len(accepted) == 0 {
		return text + ": no keys are declared"
	}
	return text + ": the keys are " + shorten.Bytes(join(accepted, ", ", maxChoices), maxChoices*maxQuoted)
}

// describeAlternatives explains a failed anyOf or oneOf. It skips alternatives of the wrong type, unless all of them are.
func describeAlternatives(failure *jsonschema.ValidationError) string {
	at := failure.InstanceLocation
	if len(failure.Causes) == 0 {
		return field(at) + " fits more than one alternative, and must fit exactly one"
	}
	var otherTypes kind.Type
	var problems []string
	for _, alternative := range failure.Causes {
		first := causes(alternative)[0]
		if k, ok := first.ErrorKind.(*kind.Type); ok && len(first.InstanceLocation) == len(at) {
			otherTypes = kind.Type{Got: k.Got, Want: append(otherTypes.Want, k.Want...)}
		} else if problem := explain(alternative); !slices.Contains(problems, problem) {
			problems = append(problems, problem)
		}
	}
	switch len(problems) {
	case 0:
		slices.Sort(otherTypes.Want)
		otherTypes.Want = slices.Compact(otherTypes.Want)
		return field(at) + " " + requirement(&otherTypes)
	case 1:
		return problems[0]
	default:
		return field(at) + " fits no alternative: either " + shorten.Bytes(join(problems, ", or ", maxProblems), 10*maxQuoted)
	}
}

// field names a place in the value as a script would write it: "items[0].sku".
func field(path []string) string {
	if len(path) == 0 {
		return "the value"
	}
	var name strings.Builder
	for _, step := range path {
		if _, err := strconv.Atoi(step); err == nil {
			name.WriteString("[" + step + "]")
		} else {
			name.WriteString("." + step)
		}
	}
	return quote(strings.TrimPrefix(name.String(), "."))
}

func fields(parent, keys []string) string {
	names := make([]string, len(keys))
	for i, key := range keys {
		names[i] = field(append(slices.Clip(parent), key))
	}
	return join(names, ", ", maxChoices)
}

func plural(items []string, one, many string) string {
	if len(items) == 1 {
		return one
	}
	return many
}

func join(items []string, separator string, limit int) string {
	if len(items) <= limit {
		return strings.Join(items, separator)
	}
	return fmt.Sprintf("%s%sand %d more", strings.Join(items[:limit], separator), separator, len(items)-limit)
}

// quote writes a decoded value as JSON. Package codec would put a [json.Number] in quotes.
func quote(value any) string {
	if written, ok := value.(gjson.Result); ok {
		return shorten.Bytes(written.Raw, maxQuoted)
	}
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // cannot fail: the value came from JSON
	return shorten.Bytes(strings.TrimSpace(text.String()), maxQuoted)
}

func decimal(number *big.Rat) string {
	places, _ := number.FloatPrec()
	return number.FloatString(places)
}
