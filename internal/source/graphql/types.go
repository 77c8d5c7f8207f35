package graphql

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/vektah/gqlparser/v2/ast"

	"github.com/fermata/fermata/internal/codec"
	checker "github.com/fermata/fermata/internal/schema"
)

// A jsonSchema has the keywords that GraphQL's types need.
type jsonSchema struct {
	Ref         string          `json:"$ref,omitzero"`
	Description string          `json:"description,omitzero"`
	Type        any             `json:"type,omitzero"` // a name, or a list of them
	Enum        []string        `json:"enum,omitzero"`
	Items       *jsonSchema     `json:"items,omitzero"`
	AnyOf       []*jsonSchema   `json:"anyOf,omitzero"`
	Properties  properties      `json:"properties,omitzero"`
	Required    []string        `json:"required,omitzero"`
	Additional  *bool           `json:"additionalProperties,omitzero"`
	Min         int             `json:"minProperties,omitzero"`
	Max         int             `json:"maxProperties,omitzero"`
	Default     json.RawMessage `json:"default,omitzero"`
	Deprecated  bool            `json:"deprecated,omitzero"`
}

func closedObject() *jsonSchema { return &jsonSchema{Type: "object", Additional: new(false)} }

func encode(s *jsonSchema) json.RawMessage { return codec.MustMarshal(s) }

// properties keep the order in which the GraphQL schema has them.
type properties []property

type property struct {
	name   string
	schema *jsonSchema
}

func (all *properties) add(name string, s *jsonSchema) { *all = append(*all, property{name, s}) }

func (all properties) get(name string) *jsonSchema {
	return all[slices.IndexFunc(all, func(p property) bool { return p.name == name })].schema
}

// MarshalJSONTo writes the properties as a JSON object, in order.
func (all properties) MarshalJSONTo(encoder *jsontext.Encoder) error {
	object := []byte{'{'}
	for i, p := range all {
		if i > 0 {
			object = append(object, ',')
		}
		object = append(append(object, `"`+p.name+`":`...), encode(p.schema)...) // a GraphQL name needs no escape
	}
	return encoder.WriteValue(append(object, '}'))
}

// types translates GraphQL's types to JSON Schema. A named type that is not built in becomes
// a shared definition when it is first used, so recursion costs nothing.
type types struct {
	*schema
	definitions map[string]json.RawMessage
}

func newTypes(s *schema) *types { return &types{schema: s, definitions: map[string]json.RawMessage{}} }

func (t *types) define(name string, build func() *jsonSchema) jsonSchema {
	if _, ok := t.definitions[name]; !ok {
		t.definitions[name] = nil // reserve the name first, in case the type refers to itself
		t.definitions[name] = encode(build())
	}
	return jsonSchema{Ref: checker.DefinitionPrefix + name}
}

var builtInScalars = map[string]string{"Int": "integer", "Float": "number", "String": "string", "Boolean": "boolean", "ID": "string"}

// named returns the schema of a scalar, an enum or an input object.
func (t *types) named(definition *ast.Definition) jsonSchema {
	if name, ok := builtInScalars[definition.Name]; ok {
		return jsonSchema{Type: name}
	}
	return t.define(definition.Name, func() *jsonSchema {
		var s *jsonSchema
		switch definition.Kind {
		case ast.Enum:
			s = &jsonSchema{Type: "string"}
			for _, value := range definition.EnumValues {
				s.Enum = append(s.Enum, value.Name)
			}
		case ast.InputObject:
			s = t.inputObject(definition)
		default: // a custom scalar, whose form only the server knows
			s = &jsonSchema{Type: []string{"string", "number", "boolean", "object", "array"}}
		}
		s.Description = strings.TrimSpace(definition.Description)
		return s
	})
}

func (t *types) inputObject(definition *ast.Definition) *jsonSchema {
	oneOf := definition.Directives.ForName("oneOf") != nil
	var fields ast.ArgumentDefinitionList
	for _, f := range definition.Fields {
		fieldType := *f.Type
		fieldType.NonNull = fieldType.NonNull || oneOf
		fields = append(fields, &ast.ArgumentDefinition{Name: f.Name, Description: f.Description, Type: &fieldType, DefaultValue: f.DefaultValue, Directives: f.Directives})
	}
	object := t.arguments(fields)
	if oneOf {
		object.Required, object.Min, object.Max = nil, 1, 1
	}
	return object
}

// arguments returns the schema of an object that has the given inputs and nothing else.
func (t *types) arguments(list ast.ArgumentDefinitionList) *jsonSchema {
	object := closedObject()
	for _, argument := range list {
		named := t.named(t.Types[argument.Type.Name()])
		if argument.Type.Name() == "ID" {
			named.Type = []string{"string", "integer"}
		}
		s := wrap(argument.Type, named)
		s.Description, s.Deprecated = strings.TrimSpace(argument.Description), isDeprecated(argument.Directives)
		if argument.DefaultValue != nil {
			s.Default = literal(argument.DefaultValue)
		}
		object.Properties.add(argument.Name, s)
		if isRequired(argument.Type, argument.DefaultValue) {
			object.Required = append(object.Required, argument.Name)
		}
	}
	return object
}

// wrap adds t's list and nullability modifiers to the schema of its named type.
func wrap(t *ast.Type, named jsonSchema) *jsonSchema {
	s := &named
	if t.Elem != nil {
		s = &jsonSchema{Type: "array", Items: wrap(t.Elem, named)}
	}
	if t.NonNull {
		return s
	}
	switch kinds := s.Type.(type) {
	case string:
		s.Type = []string{kinds, "null"}
	case []string:
		s.Type = append(slices.Clip(kinds), "null")
	default:
		s = &jsonSchema{AnyOf: []*jsonSchema{s, {Type: "null"}}}
	}
	return s
}

// literal converts a GraphQL constant to JSON, keeping the exact digits of numbers.
func literal(value *ast.Value) json.RawMessage {
	switch value.Kind {
	case ast.IntValue, ast.FloatValue, ast.BooleanValue, ast.NullValue:
		return json.RawMessage(value.Raw)
	case ast.ListValue:
		var items []json.RawMessage
		for _, child := range value.Children {
			items = append(items, literal(child.Value))
		}
		return codec.MustMarshal(items)
	case ast.ObjectValue:
		fields := map[string]json.RawMessage{}
		for _, child := range value.Children {
			fields[child.Name] = literal(child.Value)
		}
		return codec.MustMarshal(fields)
	default:
		return codec.MustMarshal(value.Raw)
	}
}
