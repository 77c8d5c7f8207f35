package httpapi

import (
	"net/http"
	"slices"
	"time"

	"github.com/fermata/fermata/internal/budget"
)

const (
	bufferedBytes = 2 << 10 // of a reply, which net/http takes without waiting for the reader
	pieceBytes    = 1 << 20
)

// A writer disconnects a client that has stopped reading, or whose user has too much unread output. It cannot answer
// BUSY instead, since the request has already been carried out.
type writer struct {
	http.ResponseWriter
	control *http.ResponseController
	account *budget.Account // of the request
	written int
}

func (w *writer) Write(data []byte) (n int, err error) {
	if w.written += len(data); w.written <= bufferedBytes {
		return w.ResponseWriter.Write(data)
	}
	if len(data) > budget.Small {
		unread := w.account.Output()
		defer unread.Close()
		if !unread.Queue(int64(len(data))) {
			_ = w.control.SetWriteDeadline(time.Unix(1, 0)) // so the write fails, and the connection ends
			return w.ResponseWriter.Write(data)
		}
	}
	for piece := range slices.Chunk(data, pieceBytes) {
		if err := w.inTime(func() error { _, err := w.ResponseWriter.Write(piece); return err }); err != nil {
			return n, err
		}
		n += len(piece)
	}
	return n, nil
}

func (w *writer) Flush() { _ = w.FlushError() }

func (w *writer) FlushError() error { return w.inTime(w.control.Flush) }

func (w *writer) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// inTime runs write under a deadline, and then clears it: in HTTP/2, a leftover deadline would end an idle stream.
func (w *writer) inTime(write func() error) error {
	_ = w.control.SetWriteDeadline(time.Now().Add(stallTimeout)) // not every server has deadlines
	err := write()
	if err == nil {
		_ = w.control.SetWriteDeadline(time.Time{})
	}
	return err
}
