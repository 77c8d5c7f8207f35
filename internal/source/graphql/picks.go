package graphql

import (
	"fmt"
	"slices"

	"github.com/vektah/gqlparser/v2/ast"

	"github.com/fermata/fermata/internal/text/redact"
)

// The bounds of a default selection.
const (
	maxLeaves          = 100
	maxSummaryLeaves   = 12 // a type with more leaves is summarised by its identifying fields
	maxObjects         = 10
	maxConnections     = 3 // if a type has more connections, none is selected: we cannot tell which matter
	maxDetailedMembers = 4 // of a union or an interface
	maxMembers         = 16
	maxNestedBytes     = 8 << 10 // of the text that selects the objects in one type
	nestedPageSize     = 10
)

var identifying = []string{"id", "key", "code", "number", "slug", "login", "username", "name", "title", "state", "status", "url", "message"}

// picks returns the default selection among a type's own fields.
func (d *defaults) picks(definition *ast.Definition, at level) []pick {
	var leaves, objects, connections ast.FieldList
	for _, field := range definition.Fields {
		switch result := d.typeOf(field); {
		case d.isRoot(definition), d.isRoot(result), d.opaque[result.Name], isDeprecated(field.Directives), needsArguments(field), field.Name == "clientMutationId":
		case result.IsLeafType():
			leaves = append(leaves, field)
		case isConnection(result):
			connections = append(connections, field)
		default:
			objects = append(objects, field)
		}
	}
	var picks []pick
	for _, field := range chooseLeaves(leaves, at) {
		picks = append(picks, d.pick(field, at))
	}
	switch {
	case isConnection(definition):
		return append(picks, d.page(definition, at)...)
	case at == summarised:
		return picks
	}
	room := maxNestedBytes
	for _, field := range chooseObjects(objects, connections) {
		if p := d.pick(field, d.levelWithin(definition, field)); len(p.text) <= room {
			picks, room = append(picks, p), room-len(p.text)
		}
	}
	return picks
}

func chooseLeaves(leaves ast.FieldList, at level) ast.FieldList {
	if len(leaves) <= maxSummaryLeaves {
		return leaves
	}
	// Leave credentials such as tempCloneToken out of a large type's default selection.
	leaves = slices.DeleteFunc(leaves, func(f *ast.FieldDefinition) bool {
		return redact.NamesCredential(f.Name) && f.Type.Name() != "Boolean"
	})
	if at == detailed {
		return leaves[:min(len(leaves), maxLeaves)]
	}
	if few := slices.DeleteFunc(slices.Clone(leaves), func(f *ast.FieldDefinition) bool { return !slices.Contains(identifying, f.Name) }); len(few) > 0 {
		leaves = few
	}
	return leaves[:min(len(leaves), maxSummaryLeaves)]
}

func chooseObjects(objects, connections ast.FieldList) ast.FieldList {
	if len(objects) > maxObjects {
		// Prefer a non-null object, such as an owner, to a nullable one.
		essential := func(f *ast.FieldDefinition) bool { return f.Type.NonNull && f.Type.Elem == nil }
		others := slices.DeleteFunc(slices.Clone(objects), essential)
		objects = append(slices.DeleteFunc(objects, func(f *ast.FieldDefinition) bool { return !essential(f) }), others...)[:maxObjects]
	}
	if len(connections) > maxConnections {
		return objects
	}
	return append(objects, connections...)
}

func (d *defaults) pick(field *ast.FieldDefinition, at level) pick {
	p := pick{key: field.Name, field: field, selection: d.of(d.typeOf(field), at)}
	if d.isPaged(field) {
		p.arguments = fmt.Sprintf("(first: %d)", nestedPageSize)
	}
	return p
}

// isWrapper reports whether a type only wraps the real result, as a mutation's payload does.
func isWrapper(definition *ast.Definition) bool {
	return isConnection(definition) || hasSuffix(definition.Name, "Payload", "Response", "Result", "Edge")
}

// levelWithin returns the level of detail for a field of parent. Only a plain object inside a wrapper is detailed. Its own
// objects are then summarised, so the recursion ends.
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

// leadsToPage reports whether a type is a connection, or an abstract type with one as a member. Selecting such a type as a
// connection's item could recurse without end.
func (d *defaults) leadsToPage(definition *ast.Definition) bool {
	return isConnection(definition) || definition.IsAbstractType() && slices.ContainsFunc(d.members(definition), isConnection)
}
