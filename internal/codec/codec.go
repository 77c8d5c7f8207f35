// Package codec is the one way Fermata reads and writes JSON.
//
// Raw values keep their key order, digits and escapes, so a script sees the same
// value over every transport and on every replay.
package codec

import (
	"bytes"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// A JavaScript string may hold half a surrogate pair, which strict JSON refuses.
var options = json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.PreserveRawStrings(true), json.Deterministic(true))

// An upstream may repeat a key. Its value passes through, and the script sees the last.
var passThrough = json.JoinOptions(options, jsontext.AllowDuplicateNames(true))

// Marshal encodes v compactly. Nil slices and maps become [] and {}.
func Marshal(v any) ([]byte, error) { return json.Marshal(v, passThrough) }

// MustMarshal is [Marshal] for values whose type cannot fail to encode.
func MustMarshal(v any) []byte {
	data, err := Marshal(v)
	if err != nil {
		panic(err)
	}
	return data
}

// Unmarshal decodes data into v and ignores unknown members.
func Unmarshal(data []byte, v any) error { return json.Unmarshal(data, v, options) }

// UnmarshalStrict is [Unmarshal], but an unknown member is an error.
func UnmarshalStrict(data []byte, v any) error {
	return json.Unmarshal(data, v, options, json.RejectUnknownMembers(true))
}

// UnmarshalStored is [Unmarshal] for whatever is [Valid], repeated keys included. The last one wins.
func UnmarshalStored(data []byte, v any) error { return json.Unmarshal(data, v, passThrough) }

// MarshalLines encodes each item on a line of its own.
func MarshalLines[T any](items []T) ([]byte, error) {
	var lines bytes.Buffer
	encoder := jsontext.NewEncoder(&lines, passThrough)
	for i := range items {
		if err := json.MarshalEncode(encoder, &items[i]); err != nil {
			return nil, err
		}
	}
	return lines.Bytes(), nil
}

// Valid reports whether data is one JSON value that [Marshal] can pass through.
func Valid(data []byte) bool { return jsontext.Value(data).IsValid(passThrough) }

// Sorted returns valid JSON with its keys in order, for comparing. Numbers keep their digits.
func Sorted(data []byte) string {
	sorted, err := jsontext.AppendFormat(nil, data, jsontext.AllowInvalidUTF8(true), jsontext.ReorderRawObjects(true))
	if err != nil {
		return string(data)
	}
	return string(sorted)
}
