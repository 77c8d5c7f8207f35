package mcp

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/fermata/fermata/internal/budget/wait"
)

// A server that answers no ping is either frozen, or single-threaded and busy. Nothing tells the
// two apart, so it is replaced only when nobody waits for what it may be working on.

var (
	quietInterval = 5 * time.Second  // of silence after a request, before a ping
	pingTimeout   = 10 * time.Second // before the session counts as unresponsive
	writeGrace    = time.Minute      // for the server to finish a write that its caller gave up on

	errUnresponsive = errors.New("a session of the server answers nothing, not even a ping; it is replaced unless it recovers")
	errFrozen       = errors.New("the server stopped answering")
)

// A watchdog holds the signs of life of a session. A call only updates its counters.
type watchdog struct {
	received   atomic.Int64                  // counts responses, questions and progress reports
	unanswered atomic.Bool                   // a request was sent after the last message was received
	throttled  atomic.Int64                  // readers waiting for memory, during which silence proves nothing
	verdict    atomic.Pointer[chan struct{}] // set while unresponsive; closed on recovery or replacement
}

func (w *watchdog) noteReceived() {
	w.unanswered.Store(false)
	w.received.Add(1)
}

// isSilentSince reports whether nothing has arrived since w.received had the given value, and no reader is throttled.
func (w *watchdog) isSilentSince(received int64) bool {
	return w.received.Load() == received && w.throttled.Load() == 0
}

// awaitVerdict makes a new call wait until an unresponsive session recovers or is replaced, so that no write is lost in it.
func (w *watchdog) awaitVerdict(ctx context.Context) error {
	verdict := w.verdict.Load()
	if verdict == nil {
		return nil
	}
	select {
	case <-*verdict:
		return nil
	case <-ctx.Done():
		return errUnresponsive
	}
}

// watch probes the server whenever it owes a reply and has gone quiet, until the session ends.
func (s *session) watch() {
	for {
		received := s.watchdog.received.Load()
		if !wait.Sleep(s.ctx, quietInterval) {
			return
		}
		if s.watchdog.isSilentSince(received) && s.owesReply() {
			s.probe(received)
		}
	}
}

// owesReply reports whether a request is unanswered. It is false while the server waits for our answer to a question,
// since a simple server would mistake a ping for that answer.
func (s *session) owesReply() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.questions) == 0 && (len(s.calls) > 0 || s.watchdog.unanswered.Load())
}

// probe returns once the server has shown a sign of life, or the session has ended.
func (s *session) probe(received int64) {
	c := s.owner
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	answered := make(chan struct{})
	c.workers.Go(func() {
		s.ping(ctx)
		close(answered)
	})
	// isAlive waits up to a time for a sign of life. It is also true if the session has ended.
	isAlive := func(within time.Duration) bool {
		select {
		case <-answered:
			return true
		case <-time.After(within):
			return !s.watchdog.isSilentSince(received)
		}
	}
	if isAlive(pingTimeout) {
		return
	}

	verdict := make(chan struct{})
	s.watchdog.verdict.Store(&verdict)
	defer close(verdict)
	defer s.watchdog.verdict.Store(nil)
	c.log.Warn("the MCP server does not answer a ping; new calls wait", "user", c.userName())
	c.setHealth(errUnresponsive)
	for !isAlive(pingTimeout / 50) {
		if s.isExpendable() {
			c.log.Warn("replacing an MCP session that stopped answering", "user", c.userName())
			s.end(errFrozen)
		}
	}
	if s.ctx.Err() == nil {
		c.log.Info("the MCP server answers again", "user", c.userName())
		c.setHealth(nil)
		return
	}
	<-s.closed       // some servers cannot run two processes at once
	c.stale.Notify() // listing the tools opens a new session, and marks the source healthy
}

// ping counts any outcome as a sign of life, even an error, since a session that breaks is replaced anyway.
func (s *session) ping(ctx context.Context) {
	method := methodPing
	if s.isStateless() {
		method = methodDiscover // that revision has no ping
	}
	if _, _ = s.transport.exchange(ctx, s.newRequest(method, nil, nil)); ctx.Err() == nil {
		s.watchdog.noteReceived()
	}
}

// isExpendable reports whether ending the session would cut off no caller and no recent write.
func (s *session) isExpendable() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.refs == 0 && time.Since(s.writeAbandoned) >= writeGrace
}

// setHealth reports a change to [Options.OnHealth]. A nil error is healthy.
func (c *Connection) setHealth(err error) {
	if down := err != nil; c.down.Swap(down) != down && c.options.OnHealth != nil {
		c.options.OnHealth(err)
	}
}
