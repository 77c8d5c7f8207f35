// Package jsonrpc speaks JSON-RPC 2.0 for the server and the client, over any transport.
//
// Ids, params and results stay raw bytes, so their digits and key order survive. A bad
// message is answered and never ends a connection, and no sender waits for a slow peer.
// The package knows no methods and no credentials.
package jsonrpc

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/protocol"
)

const (
	maxBatchLength = 1000
	maxParamsDepth = protocol.MaxDepth + 16 // room for what surrounds a value
)

var byteOrderMark = []byte("\uFEFF")

// A message is a request, a notification or a reply. A member is nil if it was absent.
type message struct {
	version, id, method, params, result, failure json.RawMessage

	invalid string // why it is not a JSON-RPC object; "" if it is
}

// parse splits data into its messages, whose members point into data.
func parse(data []byte) (messages []message, batch bool, err *protocol.Error) {
	if !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0 {
		return nil, false, protocol.Errorf(protocol.CodeParseError, "the message is not UTF-8 text").
			WithHint("Send JSON as UTF-8, not UTF-16 or a code page.")
	}
	s := newScanner(data)
	if s.PeekKind() == '[' {
		messages, batch = s.batch(), true
	} else {
		messages = []message{s.message()}
	}
	switch {
	case len(messages) > maxBatchLength:
		return nil, false, protocol.Errorf(protocol.CodeTooLarge, "a batch holds at most %d requests", maxBatchLength).
			WithHint("Split it.")
	case s.err != nil:
		return nil, false, syntaxError(s.err)
	case len(bytes.Trim(s.data[s.InputOffset():], " \t\r\n")) > 0:
		return nil, false, protocol.Errorf(protocol.CodeParseError, "text follows the JSON value, after byte %d", s.InputOffset()).
			WithHint("Send several requests as an array.")
	case len(messages) == 0:
		return nil, false, protocol.Errorf(protocol.CodeInvalidRequest, "the batch is empty")
	}
	return messages, batch, nil
}

func syntaxError(err error) *protocol.Error {
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok && !errors.Is(err, io.ErrUnexpectedEOF) {
		return protocol.Errorf(protocol.CodeParseError, "the message is not JSON: %v, at byte %d", syntax.Err, syntax.ByteOffset)
	}
	return protocol.Errorf(protocol.CodeParseError, "the message ends before its JSON is complete")
}

// A scanner reads envelopes without copying them. It stops at its first error.
type scanner struct {
	*jsontext.Decoder
	data []byte
	err  error
}

// newScanner accepts repeated names and lone surrogates. They are refused later, when a member is decoded
// and the request's id is known for the error reply.
func newScanner(data []byte) *scanner {
	data = bytes.TrimPrefix(data, byteOrderMark)
	decoder := jsontext.NewDecoder(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	return &scanner{Decoder: decoder, data: data}
}

func (s *scanner) token() (token jsontext.Token) {
	if s.err == nil {
		token, s.err = s.ReadToken()
	}
	return token
}

func (s *scanner) value() json.RawMessage {
	if s.err != nil {
		return nil
	}
	var value jsontext.Value
	if value, s.err = s.ReadValue(); s.err != nil {
		return nil
	}
	end := int(s.InputOffset())
	return s.data[end-len(value) : end : end]
}

func (s *scanner) before(closer jsontext.Kind) bool { return s.err == nil && s.PeekKind() != closer }

func (s *scanner) batch() (messages []message) {
	s.token()
	for s.before(']') && len(messages) <= maxBatchLength {
		messages = append(messages, s.message())
	}
	s.token()
	return messages
}

func (s *scanner) message() (m message) {
	if s.PeekKind() != '{' {
		s.value()
		return message{invalid: "a request must be an object"}
	}
	s.token()
	for s.before('}') {
		name := s.token().String()
		member, value := m.member(name), s.value()
		switch {
		case member == nil:
		case *member != nil:
			m.invalid = name + " appears twice"
		case value == nil:
			*member = json.RawMessage{} // it is there, though cut short or malformed
		default:
			*member = value
		}
	}
	s.token()
	return m
}

func (m *message) member(name string) *json.RawMessage {
	switch name {
	case "jsonrpc":
		return &m.version
	case "id":
		return &m.id
	case "method":
		return &m.method
	case "params":
		return &m.params
	case "result":
		return &m.result
	case "error":
		return &m.failure
	}
	return nil
}

// request checks that m is a request or a notification.
func (m *message) request() (Request, *protocol.Error) {
	invalid := m.invalid
	switch {
	case invalid != "":
	case m.id != nil && m.replyID() == nil:
		invalid = "id must be a string, a number or null, of at most 4 KiB"
	case text(m.version) != "2.0":
		invalid = `jsonrpc must be "2.0"`
	case kind(m.method) != '"':
		invalid = "method must be a string"
	case !isAbsent(m.params) && kind(m.params) != '{' && kind(m.params) != '[':
		invalid = "params must be an object"
	case isTooDeep(m.params):
		return Request{}, protocol.Errorf(protocol.CodeTooLarge, "params hold a value nested more than %d deep", protocol.MaxDepth).
			WithHint("Flatten it.")
	default:
		return Request{Method: text(m.method), Params: m.params}, nil
	}
	return Request{}, protocol.Errorf(protocol.CodeInvalidRequest, "%s", invalid).
		WithHint(`A request looks like {"jsonrpc":"2.0","id":1,"method":"execute","params":{"code":"return 1"}}.`)
}

// maxIDBytes bounds an id, which stays in memory, uncounted, until its reply.
const maxIDBytes = 4 << 10

// replyID returns the id to echo, or nil if m has none that is valid.
func (m *message) replyID() json.RawMessage {
	if k := kind(m.id); (k == '"' || k == '0' || k == 'n') && len(m.id) <= maxIDBytes {
		return m.id
	}
	return nil
}

// requestID is [message.replyID], but nil unless m is a request.
func (m *message) requestID() json.RawMessage {
	if m.method == nil {
		return nil
	}
	return m.replyID()
}

// parsePartial reads what it can of a message that is cut short or malformed.
func parsePartial(data []byte) *message { return new(newScanner(data).message()) }

// RequestID returns the id of a request that is cut short or malformed, if that much can be read.
func RequestID(data []byte) json.RawMessage { return parsePartial(data).requestID() }

func kind(value json.RawMessage) jsontext.Kind { return jsontext.Value(value).Kind() }

func isAbsent(value json.RawMessage) bool { return len(value) == 0 || kind(value) == 'n' }

// text returns the string that value holds, or "".
func text(value json.RawMessage) string {
	if kind(value) != '"' {
		return ""
	}
	unquoted, _ := jsontext.AppendUnquote(nil, value) // half a surrogate pair is replaced
	return string(unquoted)
}

func isTooDeep(value json.RawMessage) bool {
	if bytes.Count(value, []byte("["))+bytes.Count(value, []byte("{")) <= maxParamsDepth {
		return false
	}
	s := newScanner(value)
	for s.err == nil && s.StackDepth() <= maxParamsDepth {
		s.token()
	}
	return s.err == nil
}

// EncodeRequest returns a request with params, which are JSON. An id of 0 makes a notification.
func EncodeRequest(id uint64, method string, params []byte) []byte {
	head := []byte(`{"jsonrpc":"2.0"`)
	if id != 0 {
		head = strconv.AppendUint(append(head, `,"id":`...), id, 10)
	}
	return joinUTF8(head, []byte(`,"method":`), codec.MustMarshal(method), []byte(`,"params":`), params, []byte("}"))
}

func encodeReply(id json.RawMessage, member string, value []byte) []byte {
	if id == nil {
		id = json.RawMessage("null")
	}
	return joinUTF8([]byte(`{"jsonrpc":"2.0","id":`), id, []byte(`,"`+member+`":`), value, []byte("}"))
}

// joinUTF8 joins the parts of a message and replaces invalid UTF-8, which a raw value from an upstream may
// hold and which makes a WebSocket peer hang up.
func joinUTF8(parts ...[]byte) []byte {
	data := slices.Concat(parts...)
	if !utf8.Valid(data) {
		return bytes.ToValidUTF8(data, []byte("\uFFFD"))
	}
	return data
}
