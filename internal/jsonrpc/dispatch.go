package jsonrpc

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/fermata/fermata/internal/budget"
	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/protocol"
)

const (
	batchConcurrency   = 64
	maxBatchReplyBytes = 256 << 20
	maxErrorBytes      = 1 << 10 // a reply this short is not worth replacing with an error
)

var errBatchReply = protocol.Errorf(protocol.CodeTooLarge, "the request was carried out, but the batch's replies are too large to hold").
	WithHint("Use smaller batches.")

// A Request is a call or a notification from the peer.
type Request struct {
	Method string
	Params json.RawMessage
}

// A Handler receives a peer's requests one at a time, in order, so it must not block. It returns the rest
// of the work, or nil if there is none, or an error that refuses the request. Long-running work must not
// keep Params, which by then no longer count against the memory budget. Only the text of a
// [protocol.Error] ever reaches the peer.
type Handler func(Request) (Work, error)

// Work gives a request's result. It runs alongside the work of other requests.
type Work func(ctx context.Context) (any, error)

// A Dispatcher answers messages, whichever transport brought them.
type Dispatcher struct {
	Handler Handler
	Logger  *slog.Logger // of errors that are hidden from the peer; default slog.Default
	// Account, if set, opens a memory budget account of the peer's user, for its requests and unread replies.
	Account func() *budget.Account
}

func (d Dispatcher) openAccount() *budget.Account {
	if d.Account == nil {
		return nil
	}
	return d.Account()
}

// Reply answers a request or a batch. It returns nil if there were only notifications.
// It calls started, if that is set, once no request is waiting for its work to begin.
func (d Dispatcher) Reply(ctx context.Context, data []byte, started func()) []byte {
	messages, batch, err := parse(data)
	if err != nil {
		return EncodeError(nil, err)
	}
	return d.begin(messages, batch, nil).finish(ctx, started)
}

// An exchange is one incoming message or batch, on its way to a reply.
type exchange struct {
	logger *slog.Logger
	unread *budget.Account // a batch's replies so far
	jobs   []job
	batch  bool
}

// A job is one request, with either its work or the reason it was refused.
type job struct {
	method string
	id     json.RawMessage
	silent bool // a notification, which gets no reply
	work   Work
	err    error
}

// begin passes each request to the handler, in order. A live connection gives takeReply, which reports
// whether a message is the reply to one of our calls.
func (d Dispatcher) begin(messages []message, batch bool, takeReply func(*message) bool) *exchange {
	x := &exchange{logger: cmp.Or(d.Logger, slog.Default()), batch: batch}
	for i := range messages {
		m := &messages[i]
		if takeReply != nil && takeReply(m) {
			continue
		}
		request, invalid := m.request()
		if invalid != nil {
			x.jobs = append(x.jobs, job{id: bytes.Clone(m.replyID()), err: invalid})
			continue
		}
		j := job{method: request.Method, id: bytes.Clone(m.id), silent: m.id == nil}
		j.work, j.err = catchPanic(func() (Work, error) { return d.Handler(request) })
		x.jobs = append(x.jobs, j)
	}
	if batch {
		x.unread = d.openAccount().Output()
	}
	return x
}

func (x *exchange) hasWork() bool {
	return slices.ContainsFunc(x.jobs, func(j job) bool { return j.work != nil })
}

// finish does the work and returns the reply, or nil if none is due.
func (x *exchange) finish(ctx context.Context, started func()) []byte {
	if started == nil {
		started = func() {}
	}
	if !x.batch && len(x.jobs) == 1 {
		started()
		return x.reply(ctx, x.jobs[0])
	}
	defer x.unread.Close()
	replies := make([][]byte, len(x.jobs))
	var size atomic.Int64
	var group errgroup.Group
	group.SetLimit(batchConcurrency)
	for i, j := range x.jobs {
		group.Go(func() error {
			replies[i] = x.reply(ctx, j)
			n := int64(len(replies[i]))
			if all := size.Add(n); n > maxErrorBytes && (all > maxBatchReplyBytes || !x.unread.Queue(2*n)) { // twice, as joining copies it
				replies[i] = EncodeError(j.id, errBatchReply)
			}
			return nil
		})
	}
	started()
	_ = group.Wait() // failures are in the replies
	var parts [][]byte
	for _, reply := range replies {
		if reply != nil {
			parts = append(parts, []byte(","), reply)
		}
	}
	if parts == nil {
		return nil
	}
	parts[0] = []byte("[")
	return slices.Concat(append(parts, []byte("]"))...)
}

func (x *exchange) reply(ctx context.Context, j job) []byte {
	result, err := []byte("null"), j.err
	if j.work != nil {
		result, err = catchPanic(func() ([]byte, error) {
			value, err := j.work(ctx)
			if err != nil {
				return nil, err
			}
			return codec.Marshal(value)
		})
	}
	refusal, known := errors.AsType[*protocol.Error](err)
	if err != nil && !known {
		refusal = protocol.Errorf(protocol.CodeInternal, "%s failed unexpectedly", clip(j.method)).WithHint("The log of the side that failed has the cause.")
		if ctx.Err() == nil {
			x.logger.Error("request failed", "method", clip(j.method), "error", err)
		}
	}
	switch {
	case j.silent:
		return nil
	case err != nil:
		return EncodeError(j.id, refusal)
	}
	return encodeReply(j.id, "result", result)
}

// catchPanic turns a panic in f into an error.
func catchPanic[T any](f func() (T, error)) (value T, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	return f()
}
