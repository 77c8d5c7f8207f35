// Package schema checks JSON values against JSON Schemas, and says what is wrong in
// words that let a model correct itself.
//
// A schema may come from anyone: compiling one reads no file and no network, and its
// references cannot multiply the work of a check without end. Numbers are compared exactly.
// A pattern that Go cannot compile is left for the tool to enforce.
package schema

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// DefinitionPrefix starts a reference to a shared definition.
const DefinitionPrefix = "#/$defs/"

// location is the address that the compiler knows a schema by.
const location = "fermata:///schema"

// Compiling takes time that grows with the square of a schema's [size].
const maxSize = 50_000

// A Schema is a compiled JSON Schema. It is safe for concurrent use.
type Schema struct {
	compiled *jsonschema.Schema
	meter    *meter
	document any // to list what a failing subschema accepts
}

// Compile compiles a schema, of draft 2020-12 unless it names another. It may refer to
// definitions as "#/$defs/<name>"; only those that it reaches are read.
func Compile(schema json.RawMessage, definitions map[string]json.RawMessage) (*Schema, error) {
	document, err := decode(schema)
	if err != nil {
		return nil, fmt.Errorf("the schema is not valid JSON: %w", err)
	}
	if size(document, 1) > maxSize {
		return nil, errors.New("the schema has too many parts, or nests them too deep: share them through $defs")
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
	var parts subschemas
	parts.collectFrom(compiler)
	if err := compiler.AddResource(location, document); err != nil {
		return nil, explainSchema(err)
	}
	compiled, err := compiler.Compile(location)
	if err != nil {
		return nil, explainSchema(err)
	}
	parts.allowForUncheckedPatterns()
	return &Schema{compiled: compiled, meter: parts.meter(), document: document}, nil
}

// Check returns nil if value fits, or else an error that names the fields at fault.
func (s *Schema) Check(value json.RawMessage) error {
	decoded, err := decode(value)
	if err != nil {
		return fmt.Errorf("the value is not valid JSON: %w", err)
	}
	err = s.meter.validate(s.compiled, decoded, len(value))
	if failure, ok := errors.AsType[*jsonschema.ValidationError](err); ok {
		return errors.New(explain(failure, s.document))
	}
	return err
}

// size counts the values that may be subschemas, each as often as it is deep.
func size(node any, depth int) int {
	total := 0
	switch node.(type) {
	case map[string]any, bool:
		total = depth
	}
	for _, child := range children(node) {
		total += size(child, depth+1)
	}
	return total
}

func children(node any) []any {
	if object, ok := node.(map[string]any); ok {
		return slices.Collect(maps.Values(object))
	}
	array, _ := node.([]any)
	return array
}

// embed copies into root's $defs every definition that node reaches.
func embed(root map[string]any, node any, definitions map[string]json.RawMessage) error {
	reached := children(node)
	object, _ := node.(map[string]any)
	if name, ok := definitionName(object["$ref"]); ok && definitions[name] != nil {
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
			reached = append(reached, definition)
		}
	}
	for _, child := range reached {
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
