package graphql

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/gqlerror"
	"github.com/vektah/gqlparser/v2/parser"
	"github.com/vektah/gqlparser/v2/validator"

	"github.com/fermata/fermata/internal/text/textfile"
)

const maxSchemaBytes = 64 << 20

// A schema is a GraphQL schema in which every referenced type is declared. It is safe for concurrent use.
type schema struct {
	*ast.Schema
	selections *lru.Cache[selectionKey, *customSelection]
	flaws      []string        // the faults that were repaired while loading
	opaque     map[string]bool // undeclared types that may be objects, and so are not selected by default
}

// openSchema reads a file of SDL or introspection JSON or, if there is none, asks the endpoint.
func openSchema(ctx context.Context, file string, e *endpoint) (*schema, error) {
	if file == "" {
		return e.introspect(ctx)
	}
	if info, err := os.Stat(file); err == nil && info.Size() > maxSchemaBytes {
		return nil, fmt.Errorf("%s is larger than the limit of %d bytes", file, maxSchemaBytes)
	}
	text, err := textfile.Read(file)
	if err != nil {
		return nil, err
	}
	s, err := parseSchema(text)
	if err != nil {
		return nil, fmt.Errorf("%s is not a valid GraphQL schema: %w", file, err)
	}
	return s, nil
}

func parseSchema(text []byte) (*schema, error) {
	if bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) {
		return parseIntrospection(text)
	}
	s, err := parseSDL(string(text))
	if failure, ok := errors.AsType[*gqlerror.Error](err); ok && len(failure.Locations) > 0 {
		return nil, fmt.Errorf("line %d: %s", failure.Locations[0].Line, failure.Message)
	}
	return s, err
}

func parseSDL(text string) (*schema, error) {
	document, err := parser.ParseSchemas(validator.Prelude, &ast.Source{Input: text})
	if err != nil {
		return nil, err
	}
	s := assemble(document)
	if s.Query == nil && s.Mutation == nil {
		return nil, errors.New("it has no type Query or Mutation")
	}
	s.selections, err = lru.New[selectionKey, *customSelection](rememberedSelections)
	return s, err
}

func (s *schema) typeOf(field *ast.FieldDefinition) *ast.Definition {
	return s.Types[field.Type.Name()]
}

// isRoot reports whether a type's fields are operations, to which policy applies one by one.
func (s *schema) isRoot(definition *ast.Definition) bool {
	return definition != nil && (definition == s.Query || definition == s.Mutation || definition == s.Subscription)
}

// rootFields returns the queries or the mutations, except introspection fields and fields that return a root type.
func (s *schema) rootFields(kind ast.Operation) ast.FieldList {
	root := s.Query
	if kind == ast.Mutation {
		root = s.Mutation
	}
	if root == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(root.Fields), func(field *ast.FieldDefinition) bool {
		return strings.HasPrefix(field.Name, "__") || s.isRoot(s.typeOf(field))
	})
}

// members returns the object types that a union or an interface stands for.
func (s *schema) members(abstract *ast.Definition) []*ast.Definition {
	return slices.DeleteFunc(slices.Clone(s.GetPossibleTypes(abstract)), func(d *ast.Definition) bool { return d.Kind != ast.Object })
}

func isDeprecated(directives ast.DirectiveList) bool { return directives.ForName("deprecated") != nil }

func isRequired(t *ast.Type, defaultValue *ast.Value) bool { return t.NonNull && defaultValue == nil }

func needsArguments(field *ast.FieldDefinition) bool {
	return slices.ContainsFunc(field.Arguments, func(a *ast.ArgumentDefinition) bool { return isRequired(a.Type, a.DefaultValue) })
}

// isConnection reports whether a type is a page of a list, as Relay describes it.
func isConnection(definition *ast.Definition) bool {
	has := func(name string) bool { return definition.Fields.ForName(name) != nil }
	return has("pageInfo") && (has("nodes") || has("edges"))
}

// isPaged reports whether a field is a connection that can be told how long a page is.
func (s *schema) isPaged(field *ast.FieldDefinition) bool {
	first := field.Arguments.ForName("first")
	return first != nil && !first.Type.NonNull && first.Type.NamedType == "Int" && isConnection(s.typeOf(field))
}

func hasSuffix(name string, suffixes ...string) bool {
	return slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(name, suffix) })
}
