package shape

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/schema"
)

const (
	maxDepth  = 8
	maxFields = 128  // an object with more fields is treated as a map
	maxItems  = 64   // items sampled from one array
	maxValues = 5000 // values sampled from one result
	maxParts  = 1000 // nested shapes kept in one shape
)

// A shape is the union of the types of some values. Nil is the empty union. This is its stored form.
type shape struct {
	Types    []string          `json:"types,omitempty"` // JSON Schema type names, sorted
	Items    *shape            `json:"items,omitempty"`
	Fields   map[string]*shape `json:"fields,omitempty"`
	Others   *shape            `json:"others,omitempty"`  // the shape of the values whose keys are data
	Record   bool              `json:"record,omitzero"`   // all keys are data
	Optional bool              `json:"optional,omitzero"` // some objects lack this field
	Unread   bool              `json:"unread,omitzero"`   // the contents were not examined
}

// Of returns the JSON Schema that one value suggests.
func Of(value json.RawMessage) json.RawMessage {
	return codec.MustMarshal(infer(string(value)).trimmed().schema())
}

func infer(text string) *shape {
	valuesLeft := maxValues
	return shapeOf(gjson.Parse(text), 0, &valuesLeft)
}

func shapeOf(value gjson.Result, depth int, valuesLeft *int) *shape {
	*valuesLeft--
	s := &shape{Types: []string{schema.TypeOf(value)}}
	switch {
	case value.Type != gjson.JSON:
	case depth == maxDepth || *valuesLeft < 0:
		s.Unread = true
	case value.IsArray():
		for i, item := range value.ForEach {
			if i.Int() == maxItems || *valuesLeft < 0 {
				break
			}
			s.Items = merge(s.Items, shapeOf(item, depth+1, valuesLeft))
		}
	default:
		s.Fields = map[string]*shape{}
		for key, member := range value.ForEach {
			if s.Fields[key.Str] = shapeOf(member, depth+1, valuesLeft); len(s.Fields) > maxFields {
				break
			}
		}
		s.forgetDataKeys()
	}
	return s
}

// merge returns the shape of the values of both. It may change and reuse both.
func merge(a, b *shape) *shape {
	if a == nil || b == nil {
		return cmp.Or(a, b)
	}
	if !a.knowsFields() && b.knowsFields() {
		a, b = b, a
	}
	if b.knowsFields() {
		a.mergeFields(b)
	}
	a.Types = slices.Compact(slices.Sorted(slices.Values(slices.Concat(a.Types, b.Types))))
	a.Items = merge(a.Items, b.Items)
	a.Optional, a.Unread = a.Optional || b.Optional, !a.knowsFields() && (a.Unread || b.Unread)
	return a
}

func (s *shape) knowsFields() bool { return !s.Unread && slices.Contains(s.Types, "object") }

func (s *shape) mergeFields(other *shape) {
	unrelated := keysVary(s.Fields, other.Fields)
	for name, field := range s.Fields {
		field.Optional = field.Optional || other.Fields[name] == nil
	}
	if s.Fields == nil {
		s.Fields = map[string]*shape{}
	}
	for name, field := range other.Fields {
		field.Optional = field.Optional || s.Fields[name] == nil
		s.Fields[name] = merge(s.Fields[name], field)
	}
	s.Others = merge(s.Others, other.Others)
	if s.Record || other.Record || unrelated || len(s.Fields) > maxFields {
		s.becomeRecord()
	}
}

func (s *shape) becomeRecord() {
	s.Record = true
	s.forget(s.names())
}

func (s *shape) forget(keys []string) {
	for _, key := range keys {
		s.Fields[key].Optional = false
		s.Others = merge(s.Others, s.Fields[key])
		delete(s.Fields, key)
	}
}

func (s *shape) names() []string { return slices.Sorted(maps.Keys(s.Fields)) }

// trimmed cuts off the levels of s that would take it past maxParts.
func (s *shape) trimmed() *shape {
	parts := 0
	for level := []*shape{s}; len(level) > 0; {
		var below []*shape
		for _, part := range level {
			below = append(slices.AppendSeq(below, maps.Values(part.Fields)), part.Items, part.Others)
		}
		below = slices.DeleteFunc(below, func(part *shape) bool { return part == nil })
		if parts += len(below); parts > maxParts {
			for _, part := range level {
				*part = shape{Types: part.Types, Optional: part.Optional, Record: part.Record, Unread: true}
			}
			break
		}
		level = below
	}
	return s
}

type jsonSchema struct {
	Type       []string               `json:"type"`
	Items      *jsonSchema            `json:"items,omitempty"`
	Properties map[string]*jsonSchema `json:"properties,omitempty"`
	Required   []string               `json:"required,omitempty"`
	Others     *jsonSchema            `json:"additionalProperties,omitempty"`
}

func (s *shape) schema() *jsonSchema {
	if s == nil {
		return nil
	}
	out := &jsonSchema{Type: s.Types, Items: s.Items.schema(), Properties: map[string]*jsonSchema{}, Others: s.Others.schema()}
	for _, name := range s.names() {
		if out.Properties[name] = s.Fields[name].schema(); !s.Fields[name].Optional {
			out.Required = append(out.Required, name)
		}
	}
	return out
}
