package httpapi

import (
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/fermata/fermata/internal/budget"
	"github.com/fermata/fermata/protocol"
)

const (
	stallTimeout = 30 * time.Second // for the next bytes of a body, or the next piece of a reply
	bodyTimeout  = 5 * time.Minute
	drainTimeout = 2 * time.Second
)

var errCutShort = protocol.Errorf(protocol.CodeParseError, "the request's body did not arrive whole, or in time")

// Bound wraps a request's writer and body, so that they count against user's memory budget and have deadlines. The
// body's errors are [protocol.Error] values. Close it once it is decoded, before any long wait, to free its memory.
func (g *Gate) Bound(w http.ResponseWriter, r *http.Request, user string, maxBody int64) (http.ResponseWriter, io.ReadCloser) {
	account, control := g.Budget.Open(user, budget.Held), http.NewResponseController(w)
	bounded := &writer{ResponseWriter: w, control: control, account: account}
	if r.ContentLength == 0 {
		return bounded, http.NoBody
	}
	b := &body{account: account, source: http.MaxBytesReader(w, r.Body, maxBody)}
	b.metered = account.Meter(r.Context(), b.source)
	if user != budget.Unauthenticated { // an unauthenticated request keeps the deadline from [Protect]
		b.control, b.deadline = control, time.Now().Add(bodyTimeout)
	}
	if r.ContentLength > maxBody {
		b.err = tooLarge(maxBody)
	}
	return bounded, b
}

type body struct {
	account         *budget.Account
	source, metered io.Reader
	control         *http.ResponseController // nil for an unauthenticated sender
	deadline        time.Time
	err             error // of this read and all later ones
}

func (b *body) Read(p []byte) (n int, _ error) {
	if b.err != nil {
		return 0, b.err
	}
	b.allow(stallTimeout)
	n, b.err = b.metered.Read(p)
	if b.err == nil || b.err == io.EOF { //nolint:errorlint // io.Reader returns EOF unwrapped
		return n, b.err
	}
	b.account.Close()
	if large, ok := errors.AsType[*http.MaxBytesError](b.err); ok {
		b.err = tooLarge(large.Limit)
	} else if _, refused := errors.AsType[*protocol.Error](b.err); !refused {
		b.err = errCutShort
	}
	return n, b.err
}

// Close drains a body that was refused for lack of memory, since many clients read no reply until they have sent it all.
func (b *body) Close() error {
	b.account.Close()
	if b.control != nil && errors.Is(b.err, budget.ErrFull) {
		b.allow(drainTimeout)
		b.control = nil
		_, _ = io.Copy(io.Discard, b.source) // on failure, the connection closes after the reply
	}
	return nil
}

func (b *body) allow(wait time.Duration) {
	if b.control != nil {
		_ = b.control.SetReadDeadline(time.Now().Add(min(wait, time.Until(b.deadline)))) // not every server has deadlines
	}
}

func tooLarge(limit int64) *protocol.Error {
	return protocol.Errorf(protocol.CodeTooLarge, "the body is larger than the limit of %d bytes", limit).WithHint("Send less at a time.")
}

// Unreadable returns the error that a body gave, if that is the cause of err, and otherwise malformed.
func Unreadable(err error, malformed *protocol.Error) error {
	if failure, ok := errors.AsType[*protocol.Error](err); ok {
		return failure
	}
	return malformed
}
