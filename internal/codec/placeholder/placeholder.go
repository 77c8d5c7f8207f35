// Package placeholder writes and reads markers. A marker is text inside a JSON string that stands for part of a call's
// result, which the engine does not have while it looks ahead.
//
// A marker is lower-case letters and digits, so escaping leaves it whole. Text that only looks like one can cause a wrong
// guess, and nothing worse.
package placeholder

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// Computed marks a value that was computed from a placeholder, and so cannot be filled in. It also begins every marker.
const Computed = "fermataref"

var (
	marker  = regexp.MustCompile(Computed + `([vt])(\d{1,9})((?:p(?:[0-9a-f]{2})*)*)x`)
	remnant = regexp.MustCompile(`(?i)` + Computed)
)

// A Reference names a part of a call's result.
type Reference struct {
	Call int // the number that the server gave the placeholder
	Path []string
	// Text says that the value was made into a string, or a part of one.
	Text bool
}

// Marker returns the text that stands for r.
func (r Reference) Marker() string {
	text := Computed + "v"
	if r.Text {
		text = Computed + "t"
	}
	parts := []string{text + strconv.Itoa(r.Call)}
	for _, key := range r.Path {
		parts = append(parts, hex.EncodeToString([]byte(key)))
	}
	return strings.Join(parts, "p") + "x"
}

func parse(text string) Reference {
	parts := marker.FindStringSubmatch(text)
	r := Reference{Text: parts[1] == "t"}
	r.Call, _ = strconv.Atoi(parts[2]) // the pattern has validated the digits
	for _, digits := range strings.Split(parts[3], "p")[1:] {
		key, _ := hex.DecodeString(digits)
		r.Path = append(r.Path, string(key))
	}
	return r
}

// In reports whether data holds a marker, even one that a script has altered.
func In(data []byte) bool { return remnant.Match(data) }

// References returns the references in JSON. ok is false if any value or key was computed from a placeholder.
func References(data []byte) (references []Reference, ok bool) {
	if !In(data) {
		return nil, true
	}
	rest, err := Fill(data, func(r Reference, _ string) json.RawMessage {
		references = append(references, r)
		return json.RawMessage(`"."`)
	})
	return references, err == nil && !In(rest)
}

var errUnfilled = errors.New("a reference has no value that fits")

// Fill replaces each reference in JSON with value's result, given the JSON Pointer of the string that holds it. It fails
// if that result is nil, or is an object or an array that would go inside a string.
func Fill(data []byte, value func(r Reference, pointer string) json.RawMessage) (json.RawMessage, error) {
	var filled bytes.Buffer
	decoder, copied := jsontext.NewDecoder(bytes.NewReader(data), jsontext.AllowInvalidUTF8(true)), int64(0)
	for {
		kind, length := decoder.StackIndex(decoder.StackDepth())
		if isKey := kind == '{' && length%2 == 0; isKey || decoder.PeekKind() != '"' {
			if _, err := decoder.ReadToken(); errors.Is(err, io.EOF) {
				return append(filled.Bytes(), data[copied:]...), nil
			} else if err != nil {
				return nil, err
			}
			continue
		}
		quoted, err := decoder.ReadValue()
		if err != nil {
			return nil, err
		}
		if !marker.Match(quoted) {
			continue
		}
		end := decoder.InputOffset()
		filled.Write(data[copied : end-int64(len(quoted))])
		copied = end
		text := string(quoted) // copy before the decoder is used again
		pointer := string(decoder.StackPointer())
		replaced, err := fillString(text, func(r Reference) json.RawMessage { return value(r, pointer) })
		if err != nil {
			return nil, err
		}
		filled.WriteString(replaced)
	}
}

// fillString fills the markers in a quoted JSON string. It need not decode the string, since a marker has no escapes.
func fillString(quoted string, value func(Reference) json.RawMessage) (_ string, err error) {
	if whole := marker.FindString(quoted); len(whole)+2 == len(quoted) && !parse(whole).Text {
		if v := value(parse(whole)); v != nil {
			return string(v), nil
		}
		return "", errUnfilled
	}
	filled := marker.ReplaceAllStringFunc(quoted, func(found string) string {
		switch v := value(parse(found)); jsontext.Value(v).Kind() {
		case '"':
			return string(v[1 : len(v)-1])
		case '0', 't', 'f', 'n':
			return string(v)
		}
		err = errUnfilled
		return ""
	})
	return filled, err
}

// Select returns the part of a JSON value that a script reads by path, or nil if there is none.
func Select(value json.RawMessage, path []string) json.RawMessage {
	for _, key := range path {
		var members map[string]json.RawMessage
		var items []json.RawMessage
		index, err := strconv.Atoi(key)
		switch {
		case json.Unmarshal(value, &members) == nil:
			value = members[key]
		case json.Unmarshal(value, &items) != nil:
			return nil
		case key == "length":
			value = json.RawMessage(strconv.Itoa(len(items)))
		case err == nil && index >= 0 && index < len(items):
			value = items[index]
		default:
			return nil
		}
	}
	return bytes.TrimSpace(value)
}
