// Package a2adata carries the data parts of A2A messages through the A2A SDK as they were written.
//
// The SDK decodes data into maps and floats, which lose the order of keys and the digits
// beyond 2^53. So a document is given to it with each part's data wrapped in a string.
// The package knows nothing of A2A but its parts, and does no I/O of its own.
package a2adata

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"encoding/json"
	"io"
	"regexp"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"github.com/fermata/fermata/internal/codec"
)

// mark is the key under which an object holds wrapped data.
const mark = "fermata:data"

// A Layout says where a part has its data.
type Layout struct {
	OldREST bool // at data.data, in the HTTP+JSON binding of A2A 0.3
}

// Wrapped returns data as a string inside an object, which the SDK passes through unchanged.
func Wrapped(data []byte) map[string]any { return map[string]any{mark: string(data)} }

// Wrap applies [Wrapped] to the data of each part in a document. Invalid JSON is left for the SDK to reject.
func (l Layout) Wrap(document []byte) []byte {
	document = l.rewrite(document, func(data []byte) []byte {
		wrapped := Wrapped(data)
		if value := gjson.GetBytes(data, "value"); value.Exists() { // A2A 0.3 sends non-object data as {"value": data}, and the SDK looks there
			wrapped["value"] = Wrapped([]byte(value.Raw))
		}
		return codec.MustMarshal(wrapped)
	})
	if l.OldREST {
		return fileBytes.ReplaceAllFunc(document, encodedTwice)
	}
	return document
}

var fileBytes = regexp.MustCompile(`"fileWithBytes":\s*"[^"]*"`)

// encodedTwice base64-encodes a file again if needed. The Go and Python SDKs encode files twice, and JavaScript's once.
func encodedTwice(member []byte) []byte {
	given := gjson.Get("{"+string(member)+"}", "fileWithBytes").Str
	once, _ := base64.StdEncoding.DecodeString(given) // the SDK refuses what is not base64
	if _, err := base64.StdEncoding.Strict().DecodeString(string(once)); err == nil {
		return member
	}
	return []byte(`"fileWithBytes":"` + base64.StdEncoding.EncodeToString([]byte(given)) + `"`)
}

// Restore undoes [Wrapped] in a document that the SDK wrote.
func (l Layout) Restore(document []byte) []byte {
	return l.rewrite(document, func(data []byte) []byte { return []byte(gjson.GetBytes(data, mark).Str) })
}

func (l Layout) rewrite(document []byte, replace func(data []byte) []byte) []byte {
	if !bytes.Contains(document, []byte(`"data"`)) {
		return document
	}
	var wrapped []byte
	copied, decoder := 0, jsontext.NewDecoder(bytes.NewBuffer(document))
	for {
		token, err := decoder.ReadToken()
		if err != nil {
			return append(wrapped, document[copied:]...)
		}
		if token.Kind() != '"' || token.String() != "data" || !l.atPartsKey(decoder) {
			continue
		}
		if data, err := decoder.ReadValue(); err == nil && data.Kind() != 'n' {
			end := int(decoder.InputOffset())
			wrapped = append(wrapped, document[copied:end-len(data)]...)
			wrapped, copied = append(wrapped, replace(data)...), end
		}
	}
}

// maxDepth is the JSON depth of the deepest part: in a message, in a task's history, in a list of tasks, in a result.
const maxDepth = 8

// atPartsKey reports whether the last token read is a key of a part or, with OldREST, of the part's data object.
func (l Layout) atPartsKey(decoder *jsontext.Decoder) bool {
	depth := decoder.StackDepth()
	kind, tokens := decoder.StackIndex(depth)
	if depth > maxDepth || kind != '{' || tokens%2 == 0 {
		return false
	}
	holder := decoder.StackPointer().Parent()
	if !l.OldREST {
		return holder.Parent().LastToken() == "parts"
	}
	list := holder.Parent().Parent().LastToken()
	return holder.LastToken() == "data" && (list == "parts" || list == "content")
}

// WrapEvents applies [Layout.Wrap] to a stream of server-sent events. Each event's JSON must be on one line.
func (l Layout) WrapEvents(stream io.Reader) io.Reader {
	return &events{Layout: l, lines: bufio.NewReader(stream)}
}

type events struct {
	Layout
	lines *bufio.Reader
	line  []byte // the unread rest of the current line
	err   error
}

func (e *events) Read(p []byte) (int, error) {
	if len(e.line) == 0 && e.err == nil {
		e.line, e.err = e.lines.ReadBytes('\n')
		if document, ok := bytes.CutPrefix(e.line, []byte("data:")); ok && codec.Valid(document) {
			e.line = append([]byte("data:"), e.Wrap(document)...)
		}
	}
	if len(e.line) == 0 {
		return 0, e.err
	}
	n := copy(p, e.line)
	e.line = e.line[n:]
	return n, nil
}

// Unwrap returns the JSON of a part's data, as the SDK has decoded it.
func Unwrap(decoded any) json.RawMessage {
	object, _ := decoded.(map[string]any)
	if text, ok := object[mark].(string); ok && codec.Valid([]byte(text)) {
		decoded = json.RawMessage(text)
	}
	return codec.MustMarshal(decoded)
}
