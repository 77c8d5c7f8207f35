// Package schema checks JSON values against JSON Schemas, and says what is wrong in
// words that let a model correct itself.
//
// A schema may come from anyone: compiling one reads no file and no network, and all work
// has a [Limit]. A check takes no lock, and reads the value as text, in memory that is a small
// multiple of its size. Numbers are compared exactly. A pattern that Go cannot compile is left
// for the tool to enforce.
package schema

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/tidwall/gjson"
)

// A Schema is a compiled JSON Schema. It is safe for concurrent use.
type Schema struct {
	root      *jsonschema.Schema
	footprint int64
	dynamic   bool // whether it has dynamic or recursive anchors
}

// Compile compiles a schema, of draft 2020-12 unless it names another, together with the
// definitions that it reaches as "#/$defs/<name>".
func Compile(schema json.RawMessage, definitions map[string]json.RawMessage) (*Schema, error) {
	return Limit{}.compile(schema, NewDefinitions(definitions), false)
}

// Compile is like the function [Compile], but compiles each definition only when a value first reaches it.
func (l Limit) Compile(schema json.RawMessage, definitions *Definitions) (*Schema, error) {
	return l.compile(schema, definitions, true)
}

func (l Limit) compile(schema json.RawMessage, definitions *Definitions, lazy bool) (compiled *Schema, err error) {
	err = l.run(len(schema), func(m *meter) error {
		c := newCompilation(m, true)
		document, err := c.read(schema)
		if err != nil {
			return fmt.Errorf("the schema is not valid JSON: %w", err)
		}
		c.measure(document)
		if root, ok := document.(map[string]any); ok && definitions != nil {
			c.limited = false
			// Stubs cannot be used if the schema has its own draft or $defs, which change what the definitions mean.
			c.embed(root, root, definitions, lazy && root["$schema"] == nil && root["$defs"] == nil)
		}
		compiled, err = c.compile(document)
		return err
	})
	return compiled, err
}

// Footprint estimates the bytes that s holds, apart from shared definitions.
func (s *Schema) Footprint() int64 { return s.footprint }

// Check returns nil if value fits, or else an error that names the fields at fault.
func (s *Schema) Check(value json.RawMessage) error { return Limit{}.Check(s, value) }

// Check is [Schema.Check] within l.
func (l Limit) Check(s *Schema, value json.RawMessage) error {
	return l.run(len(value), func(m *meter) error {
		c, parsed, err := m.begin(s, value)
		if err != nil || c.fits(s.root, parsed, nil) {
			return err
		}
		return c.whyNot(s.root, parsed)
	})
}

func (m *meter) begin(s *Schema, value json.RawMessage) (*check, gjson.Result, error) {
	if _, err := m.scan(value); err != nil {
		return nil, gjson.Result{}, fmt.Errorf("the value is not valid JSON: %w", err)
	}
	parsed := gjson.ParseBytes(value)
	parsed.Index = 0 // so that members' offsets are relative to the value's start
	return &check{meter: m, dynamic: s.dynamic, marksLeft: 4*len(value) + 1<<16}, parsed, nil
}

func (c *check) whyNot(root *jsonschema.Schema, value gjson.Result) error {
	c.explaining = true
	c.fits(root, value, nil)
	return errors.New(explain(c.faults...))
}
