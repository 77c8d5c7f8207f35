package mcp

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net/http"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/fermata/fermata/internal/outbound"
)

// An eventFilter removes the server-sent events that are not JSON-RPC messages, such as a gateway's
// heartbeats. The SDK's transports would end the call, or the session, at the first of them.
// An event of more than freeBytes is passed on unchecked.
type eventFilter struct {
	io.Closer
	in                *bufio.Reader
	out               bytes.Buffer
	midLine, midEvent bool
	err               error
}

// filterEvents puts an [eventFilter] on a reply that is a stream of events, and reports whether it is one.
func filterEvents(reply *http.Response) bool {
	if outbound.MediaType(reply.Header.Get("Content-Type")) != "text/event-stream" {
		return false
	}
	reply.Body = &eventFilter{Closer: reply.Body, in: bufio.NewReader(reply.Body)}
	return true
}

func (f *eventFilter) Read(p []byte) (int, error) {
	for f.out.Len() == 0 {
		if f.err != nil {
			return 0, f.err
		}
		f.readEvent()
	}
	return f.out.Read(p)
}

// readEvent fills the empty buffer with one event, or with the next part of a long one.
func (f *eventFilter) readEvent() {
	fromStart := !f.midEvent
	for more := true; more; more = f.midEvent && f.err == nil && f.out.Len() < freeBytes {
		line, err := f.in.ReadSlice('\n')
		f.out.Write(line)
		f.midEvent = f.midLine || len(bytes.TrimRight(line, "\r\n")) > 0
		if f.midLine = errors.Is(err, bufio.ErrBufferFull); !f.midLine {
			f.err = err
		}
	}
	if fromStart && !f.midEvent {
		event := withoutStray(bytes.TrimPrefix(f.out.Bytes(), []byte("\ufeff")))
		f.out.Reset()
		f.out.Write(event)
	}
}

// withoutStray returns event if it is a message or the endpoint. Otherwise it keeps only id and retry, needed to resume the stream.
func withoutStray(event []byte) (kept []byte) {
	var name, data []byte
	for line := range bytes.Lines(event) {
		switch field, value, _ := bytes.Cut(line, []byte(":")); string(field) {
		case "event":
			name = bytes.TrimSpace(value)
		case "data":
			data = append(data, value...)
		case "id", "retry":
			kept = append(kept, line...)
		}
	}
	switch string(name) {
	case "endpoint":
		return event
	case "", "message":
		if data = bytes.TrimSpace(data); brokenReplyID(data).IsValid() { // any reply, so that a broken one fails its call at once
			return event
		}
		if _, err := jsonrpc.DecodeMessage(data); err == nil {
			return event
		}
	}
	return append(kept, '\n')
}
