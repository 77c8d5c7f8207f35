// Package graphql turns a GraphQL schema into a source of tools. Mutations are writes, and
// queries are reads unless their names say otherwise.
//
// A call runs one root field and no other. Its arguments travel as variables, and a
// script's own selection is validated and printed anew, so no text of a script's reaches
// the endpoint unparsed. Sending, retrying and secrecy belong to package outbound.
package graphql

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"strings"

	"github.com/vektah/gqlparser/v2/ast"

	"github.com/fermata/fermata/internal/catalog"
	"github.com/fermata/fermata/internal/source/effect"
	"github.com/fermata/fermata/internal/source/fingerprint"
	"github.com/fermata/fermata/protocol"
)

const maxLoggedFlaws = 10

// A loader holds the state shared by the tools of one schema while they are built.
type loader struct {
	schema   *schema
	endpoint *endpoint
	types    *types
	defaults *defaults
	reads    func(name string) bool // may be nil
}

// Load reads a schema and returns its queries and mutations as tools.
func Load(ctx context.Context, options Options) (catalog.Source, error) {
	source := catalog.Source{Name: options.Name, Destination: Destination(options), Approval: protocol.ApproveWrites, ChecksResults: true}
	endpoint, err := options.endpoint()
	if err != nil {
		return source, err
	}
	s, err := openSchema(ctx, options.Schema, endpoint)
	if err != nil {
		return source, err
	}
	log := cmp.Or(options.Logger, slog.Default()).With("source", options.Name)
	if s.flaws != nil {
		log.Warn("the schema has flaws", "count", len(s.flaws), "first", strings.Join(s.flaws[:min(len(s.flaws), maxLoggedFlaws)], "; "))
	}
	types := newTypes(s)
	l := loader{schema: s, endpoint: endpoint, types: types, defaults: newDefaults(types), reads: options.Reads}
	fixed := fingerprint.OfFixed(endpoint.address.RawQuery, endpoint.header, endpoint.auth.Secrets)
	for _, kind := range []ast.Operation{ast.Query, ast.Mutation} {
		for _, field := range s.rootFields(kind) {
			tool := l.tool(kind, field)
			tool.Destination, tool.Fingerprint = source.Destination, fingerprint.Of(string(kind), field.Name, fixed)
			source.Tools = append(source.Tools, tool)
		}
	}
	if len(source.Tools) == 0 {
		log.Warn("the schema has no queries or mutations")
	}
	source.Definitions = types.definitions
	return source, ctx.Err()
}

func (l *loader) tool(kind ast.Operation, field *ast.FieldDefinition) protocol.Tool {
	op := &operation{endpoint: l.endpoint, schema: l.schema, kind: kind, field: field}
	input := l.types.arguments(field.Arguments)
	definition := protocol.ToolDefinition{
		Name:        field.Name,
		Description: description(kind, field),
	}
	result := l.schema.typeOf(field)
	if kind == ast.Mutation && l.schema.rootFields(ast.Query).ForName(field.Name) != nil {
		definition.Name = "mutation " + field.Name // the space avoids a clash with any field's name
	}
	definition.Metadata.OperationType = l.operationType(definition.Name, op)
	op.read = definition.Metadata.OperationType == protocol.Read
	if kind == ast.Mutation && groupsMutations(field, result) {
		input.Required = append(input.Required, selectArgument)
	} else {
		selection := l.defaults.of(result, detailed)
		op.selection = selection.text
		definition.OutputSchema = encode(wrap(field.Type, selection.schema))
	}
	if op.needsPageSize() {
		input.Properties.get("first").Default = []byte(pageSize)
	}
	if result.IsCompositeType() {
		input.Properties.add(selectArgument, &jsonSchema{Type: "string", Description: "The fields of " + result.Name + ` to return in place of the usual ones: "a b { c }".`})
		input.Properties.add(variablesArgument, &jsonSchema{Type: "object", Description: "Values for the variables in " + selectArgument + "."})
	}
	input.Properties.add(protocol.FullResponse, &jsonSchema{Type: "boolean", Description: "Returns {data, errors}."})
	definition.InputSchema = encode(input)
	return protocol.Tool{ToolDefinition: definition, Rehearse: op.rehearse, Handler: op.call}
}

func (l *loader) operationType(name string, op *operation) protocol.OperationType {
	switch {
	case l.reads != nil && l.reads(name):
		return protocol.Read
	case op.kind == ast.Query:
		return effect.OfName(name)
	}
	names := []string{op.field.Name}
	if result := l.schema.typeOf(op.field); groupsMutations(op.field, result) {
		for _, field := range result.Fields { // a call may select any of them
			names = append(names, field.Name)
		}
	}
	return effect.OfWrite(names...)
}

func description(kind ast.Operation, field *ast.FieldDefinition) string {
	text := cmp.Or(strings.TrimSpace(field.Description), fmt.Sprintf("The %s %s.", kind, field.Name))
	if deprecated := field.Directives.ForName("deprecated"); deprecated != nil {
		text += "\n\nDeprecated."
		if reason := deprecated.Arguments.ForName("reason"); reason != nil && reason.Value.Kind != ast.NullValue {
			text += " " + reason.Value.Raw
		}
	}
	return text
}

// groupsMutations reports whether a mutation's result looks like a namespace of further mutations, as in `mutation { users
// { deleteAll } }`. Selecting a field there has side effects, so such a result gets no default selection.
func groupsMutations(mutation *ast.FieldDefinition, result *ast.Definition) bool {
	if !result.IsCompositeType() {
		return false
	}
	var takes, requires bool
	for _, field := range result.Fields {
		takes, requires = takes || len(field.Arguments) > 0, requires || needsArguments(field)
	}
	bare := len(mutation.Arguments) == 0
	// Some frameworks name a plain payload after its mutation: CreateUserMutation.
	return hasSuffix(result.Name, "Mutations", "Ops", "Operations", "Actions", "Commands") ||
		hasSuffix(result.Name, "Mutation") && (bare || takes) || bare && requires
}
