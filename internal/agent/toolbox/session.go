package toolbox

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/fermata/fermata/internal/budget/wait"
	"github.com/fermata/fermata/internal/catalog"
	mcpsource "github.com/fermata/fermata/internal/source/mcp"
	"github.com/fermata/fermata/protocol"
)

// minSaveInterval is the least time between two writes of one server's tools.
const minSaveInterval = time.Second

// A session is an open [mcpsource.Pool] for the server's owner. It is also the [mcpsource.Board] that receives the pool's tools.
type session struct {
	connection *connection
	pool       *mcpsource.Pool
	end        context.CancelFunc
	changed    wait.Notifier // the tools may differ from those that are stored

	// Under the connection's lock.
	users int // a reference count; the connection holds one until it disconnects
	idle  *time.Timer

	mu          sync.Mutex
	public, own *catalog.Source // as listed with no account, and with the owner's if that differs
	settled     bool            // the tools for the owner's account have been fetched
}

func (s *session) release() {
	s.connection.mu.Lock()
	defer s.connection.mu.Unlock()
	s.releaseLocked()
}

func (s *session) releaseLocked() {
	if s.users--; s.users == 0 {
		s.end()
	}
}

// saveChanges stores the tools as they change, and closes the pool when ctx ends.
func (s *session) saveChanges(ctx context.Context) {
	defer s.pool.Close()
	box, server := s.connection.box, s.connection.server
	for s.changed.Wait(ctx) {
		if tools, settled := s.current(); settled {
			if err := box.saveListing(ctx, server, tools); err != nil && ctx.Err() == nil {
				box.options.Logger.Warn("cannot store an MCP server's tools", "id", server.ID, "error", err)
			}
		}
		wait.Sleep(ctx, minSaveInterval)
	}
}

// tools returns what the owner sees. It fails as [mcpsource.Pool.Fetch] does.
func (s *session) tools(ctx context.Context, call *protocol.Invocation) (catalog.Source, error) {
	if s.pool.Pending(call.Caller.User) {
		if err := s.pool.Fetch(ctx, call); err != nil {
			return catalog.Source{}, err
		}
	}
	tools, settled := s.current()
	if !settled {
		s.change(func() { s.settled = true })
	}
	return tools, nil
}

func (s *session) current() (_ catalog.Source, settled bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return *cmp.Or(s.own, s.public), s.settled
}

func (s *session) change(apply func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	apply()
	s.changed.Notify()
}

// Publish implements [mcpsource.Board].
func (s *session) Publish(source catalog.Source) {
	s.change(func() {
		if source.Owner == "" {
			s.public = &source
		} else {
			s.own = &source
		}
	})
}

// Withdraw implements [mcpsource.Board]. A pool also withdraws a list that has only gone unused.
func (s *session) Withdraw(string) { s.change(func() { s.own, s.settled = nil, false }) }
