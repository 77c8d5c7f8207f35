package relay

import (
	"bytes"
	"context"
	"io"
	"maps"
	"net/http"
)

// A Request is an HTTP request forwarded to the node that can answer it.
// The caller is already authenticated: From says who it is, and no header carries a credential.
type Request[T any] struct {
	From   T
	Method string
	URL    string
	Header http.Header
	Body   []byte
}

// A chunk is the part of a response that was written between two flushes.
type chunk struct {
	Status int         `json:",omitzero"` // with Header, in the first
	Header http.Header `json:",omitzero"`
	Body   []byte      `json:",omitzero"`
}

// Forward sends a request to a node's [HandleHTTP], and streams the response to w. If no response comes, it writes
// nothing and reports false.
func Forward[T any](ctx context.Context, e *Exchange, node, service string, request Request[T], w http.ResponseWriter) (answered bool) {
	stream := e.Dial(node, service, request)
	defer stream.Close()
	for {
		var c chunk
		if stream.Receive(ctx, &c) != nil {
			return answered
		}
		if !answered {
			answered = true
			maps.Copy(w.Header(), c.Header)
			w.WriteHeader(c.Status)
		}
		if _, err := w.Write(c.Body); err != nil {
			return true
		}
		_ = http.NewResponseController(w).Flush() // a writer that cannot flush sends it all at the end
	}
}

// HandleHTTP serves what other nodes [Forward] to a service.
func HandleHTTP[T any](e *Exchange, service string, serve func(w http.ResponseWriter, r *http.Request, from T)) {
	e.Handle(service, func(stream *Stream) {
		var request Request[T]
		if stream.Receive(stream.Context(), &request) != nil {
			return
		}
		r, err := http.NewRequestWithContext(stream.Context(), request.Method, request.URL, bytes.NewReader(request.Body))
		if err != nil {
			return
		}
		r.Header = request.Header
		w := &responseWriter{stream: stream, header: http.Header{}}
		serve(w, r, request.From)
		w.Flush()
	})
}

type responseWriter struct {
	stream  *Stream
	header  http.Header
	begun   bool
	pending chunk
}

func (w *responseWriter) Header() http.Header { return w.header }

func (w *responseWriter) WriteHeader(status int) {
	if !w.begun {
		w.begun, w.pending.Status, w.pending.Header = true, status, w.header.Clone()
	}
}

func (w *responseWriter) Write(data []byte) (int, error) {
	if w.stream.Context().Err() != nil {
		return 0, io.ErrClosedPipe
	}
	w.WriteHeader(http.StatusOK)
	w.pending.Body = append(w.pending.Body, data...)
	return len(data), nil
}

func (w *responseWriter) Flush() {
	if w.WriteHeader(http.StatusOK); w.pending.Status != 0 || len(w.pending.Body) > 0 {
		w.stream.Send(w.pending)
		w.pending = chunk{}
	}
}
