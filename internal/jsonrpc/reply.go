package jsonrpc

import (
	"cmp"
	"encoding/json"
	"errors"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/protocol"
)

// ErrNotReply is what [DecodeReply] returns for data that is not one JSON-RPC reply.
var ErrNotReply = errors.New("the response is not a JSON-RPC reply")

// EncodeError returns the reply that reports err. A nil id is sent as null.
func EncodeError(id json.RawMessage, err *protocol.Error) []byte {
	return encodeReply(id, "error", encodeErrorObject(err))
}

func encodeErrorObject(err *protocol.Error) []byte {
	type errorObject struct {
		Code    int             `json:"code"`
		Message string          `json:"message"`
		Data    *protocol.Error `json:"data"`
	}
	object, encodeErr := codec.Marshal(errorObject{err.Code.Number(), err.Error(), err})
	if encodeErr != nil { // only Data can fail, and the rest is still worth sending
		return encodeErrorObject(&protocol.Error{Code: err.Code, Message: err.Message, Hint: err.Hint})
	}
	return object
}

// DecodeReply stores the result of the reply in data, or returns its [protocol.Error].
func DecodeReply(data []byte, result any) error {
	messages, batch, err := parse(data)
	if err != nil || batch || text(messages[0].version) != "2.0" || !messages[0].hasOutcome() {
		return ErrNotReply
	}
	return messages[0].decodeOutcome(result)
}

func (m *message) hasOutcome() bool { return m.method == nil && (m.result != nil || m.failure != nil) }

// decodeOutcome leaves result alone if the reply has none, which is what JavaScript
// makes of a result that is undefined.
func (m *message) decodeOutcome(result any) error {
	if !isAbsent(m.failure) {
		return decodeError(m.failure)
	}
	if m.result != nil && codec.Unmarshal(m.result, result) != nil {
		return protocol.Errorf(protocol.CodeInvalidAnswer, "the reply's result repeats a name or has the wrong shape")
	}
	return nil
}

// decodeError reads the error object of any peer, whose data may or may not be a [protocol.Error].
func decodeError(object json.RawMessage) *protocol.Error {
	var wire struct {
		Code    any             `json:"code"`
		Message string          `json:"message"`
		Data    json.RawMessage `json:"data"`
	}
	var e protocol.Error
	// The peer did fail, however badly it says so: keep what can be read.
	_ = codec.Unmarshal(object, &wire)
	_ = codec.Unmarshal(wire.Data, &e)
	if e.Message == "" {
		e = protocol.Error{Code: e.Code, Message: cmp.Or(wire.Message, text(object), "the peer failed without a message"), Data: wire.Data}
	}
	for _, code := range []protocol.Code{protocol.CodeMethodNotFound, protocol.CodeDeclined} {
		if wire.Code == float64(code.Number()) {
			e.Code = code
		}
	}
	return &e
}
