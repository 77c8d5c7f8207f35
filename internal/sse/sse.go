// Package sse writes server-sent events to an HTTP response.
//
// An event is written in one piece, and flushed. Until the first the response is untouched, so
// a refusal can still be an HTTP error. The package knows nothing of what the events mean.
package sse

import (
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/fermata/fermata/internal/codec"
)

// A Writer is one stream, and is safe for concurrent use. It reports no failure to write,
// since that ends the request's context. One with a KeepAlive must be closed.
type Writer struct {
	To     http.ResponseWriter
	Header map[string]string // goes with the first event
	// KeepAlive, if set, is the silence after which a comment is sent.
	KeepAlive time.Duration
	// Stall, if set, is how long a write waits for a client that has stopped reading.
	Stall time.Duration
	// MaxSpaced, if set, is the longest data that has the optional space after "data:".
	MaxSpaced int

	mu      sync.Mutex
	sent    int
	silence *time.Timer
	closed  bool
}

// Send writes an event with value as its JSON. Its name may be empty.
func (w *Writer) Send(name string, value any) {
	data, head := codec.MustMarshal(value), "data: "
	if w.MaxSpaced > 0 && len(data) > w.MaxSpaced {
		head = "data:"
	}
	if name != "" {
		head = "event: " + name + "\n" + head
	}
	w.write(slices.Concat([]byte(head), data, []byte("\n\n")))
}

// Sent returns how many bytes have been written.
func (w *Writer) Sent() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.sent
}

// Close has nothing more written.
func (w *Writer) Close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed = true; w.silence != nil {
		w.silence.Stop()
	}
}

func (w *Writer) write(frame []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return
	}
	if w.sent == 0 {
		for name, value := range w.Header {
			w.To.Header().Set(name, value)
		}
	}
	control := http.NewResponseController(w.To)
	if w.Stall > 0 {
		_ = control.SetWriteDeadline(time.Now().Add(w.Stall))
		defer func() { _ = control.SetWriteDeadline(time.Time{}) }() // the connection may serve again
	}
	w.sent += len(frame)
	_, _ = w.To.Write(frame)
	_ = control.Flush()
	if w.silence != nil {
		w.silence.Reset(w.KeepAlive)
	} else if w.KeepAlive > 0 {
		w.silence = time.AfterFunc(w.KeepAlive, func() { w.write([]byte(": keep-alive\n\n")) })
	}
}
