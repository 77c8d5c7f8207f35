package supervisor

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/fermata/fermata/internal/budget/wait"
	"github.com/fermata/fermata/internal/catalog"
	"github.com/fermata/fermata/protocol"
)

const (
	loadTimeout           = 3 * time.Minute
	firstRetry, lastRetry = 500 * time.Millisecond, time.Minute
	// linger is how long a retired connection must go unused before it is closed. A call
	// that the engine has dispatched may still be waiting for its commit.
	linger = time.Second
)

// A watch keeps one source loaded, until its spec changes or is removed.
type watch struct {
	*Supervisor
	name string
	key  any

	start  func()
	life   context.Context
	cancel context.CancelFunc
	again  wait.Notifier // asks for a load now

	begun, ended atomic.Int64 // count the calls of the source's tools
	unreachable  atomic.Bool  // the last call could not reach the source

	// Under the supervisor's lock.
	adjust    func(catalog.Source) catalog.Source
	loaded    *catalog.Source
	own       map[string]catalog.Source // by user
	failure   error
	unhealthy error // see [Publisher.SetHealth]
	unlinked  error // set if the source is of no use without an account
}

func (s *Supervisor) newWatch(spec Spec) *watch {
	w := &watch{Supervisor: s, name: spec.Name, key: spec.Key, adjust: spec.Adjust, again: wait.NewNotifier(), own: map[string]catalog.Source{}}
	w.life, w.cancel = context.WithCancel(s.ctx)
	w.start = sync.OnceFunc(func() { s.workers.Go(func() { w.run(spec) }) })
	return w
}

func (w *watch) renewLocked(spec Spec) {
	if w.adjust = spec.Adjust; w.loaded != nil {
		failure := w.failure
		if w.addLocked(); failure != nil {
			w.failLocked(failure)
		}
	}
	for _, source := range w.own {
		w.addOwnLocked(source)
	}
	w.again.Notify()
}

// errUnreachable has no details of the call, since every user sees a source's status.
var errUnreachable = errors.New("the last call could not reach it")

// noteCall marks the source down or ready, by whether the last call reached it. Calls are still sent while it is down.
func (w *watch) noteCall(unreachable bool) {
	if w.unreachable.Swap(unreachable) == unreachable {
		return
	}
	w.change(func() {
		switch down := w.unreachable.Load(); {
		case down && w.failure == nil && w.unlinked == nil:
			w.failLocked(errUnreachable)
		case !down && errors.Is(w.failure, errUnreachable):
			w.failure = nil
			w.options.Catalog.SetState(w.name, protocol.SourceReady, "")
		}
	})
}

func (w *watch) run(spec Spec) {
	waits := backoff.ExponentialBackOff{InitialInterval: firstRetry, MaxInterval: lastRetry, Multiplier: 2}
	for {
		disconnect, err := w.load(spec)
		if disconnect != nil { // a connected source reconnects by itself, so load it only once
			<-w.life.Done()
			w.awaitCalls()
			disconnect()
			return
		}
		var retry <-chan time.Time
		if err == nil {
			waits.Reset()
		} else {
			retry = time.After(waits.NextBackOff())
		}
		select {
		case <-retry:
		case <-w.again:
		case <-w.life.Done():
			return
		}
	}
}

func (w *watch) load(spec Spec) (disconnect func(), err error) {
	ctx, cancel := context.WithTimeoutCause(w.life, loadTimeout, fmt.Errorf("it did not load within %v", loadTimeout))
	defer cancel()
	began := time.Now()
	disconnect, err = spec.Open(ctx, Publisher{w})
	if err != nil {
		w.change(func() { w.failLocked(err) })
	} else if status, _ := w.options.Catalog.Status(w.name); status.State == protocol.SourceReady && w.life.Err() == nil {
		w.options.Logger.Info("a source is ready", "source", w.name, "tools", status.Tools, "took", time.Since(began).Round(time.Millisecond))
	}
	return disconnect, err
}

// change runs apply under the lock, unless the watch is retired: another watch may have its name by then.
func (w *watch) change(apply func()) {
	w.mu.Lock()
	current := w.life.Err() == nil
	if current {
		apply()
	}
	w.mu.Unlock()
	if current {
		w.reportIfSettled()
	}
}

func (w *watch) addLocked() {
	if err := w.options.Catalog.Add(w.adjust(*w.loaded)); err != nil {
		w.failLocked(err)
		return
	}
	if w.unhealthy != nil && w.unlinked == nil { // users with no account must still be told to link one
		w.failLocked(w.unhealthy)
		return
	}
	w.unreachable.Store(false)
	if w.failure = nil; w.unlinked != nil {
		w.options.Catalog.SetState(w.name, protocol.SourceUnlinked, w.unlinked.Error())
	}
}

func (w *watch) failLocked(err error) {
	if w.failure == nil || w.failure.Error() != err.Error() {
		level := slog.LevelWarn
		if w.options.Lazy {
			level = slog.LevelInfo // the caller that needs the source gets the error
		}
		w.options.Logger.Log(w.life, level, "a source is down, and will be tried again", "source", w.name, "error", err)
	}
	w.failure = err
	w.options.Catalog.Fail(w.name, err)
}

// awaitCalls returns once the tools have gone unused for a while, or the supervisor closes.
func (w *watch) awaitCalls() {
	for {
		ended := w.ended.Load()
		if !wait.Sleep(w.ctx, linger) || w.begun.Load() == ended {
			return
		}
	}
}
