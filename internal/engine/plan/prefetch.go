package plan

import (
	"bytes"
	"context"
	"math/bits"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/fermata/fermata/internal/budget"
	"github.com/fermata/fermata/internal/budget/wait"
	"github.com/fermata/fermata/internal/catalog"
	"github.com/fermata/fermata/internal/codec/placeholder"
	"github.com/fermata/fermata/internal/engine/invoke"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/judge"
	"github.com/fermata/fermata/internal/engine/state"
	"github.com/fermata/fermata/internal/outbound"
	"github.com/fermata/fermata/internal/policy"
	"github.com/fermata/fermata/protocol"
	"github.com/fermata/fermata/sandbox"
)

const (
	maxWindow = 8
	// maxIteration is how long a loop may compute between two reads. Its worker may have other scripts to run.
	maxIteration = 50 * time.Millisecond
)

// A prefetch runs one loop in a throwaway VM, a few reads ahead of the real script.
type prefetch struct {
	*Lookahead
	loop   loop // as it was at the start
	ctx    context.Context
	cancel context.CancelFunc

	foreseen chan *earlyRead // in the script's order; closed once no more will come
	asked    atomic.Int64    // reads that the real script has asked for since the start
	moved    wait.Notifier   // asked has grown

	used, refused atomic.Bool
}

// An earlyRead is a call that the script is expected to make.
type earlyRead struct {
	read
	done chan struct{} // closed once it has its result, or will get none
	free func()        // gives the result's memory back
}

// startPrefetch returns nil if a replay is not worth its cost now.
func startPrefetch(s *state.State, l loop, options Options) *prefetch {
	c, args := l.last, l.last.Args
	if options.Computed(c.Parent.Run) > l.waited || !options.Budget.Ample() {
		return nil
	}
	end := options.Attempts.begin(s.Start.Caller.User)
	if end == nil {
		return nil
	}
	p := &prefetch{loop: l, foreseen: make(chan *earlyRead, maxWindow+1), moved: wait.NewNotifier()}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	scratch := options.Budget.Open(s.Start.Caller.User, budget.Held)
	ctx := budget.With(p.ctx, scratch)
	p.Lookahead = &Lookahead{Options: options, id: s.ID, start: s.Start, taint: c.Taint}
	p.root = p.copyRun(ctx, s, c.Parent.Run)
	p.root.script.Shared = true
	go func() {
		defer scratch.Close()
		defer close(p.foreseen)
		m := &machine{host: scriptHost{ctx, p.Lookahead, p.root}, results: p.root.results[:len(p.root.results)-1], compute: maxIteration}
		defer m.close()
		// Withhold the last result, as a test: if the VM still predicts the read that really followed, then the loop's reads do
		// not depend on earlier results.
		var next *earlyRead
		if _, err := m.step(ctx, nil); err == nil {
			if known := p.foresee(ctx, m); known != nil && bytes.Equal(known.check.Args, args) {
				next = p.foresee(ctx, m)
			}
		}
		end(next != nil)
		for n := 1; next != nil && p.send(next, n); n++ {
			next = p.foresee(ctx, m)
		}
	}()
	return p
}

// foresee answers the last read with a placeholder, and returns the next read. It returns nil unless the script's only
// new call is an allowed read from the same line, with known arguments.
func (p *prefetch) foresee(ctx context.Context, m *machine) *earlyRead {
	step, err := m.step(ctx, []sandbox.Result{{Seq: m.calls, Placeholder: sandbox.Lenient, Clock: lastClock(p.root)}})
	if err != nil || step.Failure != nil || len(step.Calls) != 1 {
		return nil
	}
	c := step.Calls[0]
	tool, found := p.Viewer.In(p.root.scope).All().Tool(c.Tool)
	if !found || c.Tool != p.loop.tool || c.Line != p.loop.number || placeholder.In(c.Args) || bytes.Contains(c.Args, []byte("NaN")) {
		return nil
	}
	k := judge.New(p.Viewer, judge.Call{Tool: tool, Args: c.Args, Taint: p.taint, Scope: p.root.scope})
	if !k.Quickly() || k.Refusal != nil || k.Verdict.Action != policy.Allow || k.Decision().Write || !tool.ReadAhead {
		return nil
	}
	return &earlyRead{read: read{check: k}, done: make(chan struct{}), free: func() {}}
}

// window is how many reads to prefetch after the loop has made that many: a power of two, at most reads and maxWindow.
func window(reads int) int { return min(1<<(bits.Len(uint(reads))-1), maxWindow) }

// send waits until the nth read is within the window, starts it, and reports whether to go on prefetching. A read with
// repeated arguments may be a poll, so send does not make it, and waits until the real script does.
func (p *prefetch) send(r *earlyRead, n int) bool {
	args := string(r.check.Args)
	repeat := p.loop.seen[args]
	p.loop.seen[args] = true
	for asked := int(p.asked.Load()); n > asked && (repeat || n > asked+window(p.loop.reads+asked)); asked = int(p.asked.Load()) {
		select {
		case <-p.moved:
		case <-p.ctx.Done():
			return false
		}
	}
	if p.refused.Load() || !p.Budget.Ample() {
		return false
	}
	if repeat {
		close(r.done)
	} else {
		go p.fetch(r)
	}
	select {
	case p.foreseen <- r:
		return true
	case <-p.ctx.Done():
		return false
	}
}

func (p *prefetch) fetch(r *earlyRead) {
	defer close(r.done)
	// Only one account of a kind may overdraw. The result moves to a second account while it waits,
	// so that it cannot block an earlier read that needs the overdraft.
	reading, held := p.Budget.Open(p.start.Caller.User, budget.Scratch), p.Budget.Open(p.start.Caller.User, budget.Held)
	defer reading.Close()
	p.make(outbound.WithoutRetries(budget.With(p.ctx, reading)), &r.read)
	held.Set(int64(len(r.result.Value)))
	stop := context.AfterFunc(p.ctx, held.Close)
	r.free = func() { stop(); held.Close() }
	// Any failure but a 404 may be a rate limit, which the script's own pace would not have hit.
	if err := r.result.Err; (!r.made || err != nil && err.Status != http.StatusNotFound) && p.ctx.Err() == nil {
		r.made = false
		p.refused.Store(true)
	}
}

// serve returns the handler for the loop's next real read. If that read was not the predicted one, prefetching ends.
func (p *prefetch) serve(tool *catalog.Entry, usual invoke.Func) invoke.Func {
	return func(ctx context.Context, call *protocol.Invocation) (journal.Result, error) {
		defer context.AfterFunc(ctx, p.cancel)()
		p.asked.Add(1)
		p.moved.Notify()
		var r *earlyRead
		select {
		case r = <-p.foreseen:
		case <-time.After(p.loop.waited / time.Duration(p.loop.reads)): // its VM may be waiting for a worker
		}
		if r == nil || r.check.Tool != tool || !bytes.Equal(r.check.Args, call.Arguments) {
			p.cancel()
			return usual(ctx, call)
		}
		<-r.done
		if r.free(); !r.made || p.ctx.Err() != nil {
			return usual(ctx, call)
		}
		p.used.Store(true)
		return r.result, nil
	}
}
