// Package schema checks JSON values against JSON Schemas, and says what is wrong in
// words that let a model correct itself.
//
// A schema may come from anyone: compiling one reads no file and no network. Numbers
// are compared exactly. A pattern that Go cannot compile is left for the tool to enforce.
package schema

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// DefinitionPrefix starts a reference to a shared definition.
const DefinitionPrefix = "#/$defs/"

// location is the address that the compiler knows a schema by.
const location = "fermata:///schema"

// A Schema is a compiled JSON Schema. It is safe for concurrent use.
type Schema struct {
	compiled *jsonschema.Schema
	document any // to list what a failing subschema accepts
}

// Compile compiles a schema, of draft 2020-12 unless it names another. It may refer to
// definitions as "#/$defs/<name>"; only those that it reaches are read.
func Compile(schema json.RawMessage, definitions map[string]json.RawMessage) (*Schema, error) {
	document, err := decode(schema)
	if err != nil {
		return nil, fmt.Errorf("the schema is not valid JSON: %w", err)
	}
	if root, ok := document.(map[string]any); ok && len(definitions) > 0 {
		if err := embed(root, root, definitions); err != nil {
			return nil, err
		}
	}
	compiler := jsonschema.NewCompiler()
	compiler.DefaultDraft(jsonschema.Draft2020)
	compiler.UseLoader(jsonschema.SchemeURLLoader{}) // the default reads files
	compiler.UseRegexpEngine(compilePattern)
	if err := compiler.AddResource(location, document); err != nil {
		return nil, explainSchema(err)
	}
	compiled, err := compiler.Compile(location)
	if err != nil {
		return nil, explainSchema(err)
	}
	return &Schema{compiled: compiled, document: document}, nil
}

// Check returns nil if value fits, or else an error that names the fields at fault.
func (s *Schema) Check(value json.RawMessage) error {
	decoded, err := decode(value)
	if err != nil {
		return fmt.Errorf("the value is not valid JSON: %w", err)
	}
	err = s.compiled.Validate(decoded)
	if failure, ok := errors.AsType[*jsonschema.ValidationError](err); ok {
		return errors.New(explain(failure, s.document))
	}
	return err
}

// embed copies into root's $defs every definition that node reaches.
func embed(root map[string]any, node any, definitions map[string]json.RawMessage) error {
	var children []any
	switch node := node.(type) {
	case []any:
		children = node
	case map[string]any:
		for _, child := range node {
			children = append(children, child)
		}
		if name, ok := definitionName(node["$ref"]); ok && definitions[name] != nil {
			embedded, ok := root["$defs"].(map[string]any)
			if !ok {
				embedded = map[string]any{}
				root["$defs"] = embedded
			}
			if embedded[name] == nil {
				definition, err := decode(definitions[name])
				if err != nil {
					return fmt.Errorf("the definition %q is not valid JSON: %w", name, err)
				}
				embedded[name] = definition
				children = append(children, definition)
			}
		}
	}
	for _, child := range children {
		if err := embed(root, child, definitions); err != nil {
			return err
		}
	}
	return nil
}

func definitionName(ref any) (string, bool) {
	text, _ := ref.(string)
	if !strings.HasPrefix(text, DefinitionPrefix) {
		return "", false
	}
	return pointerTokens(text)[1], true
}

var unescapeToken = strings.NewReplacer("~1", "/", "~0", "~")

// pointerTokens splits the JSON Pointer in a reference's fragment.
func pointerTokens(ref string) []string {
	_, pointer, _ := strings.Cut(ref, "#")
	tokens := strings.Split(pointer, "/")[1:]
	for i, token := range tokens {
		if plain, err := url.PathUnescape(token); err == nil {
			token = plain
		}
		tokens[i] = unescapeToken.Replace(token)
	}
	return tokens
}

// An uncheckedPattern needs backtracking, which Go does not do. It matches everything.
type uncheckedPattern string

func (p uncheckedPattern) String() string        { return string(p) }
func (uncheckedPattern) MatchString(string) bool { return true }

func compilePattern(pattern string) (jsonschema.Regexp, error) {
	if compiled, err := regexp.Compile(pattern); err == nil {
		return compiled, nil
	}
	return uncheckedPattern(pattern), nil
}
