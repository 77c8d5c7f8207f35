package plan

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"sync/atomic"

	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/judge"
	"github.com/fermata/fermata/protocol"
)

// A read is a call that looking ahead really makes.
type read struct {
	check   *judge.Check
	started bool
	made    bool // false if the read needed an account, a callback or a child
	result  journal.Result
}

func (l *Lookahead) readOf(k *judge.Check) *read {
	key := k.Tool.FullName() + string(k.Args)
	if l.reads[key] == nil {
		l.reads[key] = &read{check: k}
	}
	return l.reads[key]
}

// make runs on a goroutine of its own.
func (l *Lookahead) make(ctx context.Context, r *read) {
	host := &toolHost{}
	call := l.invocation(r.check.Args, host)
	call.IdempotencyKey = l.id + "-" + rand.Text() // a unique key, so that no real call is deduplicated against this one
	if result, err := l.Read(ctx, r.check.Tool, r.check.Decision(), call); err == nil && !host.refused.Load() {
		r.result, r.made = result, true
	}
}

func (l *Lookahead) makeWithinBounds(ctx context.Context, r *read) error {
	if l.make(ctx, r); l.readBytes.Add(int64(len(r.result.Value))) > maxReadBytes {
		return stop(fmt.Sprintf("looking ahead stops after reading %d MiB", maxReadBytes>>20))
	}
	return nil
}

// ErrLookingAhead refuses whatever a tool asks of its host while it serves a look-ahead.
var ErrLookingAhead = protocol.Errorf(protocol.CodeServiceNotProvided, "nothing is asked or started while looking ahead")

// A toolHost is the [protocol.Host] of a tool that looking ahead calls.
type toolHost struct {
	refused atomic.Bool
	child   *protocol.Program // the first that it was asked to run, if nothing was asked before
}

func (*toolHost) Emit(protocol.Event) {}

func (h *toolHost) Ask(context.Context, protocol.CallbackType, string, json.RawMessage) (json.RawMessage, error) {
	h.refused.Store(true)
	return nil, ErrLookingAhead
}

func (h *toolHost) Run(_ context.Context, program protocol.Program) (json.RawMessage, error) {
	if !h.refused.Swap(true) {
		h.child = &program
	}
	return nil, ErrLookingAhead
}
