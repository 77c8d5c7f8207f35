package mcp

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/fermata/fermata/internal/budget"
	"github.com/fermata/fermata/protocol"
)

// A ProcessLimit bounds the processes of all the sources that share it. At the limit, a new
// process replaces the one that has been idle longest, or waits for one to become idle.
// It is safe for concurrent use. A nil one has no limit.
type ProcessLimit struct {
	max     int
	minIdle time.Duration // so that a script does not lose its process between two calls
	maxWait time.Duration

	mu      sync.Mutex
	slots   map[*slot]bool
	waiting []*slot
}

// A slot is the right to run one process.
type slot struct {
	owner   *Connection
	granted chan struct{}
	session *session // nil while the process starts; guarded by ProcessLimit.mu
}

// NewProcessLimit allows that many processes at once.
func NewProcessLimit(processes int) *ProcessLimit {
	return &ProcessLimit{max: processes, minIdle: 2 * time.Second, maxWait: 10 * time.Second, slots: map[*slot]bool{}}
}

// run calls start once there is room, and counts the session that it returns until that has closed.
func (l *ProcessLimit) run(ctx context.Context, c *Connection, start func(context.Context) (*session, error)) (*session, error) {
	if l == nil {
		return start(ctx)
	}
	own := &slot{owner: c, granted: make(chan struct{})}
	var s *session
	err := l.wait(ctx, own)
	if err == nil {
		s, err = start(ctx)
	}
	if err != nil {
		l.release(own)
		return nil, err
	}
	l.update(func() { own.session = s })
	c.workers.Go(func() {
		<-s.closed
		l.release(own)
	})
	return s, nil
}

func (l *ProcessLimit) wait(ctx context.Context, own *slot) error {
	l.update(func() { l.waiting = append(l.waiting, own) })
	// Poll for processes that have become idle, so that calls need not report to the limit.
	poll, deadline := time.Tick(100*time.Millisecond), time.After(l.maxWait)
	for {
		select {
		case <-own.granted:
			return nil
		case <-poll:
			l.update(func() {})
		case <-deadline:
			own.owner.log.Warn("no room for another MCP process; raise limits.mcpProcesses", "limit", l.max, "user", own.owner.userName())
			return protocol.Errorf(protocol.CodeToolUnreachable, "this user's share of the server's %d MCP processes is in use", l.max).
				WithHint("Nothing was sent. Try again shortly, or raise limits.mcpProcesses.")
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (l *ProcessLimit) release(own *slot) {
	l.update(func() {
		delete(l.slots, own)
		l.waiting = slices.DeleteFunc(l.waiting, func(other *slot) bool { return other == own })
	})
}

func (l *ProcessLimit) isFull() bool {
	if l == nil {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.slots) >= l.max
}

// update runs change under the lock, and then grants any free slots to waiters.
func (l *ProcessLimit) update(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if change(); len(l.waiting) > 0 {
		l.grantLocked()
	}
}

// grantLocked gives slots to waiters, stopping idle processes if needed. Users with the fewest busy processes go first.
func (l *ProcessLimit) grantLocked() {
	var idle []*slot
	busy, busyByUser, exiting := 0, map[string]int{}, 0
	for s := range l.slots {
		switch {
		case s.session != nil && s.session.ctx.Err() != nil:
			exiting++
		case s.session != nil && s.session.isExpendable() && s.owner.idleTime() >= l.minIdle:
			idle = append(idle, s)
		default:
			busy++
			busyByUser[s.owner.userName()]++
		}
	}
	slices.SortFunc(idle, func(a, b *slot) int { return cmp.Compare(a.owner.lastUsed.Load(), b.owner.lastUsed.Load()) })
	slices.SortStableFunc(l.waiting, func(a, b *slot) int {
		return cmp.Compare(busyByUser[a.owner.userName()], busyByUser[b.owner.userName()])
	})
	for _, next := range l.waiting {
		user := next.owner.userName()
		switch {
		case user != "" && budget.HasShare(busyByUser[user], busy, l.max):
			continue
		case len(l.slots) < l.max:
			l.slots[next] = true
			close(next.granted)
		case exiting > 0:
			exiting--
		case len(idle) > 0:
			oldest := idle[0]
			idle = idle[1:]
			oldest.owner.log.Info("stopping an idle MCP process to make room", "user", oldest.owner.userName())
			oldest.session.retire()
		default:
			continue
		}
		busy++
		busyByUser[user]++
	}
	l.waiting = slices.DeleteFunc(l.waiting, func(s *slot) bool { return l.slots[s] })
}
