package mcp

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"sync"

	sdk "github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/jsonrpc"
	"github.com/fermata/fermata/protocol"
)

// A lineFilter answers malformed lines with an error and drops them, since the SDK would close the connection at one.
type lineFilter struct {
	io.WriteCloser
	lines   jsonrpc.Transport
	passed  bytes.Reader // the unread rest of a valid line
	writing sync.Mutex
}

func newLineFilter(stream io.ReadWriteCloser) *lineFilter {
	return &lineFilter{WriteCloser: stream, lines: jsonrpc.Lines(stream, protocol.MaxMessageBytes)}
}

func (f *lineFilter) Read(p []byte) (int, error) {
	for f.passed.Len() == 0 {
		line, err := f.lines.Read()
		if line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\uFEFF"))); err == nil {
			err = checkLine(line)
		}
		if refusal, refused := errors.AsType[*protocol.Error](err); refused {
			_, err = f.Write(append(jsonrpc.EncodeError(jsonrpc.RequestID(line), refusal), '\n'))
		} else if err == nil {
			f.passed.Reset(append(line, '\n'))
		}
		if err != nil {
			return 0, err
		}
	}
	return f.passed.Read(p)
}

// Write writes one whole line, under a lock so that the SDK's lines and our errors do not interleave.
func (f *lineFilter) Write(line []byte) (int, error) {
	f.writing.Lock()
	defer f.writing.Unlock()
	return f.WriteCloser.Write(line)
}

func checkLine(line []byte) error {
	const hint = "Send one JSON-RPC message to a line."
	if !codec.Valid(line) {
		return protocol.Errorf(protocol.CodeParseError, "the line is not JSON").WithHint(hint)
	}
	var messages []json.RawMessage
	if line[0] != '[' || codec.UnmarshalStored(line, &messages) != nil || len(messages) == 0 {
		messages = []json.RawMessage{line}
	}
	for _, message := range messages {
		if _, err := sdk.DecodeMessage(message); err != nil {
			return protocol.Errorf(protocol.CodeInvalidRequest, "the line is not a JSON-RPC 2.0 message").WithHint(hint)
		}
	}
	return nil
}
