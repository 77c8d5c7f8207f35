package console

import (
	"bytes"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/text/shorten"
)

// A Value is JSON laid out for reading. Nothing of it is left out.
type Value struct {
	Name    string // a member's name, or an item's number
	Kind    string // text, literal, json or group
	Text    string
	JSON    json.RawMessage
	Members []Value
	// Reference says that the value refers to an earlier call's result, which will replace it.
	Reference bool
	// A long value is folded. Start is what shows of it until it is opened.
	Start, Size string
}

// Past these, a value reads better as JSON than as rows.
const (
	maxRowDepth = 3
	maxRows     = 100
)

// Sizes in bytes.
const (
	maxUnfolded = 2000
	maxGroup    = 8000
	foldedStart = 200
)

func layOut(value json.RawMessage, depth int) Value {
	switch kind := jsontext.Value(value).Kind(); kind {
	case '"':
		if text, exact := unquote(value); exact {
			return Value{Kind: "text", Text: text}.folded(text)
		}
	case '{', '[':
		if depth == 0 || depth < maxRowDepth && len(value) <= maxGroup {
			if members := membersOf(value, kind == '{', depth); len(members) > 0 {
				return Value{Kind: "group", Members: members}
			}
		}
	default:
		return Value{Kind: "literal", Text: string(value)}
	}
	return Value{Kind: "json", JSON: value}.folded(string(value))
}

func (v Value) folded(text string) Value {
	if len(text) > maxUnfolded {
		v.Start, v.Size = shorten.Bytes(text, foldedStart), count(utf8.RuneCountInString(text), "character")
	}
	return v
}

// unquote decodes a JSON string. exact is false if the text may differ from the JSON, as with a lone surrogate.
func unquote(quoted []byte) (text string, exact bool) {
	err := codec.Unmarshal(quoted, &text)
	return text, err == nil && !strings.ContainsRune(text, utf8.RuneError)
}

// membersOf returns nil if rows would not show the value exactly, or would be too many.
// An object's long members come last, where they push no short one out of sight.
func membersOf(value json.RawMessage, named bool, depth int) (members []Value) {
	var long []Value
	decoder := codec.ReadTokens(value, codec.AllowRepeats)
	defer decoder.Close()
	_, _ = decoder.ReadToken() // the opening bracket
	for decoder.PeekKind() != '}' && decoder.PeekKind() != ']' {
		name, exact := strconv.Itoa(len(members)+1)+".", true
		if named {
			quoted, _ := decoder.ReadValue() // an error here makes unquote fail too
			name, exact = unquote(quoted)
			exact = exact && name != "" && name == strings.TrimSpace(name)
		}
		item, err := decoder.ReadValue()
		if err != nil || !exact || len(members)+len(long) == maxRows {
			return nil
		}
		member := layOut(bytes.Clone(item), depth+1)
		if member.Name = name; named && len(item) > foldedStart {
			long = append(long, member)
		} else {
			members = append(members, member)
		}
	}
	return slices.Concat(members, long)
}
