package openapi

import (
	"regexp"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
)

// This file repairs schemas that no value could satisfy, by guessing what their authors meant.

// mend repairs contradictions in to, the translation of from. It may modify to.
func (s *schemas) mend(from, to *node) *node {
	if types := typeNames(to.get("type")); types != nil && s.contradictsParts(from, types) {
		to = to.without("type")
	}
	if choicesOf(to) != nil {
		to = mendChoices(to)
	}
	for _, bounds := range [][2]string{{"minimum", "maximum"}, {"minLength", "maxLength"}, {"minItems", "maxItems"}, {"minProperties", "maxProperties"}} {
		if low, high := to.get(bounds[0]), to.get(bounds[1]); low != nil && high != nil && low.number() > high.number() {
			to = to.without(bounds[:]...)
		}
	}
	if match := regexpLiteral.FindStringSubmatch(to.str("pattern")); match != nil {
		if match[2] != "" { // the pattern has flags, which JSON Schema cannot express
			return to.without("pattern")
		}
		to.set("pattern", newString(match[1]))
	}
	return to
}

// regexpLiteral matches an anchored pattern written as a JavaScript /literal/. AWS also puts .* around it.
var regexpLiteral = regexp.MustCompile(`^(?:\.\*)?/(\^.*|.*\$)/g?([a-z]*)(?:\.\*)?$`)

// contradictsParts reports whether a part of a composed schema allows none of the given types.
func (s *schemas) contradictsParts(from *node, types []string) bool {
	return slices.ContainsFunc(s.variants(from), func(part *node) bool {
		others := slices.DeleteFunc(typeNames(knownTypes(part.get("type"))), func(name string) bool { return name == "null" })
		return len(others) > 0 && !slices.ContainsFunc(others, func(name string) bool {
			return slices.Contains(types, name) || isNumeric(name) && slices.ContainsFunc(types, isNumeric)
		})
	})
}

// hasOnlyReadOnly reports whether a schema is of an object, none of whose properties can be given.
func (s *schemas) hasOnlyReadOnly(from *node) bool {
	properties := s.shapeOf(from).properties.items
	return properties != nil && !slices.ContainsFunc(properties, func(property *node) bool { return !s.readOnly(property) })
}

func isNumeric(name string) bool { return name == "integer" || name == "number" }

// choicesOf returns the values of a schema's enum or const.
func choicesOf(schema *node) []*node {
	if only := schema.get("const"); only != nil {
		return []*node{only}
	}
	if choices := schema.get("enum").list(); len(choices) > 0 {
		return choices
	}
	return nil
}

// mendChoices makes every enum value valid. A value of the wrong type, such as "1" for an integer, is accepted both as
// written and converted.
func mendChoices(to *node) *node {
	choices, types := choicesOf(to), typeNames(to.get("type"))
	to = to.without("pattern", "minLength", "maxLength", "minimum", "maximum", "multipleOf")
	misfit := func(choice *node) bool { return !choice.is(kindNull) && !hasType(choice, types) }
	if types == nil || !slices.ContainsFunc(choices, misfit) {
		return to
	}
	if slices.Contains(types, "array") && !slices.ContainsFunc(choices, func(choice *node) bool { return choice.is(kindArray) }) {
		items := to.get("items").without()
		if choicesOf(items) == nil && items.get("$ref") == nil {
			items = mendChoices(items.set("enum", newArray(choices...)))
		}
		return to.without("enum", "const").set("items", items)
	}
	all := slices.Clone(choices)
	for _, choice := range choices {
		converted := newString(choice.text)
		if choice.is(kindString) {
			converted, _ = parseJSON([]byte(choice.text), nil) // nil if it is no number or boolean
		}
		if misfit(choice) && choice.text != "" && converted != nil && hasType(converted, types) {
			all = append(all, converted)
		}
	}
	return to.without("type", "const").set("enum", newArray(all...))
}

var typeOfKind = map[jsontext.Kind]string{
	kindNull: "null", kindFalse: "boolean", kindTrue: "boolean", kindNumber: "number", kindString: "string", kindArray: "array", kindObject: "object",
}

func hasType(value *node, types []string) bool {
	_, err := strconv.ParseInt(value.text, 10, 64)
	return slices.Contains(types, typeOfKind[value.kind]) || value.is(kindNumber) && err == nil && slices.Contains(types, "integer")
}
