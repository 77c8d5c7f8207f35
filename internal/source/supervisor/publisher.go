package supervisor

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/fermata/fermata/internal/catalog"
	"github.com/fermata/fermata/protocol"
)

// A Publisher is where a source puts its tools. It does nothing once the source has changed or gone.
type Publisher struct{ w *watch }

// Publish shows tools to their source's Owner or, if it has none, to everyone. A user's own list replaces the public list
// for that user. Publish the public list first.
func (p Publisher) Publish(source catalog.Source) {
	w := p.w
	source.Tools = slices.Clone(source.Tools)
	for i, tool := range source.Tools {
		source.Tools[i].Handler = func(ctx context.Context, call *protocol.Invocation) (json.RawMessage, error) {
			w.begun.Add(1)
			defer w.ended.Add(1)
			result, err := tool.Handler(ctx, call)
			if _, unlinked := errors.AsType[*protocol.LinkRequired](err); ctx.Err() == nil && !unlinked && protocol.CodeOf(err) != protocol.CodeInvalidArguments {
				w.noteCall(protocol.CodeOf(err) == protocol.CodeToolUnreachable)
			}
			return result, err
		}
	}
	w.change(func() {
		if source.Owner == "" {
			w.loaded = &source
			w.addLocked()
		} else {
			w.own[source.Owner] = source
			w.addOwnLocked(source)
		}
	})
}

// Fail marks the source as down until the next Publish. The source keeps its tools.
func (p Publisher) Fail(err error) { p.w.change(func() { p.w.failLocked(err) }) }

// SetHealth marks a loaded source as down, or as healthy again if err is nil. The source keeps its tools.
func (p Publisher) SetHealth(err error) {
	w := p.w
	w.change(func() {
		if w.unhealthy = err; w.loaded != nil {
			w.addLocked()
		}
	})
}

// Withdraw removes a user's own list, so that they see the public one.
func (p Publisher) Withdraw(user string) { p.w.change(func() { p.w.withdrawLocked(user) }) }

// Personalize says that the tools depend on the user's account, and where to get them. If the source is unusable without
// an account, unlinked is the error for users who have none.
func (p Publisher) Personalize(from catalog.Personal, unlinked error) {
	w := p.w
	w.change(func() {
		w.personal.Store(w.name, from)
		w.unlinked = unlinked
	})
}

// Personal returns nil unless the source of that name has tools that depend on the user's account.
func (s *Supervisor) Personal(name string) catalog.Personal {
	found, _ := s.personal.Load(name)
	personal, _ := found.(catalog.Personal)
	return personal
}

func (w *watch) addOwnLocked(source catalog.Source) {
	adjusted := w.adjust(source)
	adjusted.InFront = true
	if err := w.options.Catalog.Register(adjusted); err != nil {
		w.options.Logger.Warn("a user's own list of tools cannot be used", "source", w.name, "user", source.Owner, "error", err)
		w.withdrawLocked(source.Owner)
	}
}

func (w *watch) withdrawLocked(user string) {
	if _, shown := w.own[user]; shown {
		delete(w.own, user)
		w.options.Catalog.Unregister(user, w.name)
	}
}

// retireLocked stops the watch. It withdraws users' own tools, which the catalogue would keep if the destination is unchanged.
func (w *watch) retireLocked() {
	w.cancel()
	w.personal.Delete(w.name)
	for user := range w.own {
		w.withdrawLocked(user)
	}
}
