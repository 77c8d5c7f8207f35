package settings

import (
	"encoding/json"
	"errors"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/tidwall/pretty"
	"go.yaml.in/yaml/v4"

	"github.com/fermata/fermata/internal/codec"
)

// asYAML rewrites what a JSON file may hold but YAML cannot parse: comments, trailing commas and escaped surrogate pairs.
// Line numbers are unchanged.
func asYAML(file string, text []byte) []byte {
	plain := pretty.Spec(text)
	if !json.Valid(plain) && !strings.EqualFold(filepath.Ext(file), ".jsonc") {
		return text
	}
	escapes := regexp.MustCompile(`\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|\\\\`)
	return escapes.ReplaceAllFunc(plain, func(escape []byte) []byte {
		var character string
		if json.Unmarshal([]byte(`"`+string(escape)+`"`), &character) != nil || character == `\` {
			return escape
		}
		return []byte(character)
	})
}

// maxJSONBytes limits a JSONObject, which nested YAML aliases could otherwise make huge.
const maxJSONBytes = 1 << 20

// JSONObject decodes a mapping as JSON, with its keys in order and no variable replaced.
func JSONObject(into *json.RawMessage) Field {
	return Field{func(v place) error {
		if v.node.Kind != yaml.MappingNode {
			return v.errorf(`must hold "key: value" pairs`)
		}
		w := jsonWriter{}
		err := w.write(v, 0)
		*into = w.text
		return err
	}, func() schema { return schema{"type": "object"} }}
}

type jsonWriter struct {
	text     []byte
	overflow bool
}

func (w *jsonWriter) write(v place, depth int) (err error) {
	const maxDepth = 100
	switch {
	case w.overflow:
	case len(w.text) > maxJSONBytes || depth > maxDepth:
		w.overflow, err = true, v.errorf("is too large, or holds itself")
	case v.node.Kind == yaml.MappingNode:
		w.text = append(w.text, '{')
		err = v.each(func(key string, member place) error {
			w.separate()
			w.text = append(append(w.text, codec.MustMarshal(key)...), ':')
			return w.write(member, depth+1)
		})
		w.text = append(w.text, '}')
	case v.node.Kind == yaml.SequenceNode:
		w.text = append(w.text, '[')
		for _, node := range v.node.Content {
			w.separate()
			item := v.at(node, node)
			item.path = v.path
			err = errors.Join(err, w.write(item, depth+1))
		}
		w.text = append(w.text, ']')
	default:
		err = w.scalar(v)
	}
	return err
}

func (w *jsonWriter) separate() {
	if last := w.text[len(w.text)-1]; last != '{' && last != '[' {
		w.text = append(w.text, ',')
	}
}

func (w *jsonWriter) scalar(v place) error {
	written := v.node.Value
	switch v.node.ShortTag() {
	case "!!null":
		written = "null"
	case "!!bool":
		written = strings.ToLower(written)
	case "!!int", "!!float":
		if !json.Valid([]byte(written)) {
			return v.errorf("has %s, which is no JSON number; write it in plain digits, or in quotes if it is text", written)
		}
	default:
		written = string(codec.MustMarshal(written))
	}
	w.text = append(w.text, written...)
	return nil
}
