package openapi

import (
	"cmp"
	"slices"
)

// maxShapeSchemas bounds the work of shapeOf, since references and allOf can expand a small schema enormously.
const maxShapeSchemas = 1000

// A shape is a schema seen as one object, through its references, allOf, oneOf and anyOf.
// The schemas in it are the document's, not yet translated.
type shape struct {
	object     bool // some part of the schema says that the value is an object
	other      bool // some part of the schema allows another type
	properties *node
	required   []string
	// choices are the names that each alternative requires, if all of them require some.
	choices [][]string
	// additional is the schema of undeclared properties, or nil if the schema does not mention them.
	additional *node
}

func (s *schemas) shapeOf(from *node) shape {
	budget := maxShapeSchemas
	return s.shapeWithin(from, nil, &budget)
}

func (s *schemas) shapeWithin(from *node, parents []*node, budget *int) shape {
	whole := shape{properties: newObject()}
	if *budget--; from == nil || *budget < 0 || slices.Contains(parents, from) {
		return whole
	}
	parents = append(parents, from)
	types := slices.DeleteFunc(typeNames(from.get("type")), func(name string) bool { return name == "null" })
	whole.properties = from.get("properties").without()
	whole.required = from.get("required").strings()
	whole.additional = cmp.Or(from.get("additionalProperties"), from.get("unevaluatedProperties"))
	if from.get("patternProperties") != nil {
		whole.additional = trueNode
	}
	whole.object = slices.Contains(types, "object") || from.get("properties") != nil || whole.additional != nil
	whole.other = slices.ContainsFunc(types, func(name string) bool { return name != "object" })

	parts := slices.Clone(from.get("allOf").list())
	if from.get("$ref").is(kindString) {
		target, _ := s.target(from) // a broken reference is reported when the schema is translated
		parts = append(parts, target)
	}
	for _, part := range parts {
		whole.add(s.shapeWithin(part, parents, budget))
	}
	var alternatives []shape
	for _, alternative := range alternativesOf(from) {
		if !slices.Equal(typeNames(alternative.get("type")), []string{"null"}) {
			alternatives = append(alternatives, s.shapeWithin(alternative, parents, budget))
		}
	}
	if alternatives != nil {
		whole.add(union(alternatives))
	}
	return whole
}

func alternativesOf(from *node) []*node {
	return slices.Concat(from.get("oneOf").list(), from.get("anyOf").list())
}

func (s *schemas) mayBeObject(from *node) bool {
	whole := s.shapeOf(from)
	return whole.object || !whole.other
}

// undeclared returns the names that a shape requires, and has no property for.
func (whole *shape) undeclared() []string {
	names := newStrings(slices.Concat(whole.required, slices.Concat(whole.choices...))...).strings()
	return slices.DeleteFunc(names, func(name string) bool { return whole.properties.get(name) != nil })
}

// add narrows a shape by a part that must also hold.
func (whole *shape) add(part shape) {
	whole.combine(part, "allOf")
	whole.required = append(whole.required, part.required...)
	if whole.choices == nil {
		whole.choices = part.choices
	}
	whole.additional = cmp.Or(whole.additional, part.additional)
}

// union is a shape that accepts whatever one of the alternatives does.
func union(alternatives []shape) shape {
	if len(alternatives) == 1 {
		return alternatives[0]
	}
	either := shape{properties: newObject(), additional: falseNode}
	for _, alternative := range alternatives {
		either.combine(alternative, "anyOf")
		either.choices = append(either.choices, alternative.required)
		if alternative.additional == nil && either.additional.is(kindFalse) {
			either.additional = nil
		} else if alternative.additional != nil && !alternative.additional.is(kindFalse) {
			either.additional = trueNode
		}
	}
	if slices.ContainsFunc(either.choices, func(names []string) bool { return len(names) == 0 }) {
		either.choices = nil
	}
	return either
}

// combine merges in part's properties. A property that both shapes have gets both schemas, joined by keyword.
func (whole *shape) combine(part shape, keyword string) {
	whole.object, whole.other = whole.object || part.object, whole.other || part.other
	for name, property := range part.properties.members() {
		if known := whole.properties.get(name); known != nil && known != property {
			property = newObject().set(keyword, newArray(known, property)).
				set("readOnly", cmp.Or(known.get("readOnly"), property.get("readOnly")))
		}
		whole.properties.set(name, property)
	}
}
