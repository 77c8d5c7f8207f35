package graphql

import (
	"slices"
	"strings"

	"github.com/vektah/gqlparser/v2/ast"
)

// A level is how much of a type is selected by default.
type level int

const (
	summarised level = iota // a few scalars and enums
	detailed                // its scalars and enums, and a summary of each object in it
)

// A selection is the text that follows a field in an operation, and the schema of what that returns.
type selection struct {
	text   string
	schema jsonSchema
}

// defaults chooses default selections. Each is made once, and its schema is a shared definition.
type defaults struct {
	*types
	made map[string]selection
}

func newDefaults(t *types) *defaults { return &defaults{types: t, made: map[string]selection{}} }

func (d *defaults) of(definition *ast.Definition, at level) selection {
	if definition.IsLeafType() {
		return selection{schema: d.named(definition)}
	}
	name := definition.Name
	if at == summarised {
		for name += "Summary"; d.Types[name] != nil; {
			name += "_"
		}
	}
	made, ok := d.made[name]
	if !ok {
		var s *jsonSchema
		made.text, s = d.choose(definition, at)
		s.Description = strings.TrimSpace(definition.Description)
		made.schema = d.define(name, func() *jsonSchema { return s })
		d.made[name] = made
	}
	return made
}

// A pick is a selected field.
type pick struct {
	key       string // in the reply
	field     *ast.FieldDefinition
	arguments string
	selection
}

func typenameOf(members ...*ast.Definition) pick {
	p := pick{key: "__typename", field: &ast.FieldDefinition{Name: "__typename", Type: ast.NonNullNamedType("String", nil)}}
	p.schema.Type = "string"
	if len(members) <= maxMembers {
		for _, member := range members {
			p.schema.Enum = append(p.schema.Enum, member.Name)
		}
	}
	return p
}

func (d *defaults) choose(definition *ast.Definition, at level) (text string, s *jsonSchema) {
	picks := d.picks(definition, at)
	if !definition.IsAbstractType() {
		if picks == nil {
			picks = []pick{typenameOf(definition)}
		}
		return "{" + written(picks) + " }", objectOf(picks)
	}
	members := d.members(definition)
	text = "{ __typename" + written(picks)
	if len(members) == 0 || len(members) > maxMembers || definition.Kind == ast.Interface && at == summarised {
		return text + " }", objectOf(append([]pick{typenameOf(members...)}, picks...))
	}
	if len(members) > maxDetailedMembers {
		at = summarised
	}
	s, shapes := &jsonSchema{}, map[string]string{}
	for _, member := range members {
		own := slices.DeleteFunc(d.picks(member, at), func(p pick) bool { return definition.Fields.ForName(p.key) != nil })
		separate(own, member, shapes)
		if len(own) > 0 {
			text += " ... on " + member.Name + " {" + written(own) + " }"
		}
		s.AnyOf = append(s.AnyOf, objectOf(slices.Concat([]pick{typenameOf(member)}, picks, own)))
	}
	return text + " }", s
}

// separate aliases each field that an earlier member selects with a different type, since GraphQL rejects such a conflict.
func separate(picks []pick, member *ast.Definition, shapes map[string]string) {
	for i := range picks {
		p := &picks[i]
		shape := p.field.Type.String() + p.text
		for shapes[p.key] != "" && shapes[p.key] != shape || p.key != p.field.Name && member.Fields.ForName(p.key) != nil {
			p.key += "_" + member.Name
		}
		shapes[p.key] = shape
	}
}

func written(picks []pick) string {
	var text strings.Builder
	for _, p := range picks {
		text.WriteByte(' ')
		if p.key != p.field.Name {
			text.WriteString(p.key + ": ")
		}
		text.WriteString(strings.TrimSpace(p.field.Name + p.arguments + " " + p.text))
	}
	return text.String()
}

func objectOf(picks []pick) *jsonSchema {
	object := closedObject()
	for _, p := range picks {
		object.Properties.add(p.key, wrap(p.field.Type, p.schema))
		object.Required = append(object.Required, p.key)
	}
	return object
}
