package openapi

import (
	"cmp"
	"slices"
	"strings"
)

// A family is a schema with a discriminator, and the subtypes that its values choose among.
type family struct {
	property string
	subtypes []subtype
}

// A subtype is a schema that extends another, or that a discriminator's mapping names.
type subtype struct {
	schema *node
	ref    string   // the $ref that its definition is named after
	values []string // the discriminator values that select it, less any that its schema rejects
	mapped bool     // the values come from the discriminator's mapping
}

// A lineage indexes the document's named schemas by what they extend.
type lineage struct {
	names    map[*node]string
	children map[*node][]*node
	families map[*node]family
}

func (s *schemas) readLineage() {
	s.lineage = lineage{names: map[*node]string{}, children: map[*node][]*node{}, families: map[*node]family{}}
	for name, named := range s.root.get("components").get("schemas").members() {
		s.lineage.names[named] = name
		for _, parent := range s.parents(named) {
			s.lineage.children[parent] = append(s.lineage.children[parent], named)
		}
	}
}

func (s *schemas) parents(from *node) (parents []*node) {
	for _, part := range from.get("allOf").list() {
		if parent, _ := s.resolve(part); parent != nil { // a broken reference is reported when the schema is translated
			parents = append(parents, parent)
		}
	}
	return parents
}

// reachable returns from and all that next leads to, the nearest first.
func reachable(from *node, next func(*node) []*node) []*node {
	all, seen := []*node{from}, map[*node]bool{from: true}
	for i := 0; i < len(all); i++ {
		for _, n := range next(all[i]) {
			if !seen[n] {
				all, seen[n] = append(all, n), true
			}
		}
	}
	return all
}

// discriminatorOf returns a schema's own discriminator, or else the nearest inherited one, or nil.
func (s *schemas) discriminatorOf(from *node) *node {
	for _, ancestor := range reachable(from, s.parents) {
		if found := ancestor.get("discriminator"); found != nil {
			return found
		}
	}
	return nil
}

// familyOf returns a schema's discriminator property and subtypes. Most schemas have neither.
func (s *schemas) familyOf(from *node) family {
	own := from.get("discriminator")
	if own == nil && s.lineage.children[from] == nil {
		return family{}
	}
	f, known := s.lineage.families[from]
	if known {
		return f
	}
	discriminator := s.discriminatorOf(from)
	if f.property = cmp.Or(discriminator.str("propertyName"), discriminator.scalar()); f.property != "" { // in OpenAPI 2, it is a plain string
		f.subtypes = s.findSubtypes(from, discriminator)
	}
	for i, sub := range f.subtypes {
		f.subtypes[i].values = s.allowed(sub, f.property)
	}
	s.lineage.families[from] = f
	return f
}

func (s *schemas) findSubtypes(from, discriminator *node) (all []subtype) {
	places := map[*node]int{}
	add := func(schema *node, ref string) {
		if _, known := places[schema]; !known && schema != nil && schema != from {
			places[schema], all = len(all), append(all, subtype{schema: schema, ref: ref})
		}
	}
	alternatives := alternativesOf(from)
	for _, alternative := range alternatives {
		if target, _ := s.resolve(alternative); target != alternative {
			add(target, alternative.str("$ref"))
		}
	}
	if alternatives == nil {
		for _, descendant := range reachable(from, func(n *node) []*node { return s.lineage.children[n] }) {
			add(descendant, "#/"+s.lineage.names[descendant])
		}
	}
	for value, to := range discriminator.get("mapping").members() {
		ref := to.scalar()
		if !strings.ContainsAny(ref, "#/") && s.root.get("components").get("schemas").get(ref) != nil {
			ref = "#/components/schemas/" + ref
		}
		target, _ := s.resolve((&node{kind: kindObject, file: discriminator.file}).set("$ref", newString(ref)))
		if from.get("discriminator") != nil {
			add(target, ref)
		}
		if i, ok := places[target]; ok {
			all[i].values, all[i].mapped = append(all[i].values, value), true
		}
	}
	return all
}

// allowed returns the values that choose a subtype, less those that its own schema refuses.
func (s *schemas) allowed(sub subtype, property string) []string {
	values := sub.values
	if name := cmp.Or(sub.schema.str("x-ms-discriminator-value"), sub.schema.str("x-discriminator-value"), s.lineage.names[sub.schema]); values == nil && name != "" {
		values = []string{name}
	}
	for _, declared := range s.variants(s.shapeOf(sub.schema).properties.get(property)) {
		if types := typeNames(declared.get("type")); types != nil && !slices.Contains(types, "string") {
			return nil
		}
		if choices := choicesOf(declared); choices != nil {
			values = slices.DeleteFunc(values, func(value string) bool {
				return !slices.ContainsFunc(choices, func(choice *node) bool { return choice.text == value })
			})
		}
	}
	return values
}

// chooses returns a schema that requires the discriminator, if present, to name sub.
func (f family) chooses(sub subtype) *node {
	return newObject().set("properties", newObject().set(f.property, newObject().set("enum", newStrings(sub.values...))))
}

// when returns a schema that applies then to objects whose discriminator names sub.
func (f family) when(sub subtype, then *node) *node {
	return newObject().set("if", f.chooses(sub).set("type", newString("object")).set("required", newStrings(f.property))).set("then", then)
}

// translateFamily lists the subtypes under anyOf, for TypeScript declarations, and checks a value against the subtype that
// its discriminator names. Any other value need only fit the schema as it is written.
func (s *schemas) translateFamily(from *node, f family) *node {
	listed := alternativesOf(from)
	var choices, checks []*node
	for _, sub := range f.subtypes {
		// Use the base variant, to avoid a cycle, unless the subtype is a named schema with no subtypes of its own.
		ref := s.define(sub.schema, sub.ref, s.lineage.names[sub.schema] == "" || s.familyOf(sub.schema).subtypes != nil || s.refusesPropertyOf(sub.schema, from.without("oneOf", "anyOf")))
		choice := newObject()
		if len(sub.values) > 0 {
			checks = append(checks, f.when(sub, newObject().set("$ref", ref)))
			if sub.mapped || listed == nil {
				choice = f.chooses(sub)
			}
		}
		choices = append(choices, choice.set("$ref", ref))
	}
	for _, alternative := range listed {
		if alternative.get("$ref") == nil {
			choices = append(choices, s.translate(alternative))
		}
	}
	own := s.translateOwn(from.without("oneOf", "anyOf"), true)
	if listed == nil {
		choices, own = append(choices, own.without("description")), newObject().set("description", own.get("description"))
	}
	own.add("allOf", checks...)
	return own.set("anyOf", newArray(choices...))
}

// Some of Microsoft Graph's types have subtypes with thousands of fields, too many for one input schema.
const maxSubtypeFields = 300

// spreadSubtypes adds the fields of a body's subtypes to input as arguments. It returns false if there are too many.
func (s *schemas) spreadSubtypes(input, declared *node) bool {
	from, _ := s.resolve(declared) // a broken reference is reported when the schema is translated
	if parents := s.parents(from); len(parents) > 0 && from.get("discriminator") == nil && !s.extends(from) {
		from = parents[0] // it only wraps a reference
	}
	f := s.familyOf(from)
	all, values, own := shape{properties: newObject()}, []string(nil), s.shapeOf(from)
	var checks []*node
	for _, sub := range f.subtypes {
		part := s.shapeOf(sub.schema)
		if all.combine(part, "anyOf"); len(all.properties.keys) > len(own.properties.keys)+maxSubtypeFields {
			return false
		}
		needed := slices.DeleteFunc(s.required(part, part.required), func(name string) bool { // skip a field whose name a parameter has taken
			return own.properties.get(name) == nil && isTaken(input, name)
		})
		if values = append(values, sub.values...); len(sub.values) > 0 && len(needed) > 0 {
			checks = append(checks, f.when(sub, newObject().set("required", newStrings(needed...))))
		}
	}
	for name, property := range all.properties.members() {
		if !isTaken(input, name) {
			addProperty(input, name, s.translate(property), false)
		}
	}
	input.add("allOf", checks...)
	if property := input.get("properties").get(f.property); property != nil && values != nil {
		text := "Chooses the subtype: " + strings.Join(values, ", ") + ". " + property.str("description")
		property.set("description", newString(strings.TrimSpace(text)))
	}
	return true
}
