package httpapi

import (
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/fermata/fermata/internal/codec"
)

// An EventWriter is one stream of server-sent events, and is safe for concurrent use. Each event is written whole, and
// flushed. Nothing is written before the first event, so a refusal can still be an HTTP error. A failed write ends the
// request's context. If KeepAlive is set, the writer must be closed.
type EventWriter struct {
	To     http.ResponseWriter
	Header map[string]string // goes with the first event
	// KeepAlive, if set, is the silence after which a comment is sent.
	KeepAlive time.Duration
	// Unspaced, if set, picks the events that go without the optional space after "data:".
	Unspaced func(data []byte) bool

	mu      sync.Mutex
	sent    int
	silence *time.Timer
	closed  bool
}

// Send writes an event with value as its JSON. Its name may be empty.
func (w *EventWriter) Send(name string, value any) {
	data, head := codec.MustMarshal(value), "data: "
	if w.Unspaced != nil && w.Unspaced(data) {
		head = "data:"
	}
	if name != "" {
		head = "event: " + name + "\n" + head
	}
	w.write(slices.Concat([]byte(head), data, []byte("\n\n")))
}

// Sent returns how many bytes have been written.
func (w *EventWriter) Sent() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.sent
}

// Close stops the keep-alives, and discards any later events.
func (w *EventWriter) Close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed = true; w.silence != nil {
		w.silence.Stop()
	}
}

func (w *EventWriter) write(frame []byte) {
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
	w.sent += len(frame)
	_, _ = w.To.Write(frame)
	_ = http.NewResponseController(w.To).Flush()
	if w.silence != nil {
		w.silence.Reset(w.KeepAlive)
	} else if w.KeepAlive > 0 {
		w.silence = time.AfterFunc(w.KeepAlive, func() { w.write([]byte(": keep-alive\n\n")) })
	}
}
