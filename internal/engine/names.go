package engine

import (
	"context"

	"github.com/fermata/fermata/protocol"
	"github.com/fermata/fermata/sandbox"
)

// A scriptHost is the [sandbox.Host] of one program. It is called during a step, outside the turn.
type scriptHost struct {
	x *execution
	r *run
}

// Emit skips the events that the journal has, which a replay emits again.
func (h scriptHost) Emit(event protocol.Event) {
	h.x.post(func() {
		if h.r.emitted++; h.r.emitted > h.r.events && h.r.call.result == nil {
			h.x.publish(h.r.call, event)
		}
	})
}

// Lookup gives the answer that the execution first got, however the catalogue has changed.
func (h scriptHost) Lookup(query sandbox.Query) sandbox.Names {
	x := h.x
	if _, known := x.allTools().Source(query.Source); !known || query.Name != "" || query.List {
		h.awaitSource(query)
		h.fetchOwn(query)
	}
	catchUp := x.engine.options.CatchUp
	names, answered := h.answer(query, catchUp == nil)
	if !answered {
		_ = catchUp(h.r.stepContext) // then the name is missing, as far as anyone can tell
		names, _ = h.answer(query, true)
	}
	return names
}

// answer journals that a name is missing only if that is final.
func (h scriptHost) answer(query sandbox.Query, final bool) (names sandbox.Names, answered bool) {
	x := h.x
	x.namesMu.Lock()
	defer x.namesMu.Unlock() // held while posting, so no other step acts on an answer not yet in the mail
	key := h.r.nameKey(query)
	names, known := x.names[key]
	if !known {
		if names = x.lookUp(h.r, query); !names.Found && !final {
			return names, false
		}
		x.names[key] = names
		x.postLazily(func() { x.write(key.answered(names)) })
	}
	return names, true
}

// awaitSource waits for a source that is loading, unless the journal has the answer.
func (h scriptHost) awaitSource(query sandbox.Query) {
	tools := h.x.allTools()
	status, _ := tools.Status(query.Source)
	if status.State != protocol.SourceLoading {
		return
	}
	h.x.namesMu.Lock()
	_, known := h.x.names[h.r.nameKey(query)]
	h.x.namesMu.Unlock()
	if !known {
		h.x.engine.options.Demand(status.Name)
		ctx, cancel := context.WithTimeout(h.r.stepContext, sourceWait)
		defer cancel()
		tools.Await(ctx, query.Source)
	}
}

func (x *execution) lookUp(r *run, query sandbox.Query) sandbox.Names {
	if names, presumed := x.presume(r, query); presumed {
		return names
	}
	tools := x.visibleTools(r)
	switch unavailable := x.unavailable(query.Source); {
	case unavailable != nil && query.Source != "" && (query.List || query.Name != ""):
		return sandbox.Names{Unavailable: unavailable}
	case query.List:
		return sandbox.Names{Found: true, Names: tools.List(query.Source)}
	case query.Name == "":
		if _, found := tools.Source(query.Source); found {
			return sandbox.Names{Found: true}
		}
		return sandbox.Names{Names: tools.Nearest("", query.Source)}
	}
	if tool, found := tools.Resolve(query.Source, query.Name); found {
		return sandbox.Names{Found: true, Tool: tool.FullName()}
	}
	return sandbox.Names{Names: tools.Nearest(query.Source, query.Name)}
}
