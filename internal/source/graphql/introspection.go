package graphql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/parser"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/protocol"
)

const introspectionTimeout = time.Minute

// introspectionQuery asks only for what the specification has had since 2015, which every server knows.
const introspectionQuery = `query IntrospectionQuery {
  __schema {
    queryType { name }
    mutationType { name }
    subscriptionType { name }
    types {
      kind name description
      fields(includeDeprecated: true) { name description args { ...Input } type { ...Ref } isDeprecated deprecationReason }
      inputFields { ...Input }
      interfaces { name }
      possibleTypes { name }
      enumValues(includeDeprecated: true) { name }
    }
  }
}
fragment Input on __InputValue { name description type { ...Ref } defaultValue }
fragment Ref on __Type {
  kind name ofType { kind name ofType { kind name ofType { kind name ofType { kind name ofType { kind name ofType { kind name ofType { kind name } } } } } } }
}`

func (e *endpoint) introspect(ctx context.Context) (*schema, error) {
	ctx, cancel := context.WithTimeout(ctx, introspectionTimeout)
	defer cancel()
	request := e.request(introspectionQuery, nil, true)
	request.MaxBytes, request.Account = maxSchemaBytes, e.introspector
	response, err := e.client.Do(ctx, request)
	if err == nil {
		var s *schema
		if s, err = parseIntrospection(response.Body); err == nil {
			return s, nil
		}
		err = response.Failure(protocol.CodeToolFailed, fmt.Sprintf("%s gave no schema: %v", request, err), nil)
	}
	if failure := protocol.AsError(err, ""); e.accounts != nil && e.introspector == nil && failure.Status == http.StatusUnauthorized {
		err = failure.WithHint("The schema serves all users, so it is not read with one's account. Set schema to a file of its SDL.")
	} else if failure.Hint == "" {
		err = failure.WithHint("If the endpoint does not allow introspection, set schema to a file of its SDL.")
	}
	return nil, err
}

// An introspection is the reply to an introspection query, with or without its envelope.
type introspection struct {
	Schema *struct {
		Query        introspected   `json:"queryType"`
		Mutation     introspected   `json:"mutationType"`
		Subscription introspected   `json:"subscriptionType"`
		Types        []introspected `json:"types"`
	} `json:"__schema"`
	Data   *introspection `json:"data"`
	Errors []replyError   `json:"errors"`
}

// An introspected is a type, a reference to one, a field, an argument or a value of an enum.
type introspected struct {
	Kind              string         `json:"kind"`
	Name              string         `json:"name"`
	Description       string         `json:"description"`
	Fields            []introspected `json:"fields"`
	InputFields       []introspected `json:"inputFields"`
	Interfaces        []introspected `json:"interfaces"`
	PossibleTypes     []introspected `json:"possibleTypes"`
	EnumValues        []introspected `json:"enumValues"`
	IsOneOf           bool           `json:"isOneOf"`
	OfType            *introspected  `json:"ofType"`
	Type              *introspected  `json:"type"`
	Args              []introspected `json:"args"`
	DefaultValue      string         `json:"defaultValue"`
	IsDeprecated      bool           `json:"isDeprecated"`
	DeprecationReason string         `json:"deprecationReason"`
}

// parseIntrospection converts an introspection result to SDL and parses that, so both forms of a schema share one reader.
func parseIntrospection(text []byte) (*schema, error) {
	var reply introspection
	if err := codec.Unmarshal(text, &reply); err != nil {
		return nil, fmt.Errorf("it is not the JSON of an introspection query: %w", err)
	}
	found := cmp.Or(reply.Data, &reply).Schema
	if found == nil {
		return nil, errors.New(cmp.Or(summary(reply.Errors), `its JSON has no "__schema"`))
	}
	var flaws []string
	found.Types = writable(found.Types, func(t *introspected) bool { return keywords[t.Kind] != "" }, &flaws)
	var roots strings.Builder
	for root, t := range map[ast.Operation]introspected{ast.Query: found.Query, ast.Mutation: found.Mutation, ast.Subscription: found.Subscription} {
		if validName.MatchString(t.Name) {
			fmt.Fprintf(&roots, "%s: %s ", root, t.Name)
		}
	}
	if roots.Len() == 0 {
		return nil, errors.New("it has no type Query or Mutation")
	}
	s, err := parseSDL(joined("", found.Types, (*introspected).definition, "\n", "\n") + "schema { " + roots.String() + "}")
	if err == nil {
		s.flaws = append(flaws, s.flaws...)
	}
	return s, err
}

var (
	validName = regexp.MustCompile(`^[A-Za-z_]\w*$`)
	validType = regexp.MustCompile(`^\[*[A-Za-z_]\w*!?(\]!?)*$`)
)

// writable drops, at any depth, what cannot be written as SDL, and notes each as a flaw.
func writable(items []introspected, complete func(*introspected) bool, flaws *[]string) (kept []introspected) {
	named := func(*introspected) bool { return true }
	typed := func(t *introspected) bool { return validType.MatchString(t.Type.reference()) }
	for _, t := range items {
		if !validName.MatchString(t.Name) || !complete(&t) {
			*flaws = append(*flaws, fmt.Sprintf("%q is left out, since its name, kind or type is not valid", t.Name))
			continue
		}
		t.Fields, t.InputFields, t.Args = writable(t.Fields, typed, flaws), writable(t.InputFields, typed, flaws), writable(t.Args, typed, flaws)
		t.Interfaces, t.PossibleTypes, t.EnumValues = writable(t.Interfaces, named, flaws), writable(t.PossibleTypes, named, flaws), writable(t.EnumValues, named, flaws)
		if t.DefaultValue != "" && !isConstant(t.DefaultValue) { // some servers leave a date or a string unquoted
			t.DefaultValue = quote(t.DefaultValue)
		}
		kept = append(kept, t)
	}
	return kept
}

func isConstant(text string) bool {
	document, err := parser.ParseSchema(&ast.Source{Input: "input I { f: T = " + text + " }"})
	return err == nil && len(document.Definitions) == 1 && len(document.Definitions[0].Fields) == 1
}

// joined writes a list between two texts, or nothing if it is empty.
func joined(before string, items []introspected, write func(*introspected) string, separator, after string) string {
	if len(items) == 0 {
		return ""
	}
	texts := make([]string, len(items))
	for i := range items {
		texts[i] = write(&items[i])
	}
	return before + strings.Join(texts, separator) + after
}

var keywords = map[string]string{
	"SCALAR": "scalar", "OBJECT": "type", "INTERFACE": "interface", "UNION": "union", "ENUM": "enum", "INPUT_OBJECT": "input",
}

func (t *introspected) definition() string {
	text := t.documentation() + keywords[t.Kind] + " " + t.Name + joined(" implements ", t.Interfaces, (*introspected).reference, " & ", "")
	if t.IsOneOf {
		text += " @oneOf"
	}
	switch t.Kind {
	case "UNION":
		return text + joined(" = ", t.PossibleTypes, (*introspected).reference, " | ", "")
	case "ENUM":
		return text + joined(" { ", t.EnumValues, (*introspected).reference, " ", " }")
	case "INPUT_OBJECT":
		return text + joined(" { ", t.InputFields, (*introspected).field, " ", " }")
	default:
		return text + joined(" { ", t.Fields, (*introspected).field, " ", " }")
	}
}

func (t *introspected) field() string {
	text := t.documentation() + t.Name + joined("(", t.Args, (*introspected).field, " ", ")") + ": " + t.Type.reference()
	if t.DefaultValue != "" {
		text += " = " + t.DefaultValue
	}
	if t.IsDeprecated {
		text += " @deprecated(reason: " + quote(t.DeprecationReason) + ")"
	}
	return text
}

func (t *introspected) reference() string {
	switch {
	case t == nil:
		return ""
	case t.Kind == "NON_NULL":
		return t.OfType.reference() + "!"
	case t.Kind == "LIST":
		return "[" + t.OfType.reference() + "]"
	default:
		return t.Name
	}
}

func (t *introspected) documentation() string {
	if t.Description == "" {
		return ""
	}
	return quote(t.Description) + " "
}

func quote(text string) string { return (&ast.Value{Kind: ast.StringValue, Raw: text}).String() }
