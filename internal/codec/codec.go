// Package codec is the one way Fermata reads and writes JSON.
//
// Raw values keep their key order, digits and escapes, so a script sees the same
// value over every transport and on every replay.
package codec

import (
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// A JavaScript string may hold half a surrogate pair, which strict JSON refuses.
var options = json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.PreserveRawStrings(true), json.Deterministic(true))

// Marshal encodes v compactly. Nil slices and maps become [] and {}.
func Marshal(v any) ([]byte, error) { return json.Marshal(v, options) }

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
