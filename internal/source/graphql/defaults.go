package graphql

import (
	"fmt"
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

// The bounds of a default selection.
const (
	maxLeaves          = 100
	maxSummaryLeaves   = 12 // a type with more is summarised by its identifying fields
	maxObjects         = 10
	maxConnections     = 3 // a type with more has none selected, as there is no telling which matter
	maxDetailedMembers = 4 // of a union or an interface
	maxMembers         = 16
	nestedPageSize     = 10
)

var identifying = []string{"id", "key", "code", "number", "slug", "login", "username", "name", "title", "state", "status", "url", "message"}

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

var typename = pick{key: "__typename", field: &ast.FieldDefinition{Name: "__typename", Type: ast.NonNullNamedType("String", nil)}}

func typenameOf(members ...*ast.Definition) pick {
	p := typename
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

// separate gives an alias to a field that an earlier member has in another shape, which GraphQL does not allow.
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

// picks selects among a type's own fields.
func (d *defaults) picks(definition *ast.Definition, at level) []pick {
	var leaves, objects, connections ast.FieldList
	for _, field := range definition.Fields {
		switch result := d.typeOf(field); {
		case d.isRoot(definition), d.isRoot(result), isDeprecated(field.Directives), needsArguments(field), field.Name == "clientMutationId":
		case result.IsLeafType():
			leaves = append(leaves, field)
		case isConnection(result):
			connections = append(connections, field)
		default:
			objects = append(objects, field)
		}
	}
	if at == summarised && len(leaves) > maxSummaryLeaves {
		if few := slices.DeleteFunc(slices.Clone(leaves), func(f *ast.FieldDefinition) bool { return !slices.Contains(identifying, f.Name) }); len(few) > 0 {
			leaves = few
		}
		leaves = leaves[:min(len(leaves), maxSummaryLeaves)]
	}
	if len(connections) > maxConnections {
		connections = nil
	}
	var picks []pick
	for _, field := range leaves[:min(len(leaves), maxLeaves)] {
		picks = append(picks, d.pick(field, at))
	}
	switch {
	case isConnection(definition):
		return append(picks, d.page(definition, at)...)
	case at == summarised:
		return picks
	}
	for _, field := range slices.Concat(objects[:min(len(objects), maxObjects)], connections) {
		picks = append(picks, d.pick(field, d.levelWithin(definition, field)))
	}
	return picks
}

func (d *defaults) pick(field *ast.FieldDefinition, at level) pick {
	p := pick{key: field.Name, field: field, selection: d.of(d.typeOf(field), at)}
	if d.isPaged(field) {
		p.arguments = fmt.Sprintf("(first: %d)", nestedPageSize)
	}
	return p
}

// isWrapper reports whether a type only carries what a caller is after.
func isWrapper(definition *ast.Definition) bool {
	return isConnection(definition) || hasSuffix(definition.Name, "Payload", "Response", "Result", "Edge")
}

// levelWithin details what a wrapper holds. It goes only to a plain object, which holds only
// summaries, so every selection ends.
func (d *defaults) levelWithin(parent *ast.Definition, field *ast.FieldDefinition) level {
	if child := d.typeOf(field); isWrapper(parent) && !isWrapper(child) && child.Kind == ast.Object {
		return detailed
	}
	return summarised
}

// page selects a connection's items, by way of its edges if it has no nodes, and its pageInfo.
func (d *defaults) page(connection *ast.Definition, at level) []pick {
	plain := func(definition *ast.Definition, name string) *ast.FieldDefinition {
		field := definition.Fields.ForName(name)
		if field == nil || needsArguments(field) || isDeprecated(field.Directives) || d.isRoot(d.typeOf(field)) || d.leadsToPage(d.typeOf(field)) {
			return nil
		}
		return field
	}
	var picks []pick
	if nodes := plain(connection, "nodes"); nodes != nil {
		picks = append(picks, d.pick(nodes, at))
	} else if edges := plain(connection, "edges"); edges != nil && plain(d.typeOf(edges), "node") != nil {
		node := []pick{d.pick(plain(d.typeOf(edges), "node"), at)}
		picks = append(picks, pick{key: edges.Name, field: edges, selection: selection{"{" + written(node) + " }", *objectOf(node)}})
	}
	if pageInfo := plain(connection, "pageInfo"); pageInfo != nil {
		picks = append(picks, d.pick(pageInfo, summarised))
	}
	return picks
}

// leadsToPage reports whether a type is a connection or may stand for one. As an item of a
// connection it would be selected without end.
func (d *defaults) leadsToPage(definition *ast.Definition) bool {
	return isConnection(definition) || definition.IsAbstractType() && slices.ContainsFunc(d.members(definition), isConnection)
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
