package mcp

import (
	"encoding/json"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fermata/fermata/internal/codec"
)

// An object is a JSON object whose members keep their order and their bytes.
type object []member

type member struct {
	name  string
	value json.RawMessage
}

// parseObject returns no members for anything but an object.
func parseObject(data []byte) (o object) {
	if codec.EachMember(data, func(name string, value []byte) { o = append(o, member{name, value}) }) != nil {
		return nil
	}
	return o
}

// get returns nil for a member that is missing or null. If a name is repeated, the last wins, as in JSON.parse.
func (o object) get(name string) json.RawMessage {
	for _, m := range slices.Backward(o) {
		if m.name == name {
			if string(m.value) == "null" {
				break
			}
			return m.value
		}
	}
	return nil
}

// text returns "" for a member that is not a string.
func (o object) text(name string) string { return unquote(o.get(name)) }

func (o object) without(name string) object {
	return slices.DeleteFunc(slices.Clone(o), func(m member) bool { return m.name == name })
}

// with returns a copy of o with the member set, and placed last.
func (o object) with(name string, value json.RawMessage) object {
	return append(o.without(name), member{name, value})
}

// encode leaves out the members that have no value.
func (o object) encode() json.RawMessage {
	data := []byte{'{'}
	for _, m := range o {
		if m.value == nil {
			continue
		}
		if len(data) > 1 {
			data = append(data, ',')
		}
		data, _ = jsontext.AppendQuote(data, m.name) // fails only to say that it replaced invalid UTF-8
		data = append(append(data, ':'), m.value...)
	}
	return append(data, '}')
}

func unquote(value json.RawMessage) string {
	if !isKind(value, '"') {
		return ""
	}
	text, _ := jsontext.AppendUnquote(nil, value) // fails only to say that it replaced invalid UTF-8
	return string(text)
}

// isKind reports whether a value opens with the given brace, bracket or quote.
func isKind(value json.RawMessage, opening byte) bool { return len(value) > 0 && value[0] == opening }
