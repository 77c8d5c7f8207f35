package engine

import (
	"context"
	"sync"

	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/state"
	"github.com/fermata/fermata/protocol"
	"github.com/fermata/fermata/sandbox"
)

// lookups are the answers that an execution's scripts got about the names in api. The goroutines
// of its steps share them, and each answer is also sent to the journal.
type lookups struct {
	sync.Mutex
	answers map[state.LookupKey]sandbox.Names
}

// A scriptHost is the [sandbox.Host] of one program. Its methods run on a step's goroutine.
type scriptHost struct {
	x *execution
	p *program
}

// Emit publishes an event, unless the journal already has it because this is a replay.
func (h scriptHost) Emit(event protocol.Event) {
	h.x.send(func() {
		if h.p.emitted++; h.p.emitted > h.p.Events && h.p.Call.Result == nil {
			h.x.publish(h.p.Call, event)
		}
	})
}

// Lookup resolves a name in api. A repeated query gets its first answer, even if the catalogue has changed since.
func (h scriptHost) Lookup(query sandbox.Query) sandbox.Names {
	x, scope := h.x, h.p.Program.Scope
	key := lookupKey(h.p.Call.ID, scope, query)
	names, known := x.lookup(h.p.stepContext, h.p.Call.ID, scope, query)
	if known || query.Tentative && names.Unavailable != nil {
		return names
	}
	x.lookups.Lock()
	defer x.lookups.Unlock() // held while sending, so that no other step acts on an answer that the journal may lack
	if first, known := x.lookups.answers[key]; known {
		return first
	}
	x.lookups.answers[key] = names
	x.send(func() {
		x.write(journal.Entry{Lookup: &journal.Lookup{Query: key.Query, Scope: key.Scope, Names: names}})
	})
	return names
}

func lookupKey(run string, scope *journal.Scope, query sandbox.Query) state.LookupKey {
	if query.Tentative = false; scope == nil {
		return state.LookupKey{Query: query}
	}
	return state.LookupKey{Query: query, Scope: "#" + run}
}

// lookup returns the execution's recorded answer to query, or else an answer from the current catalogue.
func (x *execution) lookup(ctx context.Context, run string, scope *journal.Scope, query sandbox.Query) (names sandbox.Names, known bool) {
	x.lookups.Lock()
	names, known = x.lookups.answers[lookupKey(run, scope, query)]
	x.lookups.Unlock()
	if known {
		return names, true
	}
	x.viewer.In(scope).Prepare(ctx, query)
	names = x.viewer.Lookup(query, scope)
	if catchUp := x.engine.options.CatchUp; !names.Found && catchUp != nil {
		_ = catchUp(ctx) // on failure, the name is simply reported as missing
		names = x.viewer.Lookup(query, scope)
	}
	return names, false
}
