package graphql

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/validator"
)

// The directives that affect a call. Others are for the server, or change the form of its reply.
var knownDirectives = []string{"deprecated", "oneOf", "include", "skip"}

// assemble makes a schema of a document, in place of the library's validator, which refuses all of
// it for one flaw. It checks only what calls depend on, and mends or drops what is wrong.
func assemble(document *ast.SchemaDocument) *schema {
	s := &schema{opaque: map[string]bool{}, Schema: &ast.Schema{
		Types: map[string]*ast.Definition{}, Directives: map[string]*ast.DirectiveDefinition{},
		PossibleTypes: map[string][]*ast.Definition{}, Implements: map[string][]*ast.Definition{},
	}}
	for _, directive := range document.Directives {
		if directive.Position.Src == validator.Prelude && slices.Contains(knownDirectives, directive.Name) {
			s.Directives[directive.Name] = directive
		}
	}
	var all []*ast.Definition
	for _, definition := range slices.Concat(document.Definitions, document.Extensions) {
		if s.declare(definition) {
			all = append(all, definition)
		}
	}
	for _, definition := range all {
		s.mendFields(definition)
		s.link(definition)
	}
	s.findRoots(document)
	return s
}

func (s *schema) flaw(format string, args ...any) {
	s.flaws = append(s.flaws, fmt.Sprintf(format, args...))
}

// declare adds a type, and reports whether it is new. A repeated declaration is merged into the first.
func (s *schema) declare(definition *ast.Definition) bool {
	switch first := s.Types[definition.Name]; {
	case first == nil:
		s.Types[definition.Name] = definition
		return true
	case first.BuiltIn:
	case first.Kind != definition.Kind:
		s.flaw("%s is declared as two kinds of type, so the first counts", definition.Name)
	default:
		first.Directives, first.Interfaces = append(first.Directives, definition.Directives...), append(first.Interfaces, definition.Interfaces...)
		first.Fields, first.Types = append(first.Fields, definition.Fields...), append(first.Types, definition.Types...)
		first.EnumValues = append(first.EnumValues, definition.EnumValues...)
	}
	return false
}

// scalarName matches the scalars that servers often provide, and so leave out of their schemas.
var scalarName = regexp.MustCompile(`(?i)^(AWS\w+|\w*(Date|Time|Timestamp|JSON|JSONObject|URL|URI|UUID|Decimal)|BigInt|Long|Upload)$`)

// typeNamed returns the named type. An undeclared type is declared as a scalar, and noted as a flaw.
func (s *schema) typeNamed(name string) *ast.Definition {
	if s.Types[name] == nil {
		s.Types[name], s.opaque[name] = &ast.Definition{Kind: ast.Scalar, Name: name}, !scalarName.MatchString(name)
		s.flaw("the type %s is not declared, so it is taken for a scalar", name)
	}
	return s.Types[name]
}

// mendFields drops the fields that no operation could use.
func (s *schema) mendFields(definition *ast.Definition) {
	definition.EnumValues = distinct(definition.EnumValues, func(v *ast.EnumValueDefinition) string { return v.Name })
	definition.Fields = distinct(definition.Fields, func(f *ast.FieldDefinition) string { return f.Name })
	definition.Fields = slices.DeleteFunc(definition.Fields, func(field *ast.FieldDefinition) bool {
		result := s.typeNamed(field.Type.Name())
		unusable := definition.Kind == ast.InputObject && !result.IsInputType() || definition.Kind != ast.InputObject && result.Kind == ast.InputObject
		field.Arguments = distinct(field.Arguments, func(a *ast.ArgumentDefinition) string { return a.Name })
		field.Arguments = slices.DeleteFunc(field.Arguments, func(a *ast.ArgumentDefinition) bool {
			if s.typeNamed(a.Type.Name()).IsInputType() {
				return false
			}
			unusable = unusable || isRequired(a.Type, a.DefaultValue)
			s.flaw("the argument %s of %s.%s is left out, since %s is no input type", a.Name, definition.Name, field.Name, a.Type.Name())
			return true
		})
		if unusable {
			s.flaw("%s.%s is left out, since it mixes input and output types", definition.Name, field.Name)
		}
		return unusable
	})
}

// link records a union's members and a type's interfaces. It drops those that are undeclared or of the wrong kind.
func (s *schema) link(definition *ast.Definition) {
	only := func(kind ast.DefinitionKind, names []string) []string {
		return slices.DeleteFunc(distinct(names, func(name string) string { return name }), func(name string) bool {
			wrong := s.Types[name] == nil || s.Types[name].Kind != kind
			if wrong {
				s.flaw("%s names %s, which is no declared %s", definition.Name, name, strings.ToLower(string(kind)))
			}
			return wrong
		})
	}
	definition.Types, definition.Interfaces = only(ast.Object, definition.Types), only(ast.Interface, definition.Interfaces)
	for _, member := range definition.Types {
		s.AddPossibleType(definition.Name, s.Types[member])
		s.AddImplements(member, definition)
	}
	for _, name := range definition.Interfaces {
		s.AddPossibleType(name, definition)
		s.AddImplements(definition.Name, s.Types[name])
	}
	if definition.Kind == ast.Object {
		s.AddPossibleType(definition.Name, definition)
	}
}

func (s *schema) findRoots(document *ast.SchemaDocument) {
	names := map[ast.Operation]string{}
	if len(document.Schema) == 0 {
		names = map[ast.Operation]string{ast.Query: "Query", ast.Mutation: "Mutation", ast.Subscription: "Subscription"}
	}
	for _, roots := range slices.Concat(document.Schema, document.SchemaExtension) {
		for _, root := range roots.OperationTypes {
			if names[root.Operation] = root.Type; s.Types[root.Type] == nil {
				s.flaw("the %s type %s is not declared", root.Operation, root.Type)
			}
		}
	}
	for kind, root := range map[ast.Operation]**ast.Definition{ast.Query: &s.Query, ast.Mutation: &s.Mutation, ast.Subscription: &s.Subscription} {
		if definition := s.Types[names[kind]]; definition != nil && definition.Kind == ast.Object {
			*root = definition
		}
	}
}

// distinct keeps the first item of each name.
func distinct[S ~[]T, T any](items S, name func(T) string) S {
	seen := map[string]bool{}
	return slices.DeleteFunc(items, func(item T) (repeated bool) {
		repeated, seen[name(item)] = seen[name(item)], true
		return repeated
	})
}
