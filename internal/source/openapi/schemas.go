package openapi

import (
	"cmp"
	"encoding/json"
	"log/slog"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/fermata/fermata/internal/schema"
)

// schemas translates a document's schemas to JSON Schema 2020-12. Whatever a $ref points at
// becomes a shared definition, so recursion costs nothing and no schema is copied.
//
// The result errs towards accepting, since the upstream validates too and a script
// cannot work around a wrong refusal: a malformed keyword is dropped, and oneOf becomes anyOf.
type schemas struct {
	*document
	log         *slog.Logger
	names       map[definition]string
	lineage     lineage
	definitions map[string]json.RawMessage
	warned      map[string]bool
}

// A definition identifies a translated schema. With asBase, it is the variant to extend: open, and without subtypes.
type definition struct {
	schema *node
	asBase bool
}

func newSchemas(d *document, log *slog.Logger) *schemas {
	s := &schemas{document: d, log: log, names: map[definition]string{}, definitions: map[string]json.RawMessage{}, warned: map[string]bool{}}
	s.readLineage()
	return s
}

// translate returns a new node. A missing schema accepts anything.
func (s *schemas) translate(from *node) *node { return s.translateAs(from, false) }

func (s *schemas) translateAs(from *node, asBase bool) (to *node) {
	switch f := s.familyOf(from); {
	case from.is(kindFalse):
		return newObject().set("not", newObject())
	case f.subtypes == nil:
		to = s.translateOwn(from, asBase)
	case asBase: // leave out the alternatives, which may themselves extend this schema
		to = s.translateOwn(from.without("oneOf", "anyOf"), true)
	default:
		to = s.translateFamily(from, f)
	}
	if from.flag("nullable") || from.flag("x-nullable") {
		return orNull(to)
	}
	return to
}

// translateOwn translates a schema, ignoring its subtypes and whether it is nullable.
func (s *schemas) translateOwn(from *node, asBase bool) *node {
	to := newObject()
	for keyword, value := range from.members() {
		to.set(keyword, s.keyword(keyword, value))
	}
	s.translateParts(from, to, asBase)
	if from.get("required").is(kindArray) {
		to.set("required", newStrings(s.required(s.shapeOf(from), from.get("required").strings())...))
	}
	if asBase && (from.get("additionalProperties").is(kindFalse) || from.get("unevaluatedProperties").is(kindFalse)) {
		to = to.without("additionalProperties", "unevaluatedProperties")
	} else if from.get("additionalProperties").is(kindFalse) {
		s.admitComposed(from, to)
	}
	// Before 3.1, an exclusive bound is a flag on the inclusive one.
	for _, bound := range [][2]string{{"exclusiveMinimum", "minimum"}, {"exclusiveMaximum", "maximum"}} {
		if exclusive, inclusive := bound[0], bound[1]; from.flag(exclusive) {
			to = to.without(inclusive).set(exclusive, to.get(inclusive))
		}
	}
	if from.str("format") == "binary" || from.str("contentEncoding") == "binary" || from.str("type") == "file" {
		return to.set("type", newString("string")).set("contentEncoding", newString("base64"))
	}
	return s.mend(from, to)
}

// translateParts translates a schema's $ref, allOf, anyOf and oneOf.
func (s *schemas) translateParts(from, to *node, asBase bool) {
	if from.get("$ref").is(kindString) {
		target, _ := s.target(from) // s.reference reports a broken $ref
		to.set("$ref", s.reference(from, asBase || from.get("properties") != nil && s.refusesPropertyOf(target, from)))
	}
	for _, part := range from.get("allOf").list() {
		target, _ := s.resolve(part)
		isBase := asBase || s.extends(from) && (s.familyOf(target).subtypes != nil || s.refusesPropertyOf(part, from))
		to.add("allOf", s.translateAs(part, isBase))
	}
	for _, alternative := range cmp.Or(from.get("anyOf"), from.get("oneOf")).list() {
		isBase := asBase || cmp.Or(from.get("properties"), from.get("allOf")) != nil && s.refusesPropertyOf(alternative, from.without("oneOf", "anyOf"))
		to.add("anyOf", s.translateAs(alternative, isBase))
	}
}

// extends reports whether a schema really extends its allOf. Before 3.1, allOf is also used just to describe a $ref.
func (s *schemas) extends(from *node) bool {
	parts := 0
	for _, part := range append([]*node{from.without("allOf")}, from.get("allOf").list()...) {
		if cmp.Or(part.get("$ref"), part.get("properties"), part.get("allOf"), part.get("oneOf"), part.get("anyOf")) != nil {
			parts++
		}
	}
	return parts > 1 || s.lineage.names[from] != ""
}

// refusesPropertyOf reports whether part has additionalProperties: false and lacks a property of whole, so would reject it.
func (s *schemas) refusesPropertyOf(part, whole *node) bool {
	own := s.shapeOf(part)
	return own.additional.is(kindFalse) && slices.ContainsFunc(s.shapeOf(whole).properties.keys, func(name string) bool { return own.properties.get(name) == nil })
}

// admitComposed lets a closed object have the properties of its allOf, oneOf and anyOf. Read
// strictly, it could have none of them, which is never what a document means.
func (s *schemas) admitComposed(from, to *node) {
	for name := range s.shapeOf(from).properties.members() {
		if own := to.get("properties"); own.get(name) == nil {
			to.set("properties", cmp.Or(own, newObject()).set(name, newObject()))
		}
	}
}

// keyword translates the value of one keyword, or returns nil to drop it.
func (s *schemas) keyword(keyword string, value *node) *node {
	keep := false
	switch keyword {
	case "type":
		return knownTypes(value)
	case "properties", "patternProperties":
		translated := newObject()
		for name, property := range value.members() {
			translated.set(name, s.translate(property))
		}
		return translated
	case "prefixItems":
		var translated []*node
		for _, item := range value.list() {
			translated = append(translated, s.translate(item))
		}
		if translated != nil {
			return newArray(translated...)
		}
	case "items", "additionalProperties", "unevaluatedProperties", "propertyNames", "contains", "not", "if", "then", "else":
		if value.is(kindObject) {
			return s.translate(value)
		}
		keep = value.is(kindTrue) || value.is(kindFalse)
	case "description", "title", "format", "pattern", "contentEncoding", "contentMediaType":
		keep = value.is(kindString)
	case "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum":
		keep = value.is(kindNumber)
	case "multipleOf":
		keep = value.is(kindNumber) && value.number() > 0
	case "minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties":
		_, err := strconv.ParseUint(value.text, 10, 31)
		keep = value.is(kindNumber) && err == nil
	case "uniqueItems", "deprecated", "readOnly", "writeOnly":
		keep = value.is(kindTrue)
	case "enum":
		keep = len(value.list()) > 0
	case "const", "default":
		keep = true
	}
	if !keep {
		return nil
	}
	return value
}

var jsonTypes = []string{"object", "array", "string", "integer", "number", "boolean", "null"}

func knownTypes(value *node) *node {
	types := typeNames(value)
	switch {
	case len(types) == 0 || slices.ContainsFunc(types, func(name string) bool { return !slices.Contains(jsonTypes, name) }):
		return nil
	case len(types) == 1:
		return newString(types[0])
	default:
		return newStrings(types...)
	}
}

// typeNames returns the names in a type keyword. A null counts as "null", since YAML parses the unquoted word that way.
func typeNames(value *node) []string {
	var names []string
	for _, item := range append([]*node{value}, value.list()...) {
		if item != nil && item.text != "" && !slices.Contains(names, item.text) {
			names = append(names, item.text)
		}
	}
	return names
}

// required returns the distinct names, less those that a request cannot have: read-only properties, and those that a
// closed object does not declare. Replies use the same definitions as requests.
func (s *schemas) required(whole shape, names []string) []string {
	var needed []string
	for _, name := range names {
		property := whole.properties.get(name)
		if !s.readOnly(property) && (property != nil || !whole.additional.is(kindFalse)) && !slices.Contains(needed, name) {
			needed = append(needed, name)
		}
	}
	return needed
}

func (s *schemas) readOnly(from *node) bool {
	target, _ := s.resolve(from) // a broken reference is reported when the schema is translated
	return from.flag("readOnly") || target.flag("readOnly")
}

func orNull(to *node) *node {
	if to.get("$ref") != nil || to.get("allOf") != nil || to.get("anyOf") != nil {
		either := newArray(to.without("description"), newSchema("null"))
		return newObject().set("description", to.get("description")).set("anyOf", either)
	}
	if types := typeNames(to.get("type")); types != nil && !slices.Contains(types, "null") {
		to.set("type", newStrings(append(types, "null")...))
	}
	if choices := to.get("enum").list(); choices != nil && !slices.ContainsFunc(choices, func(n *node) bool { return n.is(kindNull) }) {
		to.set("enum", newArray(append(slices.Clip(choices), nullNode)...))
	}
	return to
}

// reference defines what from refers to, and returns the new $ref, or nil if it is broken.
func (s *schemas) reference(from *node, asBase bool) *node {
	target, err := s.target(from)
	if err == nil {
		_, err = s.resolve(target)
	}
	if err != nil {
		if !s.warned[err.Error()] {
			s.warned[err.Error()] = true
			s.log.Warn("a schema is unknown, so it accepts anything", "error", err)
		}
		return nil
	}
	return s.define(target, from.str("$ref"), asBase)
}

// define returns the $ref of a schema's definition, which it names after ref.
func (s *schemas) define(target *node, ref string, asBase bool) *node {
	key := definition{target, asBase}
	name, ok := s.names[key]
	if !ok {
		if asBase {
			if final, _ := s.resolve(target); s.discriminatorOf(final) == nil && !s.shapeOf(target).additional.is(kindFalse) {
				return s.define(target, ref, false) // the base variant would be identical
			}
			ref += "Base"
		}
		name = s.freeName(ref)
		s.names[key], s.definitions[name] = name, nil // reserve the name first, in case the schema refers to itself
		s.definitions[name] = s.translateAs(target, asBase).encode()
	}
	return newString(schema.DefinitionPrefix + name)
}

// freeName names a definition after the end of its reference, in characters that need no escape.
func (s *schemas) freeName(ref string) string {
	file, pointer, _ := strings.Cut(ref, "#")
	stem := escape(path.Base(cmp.Or(pointer, strings.TrimSuffix(file, path.Ext(file)))), "")
	stem = strings.NewReplacer("%", "_", "~", "_").Replace(stem)
	name := stem
	for i := 2; ; i++ {
		if _, taken := s.definitions[name]; !taken {
			return name
		}
		name = stem + strconv.Itoa(i)
	}
}
