package graphql

import (
	"errors"
	"fmt"
	"strings"

	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/formatter"
	"github.com/vektah/gqlparser/v2/gqlerror"
	"github.com/vektah/gqlparser/v2/parser"
	"github.com/vektah/gqlparser/v2/validator"

	"github.com/fermata/fermata/internal/codec"
	checker "github.com/fermata/fermata/internal/schema"
	"github.com/fermata/fermata/internal/schema/spelling"
	"github.com/fermata/fermata/protocol"
)

// Selections are limited in size, since validation takes quadratic time.
const (
	maxSelectionBytes  = 32 << 10
	maxSelectionTokens = 2000
	maxListedFields    = 40
)

// A customSelection is a script's own selection, found valid.
type customSelection struct {
	text      string                     // printed from its syntax tree
	variables ast.ArgumentDefinitionList // typed by where the selection uses them
	values    *checker.Schema            // checks {"$variables": …}; nil if the selection has no variables
}

// Parsed selections are cached: each call parses twice, to check and to send, and scripts repeat calls in loops.
const rememberedSelections = 256

type selectionKey struct {
	result *ast.Definition
	text   string
}

func (s *schema) selection(result *ast.Definition, text string) (*customSelection, error) {
	key := selectionKey{result, text}
	if custom, ok := s.selections.Get(key); ok {
		return custom, nil
	}
	custom, err := s.parseSelection(result, text)
	if err == nil {
		s.selections.Add(key, custom)
	}
	return custom, err
}

// parseSelection reads the fields to select from result, with or without braces around them.
func (s *schema) parseSelection(result *ast.Definition, text string) (*customSelection, error) {
	document, err := parseSelectionSet(text)
	if err != nil {
		return nil, err
	}
	// Make result the query root, so that the selection can be validated as a whole operation.
	rooted := *s.Schema
	rooted.Query = result
	custom := new(customSelection)
	var events validator.Events
	events.OnField(func(_ *validator.Walker, field *ast.Field) {
		if err == nil {
			err = s.checkField(field)
		}
	})
	events.OnValue(func(_ *validator.Walker, value *ast.Value) { custom.noteVariable(value) })
	if validator.Walk(&rooted, document, &events); err != nil {
		return nil, err
	}
	custom.text = printed(document)
	for _, variable := range custom.variables {
		operation := document.Operations[0]
		operation.VariableDefinitions = append(operation.VariableDefinitions, &ast.VariableDefinition{Variable: variable.Name, Type: variable.Type, Position: variable.Position})
	}
	if faults := validator.ValidateWithRules(&rooted, document, nil); len(faults) > 0 {
		return nil, fmt.Errorf("%s is not valid: %s", selectArgument, faults[0].Message)
	}
	if custom.variables != nil {
		types := newTypes(s)
		arguments := &jsonSchema{Properties: properties{{variablesArgument, types.arguments(custom.variables)}}}
		custom.values, err = checker.Limit{}.Compile(encode(arguments), checker.NewDefinitions(types.definitions))
	}
	return custom, err
}

func parseSelectionSet(text string) (*ast.QueryDocument, error) {
	if len(text) > maxSelectionBytes {
		return nil, fmt.Errorf("%s is longer than %d bytes", selectArgument, maxSelectionBytes)
	}
	if !strings.HasPrefix(strings.TrimSpace(text), "{") {
		text = "{" + text + "\n}"
	}
	document, err := parser.ParseQueryWithTokenLimit(&ast.Source{Input: text}, maxSelectionTokens)
	if failure, ok := errors.AsType[*gqlerror.Error](err); ok {
		err = errors.New(failure.Message)
	} else if err == nil && (len(document.Operations) != 1 || len(document.Fragments) > 0) {
		err = errors.New("more follows its closing brace")
	}
	if err != nil {
		return nil, protocol.Errorf(protocol.CodeInvalidArguments, "%s is not a list of fields: %v", selectArgument, err).
			WithHint(`Write only the fields of the result, as in "id owner { name } ... on Book { title }".`)
	}
	return document, nil
}

// checkField rejects an unknown field, and any field of a root type. Some schemas lead back to their root, as with Relay's
// `query` in a payload, and an operation called that way would bypass policy.
func (s *schema) checkField(field *ast.Field) error {
	parent := field.ObjectDefinition
	switch {
	case parent == nil || field.Name == "__typename" || parent.IsLeafType():
		return nil // leave any error to the validator, whose message is better
	case s.isRoot(parent):
		return protocol.Errorf(protocol.CodeInvalidArguments, "%s cannot reach %s.%s, which is an operation of its own", selectArgument, parent.Name, field.Name).
			WithHint("Call its tool instead.")
	case field.Definition != nil:
		return nil
	}
	return protocol.Errorf(protocol.CodeInvalidArguments, "%s: %s has no field %q", selectArgument, parent.Name, field.Name).
		WithHint("%s", s.alternatives(parent, field.Name))
}

// alternatives says what can be selected in place of an unknown field.
func (s *schema) alternatives(parent *ast.Definition, unknown string) string {
	var fields, members, owners []string
	for _, field := range parent.Fields {
		if !isDeprecated(field.Directives) {
			fields = append(fields, field.Name)
		}
	}
	if parent.IsAbstractType() {
		for _, member := range s.members(parent) {
			if members = append(members, member.Name); member.Fields.ForName(unknown) != nil {
				owners = append(owners, member.Name)
			}
		}
	}
	switch near := spelling.Nearest(unknown, fields, 3); {
	case owners != nil:
		return fmt.Sprintf(`Write "... on %s { %s }". It is a field of %s.`, owners[0], unknown, listed(owners))
	case fields == nil:
		return fmt.Sprintf(`Select __typename, or "... on Type { field }" with one of %s.`, listed(members))
	case near != nil:
		return fmt.Sprintf("Did you mean %s? The fields are %s.", strings.Join(near, " or "), listed(fields))
	default:
		return fmt.Sprintf("The fields are %s.", strings.Join(fields, ", "))
	}
}

func listed(names []string) string {
	if len(names) > maxListedFields {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:maxListedFields], ", "), len(names)-maxListedFields)
	}
	return strings.Join(names, ", ")
}

// noteVariable gives a variable the strictest type of the places that it is used in.
func (c *customSelection) noteVariable(value *ast.Value) {
	if value.Kind != ast.Variable || value.ExpectedType == nil {
		return
	}
	if known := c.variables.ForName(value.Raw); known == nil {
		c.variables = append(c.variables, &ast.ArgumentDefinition{Name: value.Raw, Type: value.ExpectedType, Position: value.Position})
	} else if value.ExpectedType.NonNull {
		known.Type = value.ExpectedType
	}
}

// checkValues refuses values that do not fit the selection's variables.
func (c *customSelection) checkValues(given values) error {
	switch {
	case c.values != nil:
		return c.values.Check(codec.MustMarshal(map[string]values{variablesArgument: given}))
	case len(given) > 0:
		return fmt.Errorf("%s has values, but %s uses no variable", variablesArgument, selectArgument)
	default:
		return nil
	}
}

// printed returns the selection set of a document's one operation, without comments.
func printed(document *ast.QueryDocument) string {
	var text strings.Builder
	formatter.NewFormatter(&text, formatter.WithIndent("")).FormatQueryDocument(document)
	_, fields, _ := strings.Cut(strings.TrimSpace(text.String()), "{")
	return "{" + strings.ReplaceAll(fields, "\n", " ") // a line break in a string is escaped
}
