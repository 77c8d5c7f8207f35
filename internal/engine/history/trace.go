package history

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/state"
	"github.com/fermata/fermata/protocol"
	"github.com/fermata/fermata/sandbox"
)

// A Trace is all that an execution has done, for a person to read. Of the calls' results it holds the short ones.
// Readers may share one, so none may change it.
type Trace struct {
	*protocol.Execution
	Program     journal.Program
	DryRun      bool
	ClientTools []protocol.ToolDefinition
	Inherited   []protocol.CallSummary // the writes of the executions before it that ran, or may have
	EndedAt     int64                  // 0 until it has ended
	CancelledBy string
	Spans       []*Span  // in the order they were made, each before those inside it
	Open        []*Pause // as in Callbacks
	Events      []TimedEvent
}

// A Span is a call of any kind. Its Arguments are whole, and its Tool may be a name such as llm.call.
type Span struct {
	protocol.CallSummary
	IsTool, Write      bool
	Sent               bool // it may have reached its tool
	Depth              int
	Within             string // the tool that made it, if no script did
	Script             string // the code that Line counts in
	Reason             string // of policy's last decision
	StartedAt, EndedAt int64
	Pauses             []*Pause
	// LongResult is the size of a result or error that is too long to include. [Reader.Result] returns it.
	LongResult int
}

const maxTracedResult = 2 << 10

// A Pause is a callback, and what became of it.
type Pause struct {
	protocol.Callback
	Span               *Span
	OpenedAt, ClosedAt int64
	Answer             *journal.Answer // nil unless someone answered
}

// A TimedEvent is a log line or a report of progress.
type TimedEvent struct {
	protocol.Event
	At int64
}

// Pause returns nil if the execution never had that callback.
func (t *Trace) Pause(callbackID string) *Pause {
	for _, span := range t.Spans {
		if i := slices.IndexFunc(span.Pauses, func(p *Pause) bool { return p.ID == callbackID }); i >= 0 {
			return span.Pauses[i]
		}
	}
	return nil
}

// A Tail is the part of a journal that is not committed yet.
type Tail struct {
	After   int // how many entries are stored
	Entries []journal.Entry
	Status  protocol.Status
}

// Trace describes a stored journal together with its tail, which may be empty.
func (r *Reader) Trace(ctx context.Context, caller protocol.Caller, id string, tail Tail) (*Trace, error) {
	shared, err := r.trace(ctx, caller, id, tail)
	if err != nil || !shared.Status.Ended() {
		return shared, err
	}
	trace := *shared
	trace.Execution = new(*shared.Execution)
	trace.ContinuedBy, err = r.ContinuedBy(ctx, id)
	return &trace, err
}

// Result returns the whole result of a call, or nil if the store has none.
func (r *Reader) Result(ctx context.Context, caller protocol.Caller, id, call string) (*journal.Result, error) {
	stored, err := r.Load(ctx, caller, id)
	if err != nil || !stored.State.ShowsCalls(caller) || stored.State.Calls[call] == nil {
		return nil, err
	}
	return stored.State.Calls[call].Result, nil
}

func (r *Reader) trace(ctx context.Context, caller protocol.Caller, id string, tail Tail) (*Trace, error) {
	if len(tail.Entries) > 0 && tail.After == 0 {
		return newTrace(id, tail.Status, tail.Entries, caller), nil
	}
	whole := len(caller.Sources) == 0
	if cached := r.traces.get(id); cached != nil && whole && len(tail.Entries) == 0 && caller.CanSee(cached.User) {
		if record, err := r.Store.Record(ctx, id); err == nil && cached.describes(record) {
			return cached.Trace, nil
		}
	}
	record, entries, err := r.load(ctx, caller, id)
	if err != nil {
		return nil, err
	}
	if len(tail.Entries) > 0 && tail.After == len(entries) { // otherwise the tail has been committed meanwhile
		return newTrace(id, tail.Status, append(entries, tail.Entries...), caller), nil
	}
	trace := newTrace(id, record.Status, entries, caller)
	if whole && caller.CanSee(record.User) {
		r.traces.offer(trace, entries)
	}
	return trace, nil
}

// A tracer keeps the arguments and payloads that a state drops.
type tracer struct {
	*Trace
	arguments map[*state.Call]json.RawMessage
	pauses    map[*state.Call][]*Pause
	byID      map[string]*Pause
}

func newTrace(id string, status protocol.Status, entries []journal.Entry, to protocol.Caller) *Trace {
	s := state.New(id)
	t := tracer{&Trace{}, map[*state.Call]json.RawMessage{}, map[*state.Call][]*Pause{}, map[string]*Pause{}}
	for i := range entries {
		s.Apply(&entries[i])
		t.note(s, &entries[i])
	}
	t.Execution, t.Program, t.ClientTools = s.View(status, nil, to), s.Start.Program, s.Start.Tools
	t.DryRun, t.Inherited = s.Start.DryRun, s.Reusable.Writes()
	if status.Ended() {
		t.EndedAt, t.CancelledBy = s.Root.EndedAt, s.Root.Result.By
	}
	for _, q := range s.OpenTo(to) {
		t.Open = append(t.Open, t.byID[q.ID])
	}
	t.addSpans(s.Root, &Span{Depth: -1})
	if !s.ShowsAll(to) {
		t.Program, t.ClientTools, t.Events = journal.Program{}, nil, nil
	}
	if !s.ShowsCalls(to) {
		t.Inherited = nil
		t.Spans = slices.DeleteFunc(t.Spans, func(span *Span) bool {
			span.Script, span.Within, span.Result, span.ErrorInfo, span.LongResult = "", "", nil, nil, 0
			return !s.Shows(s.Calls[span.ID], to)
		})
	}
	return t.Trace
}

// note follows an entry that has just been applied.
func (t tracer) note(s *state.State, e *journal.Entry) {
	c := s.Calls[e.Call]
	if pauses := t.pauses[c]; len(pauses) > 0 {
		if last := pauses[len(pauses)-1]; last.ClosedAt == 0 && !s.Questions[last.ID].IsOpen() {
			last.ClosedAt, last.Answer = e.At, e.Answer
		}
	}
	switch {
	case e.Request != nil:
		t.arguments[c] = e.Request.Args
	case e.Normalized != nil:
		t.arguments[c] = e.Normalized
	case e.Question != nil:
		pause := &Pause{Callback: s.Callback(c.Question, !c.Sent), OpenedAt: e.At}
		t.pauses[c], t.byID[pause.ID] = append(t.pauses[c], pause), pause
	case e.Event != nil:
		t.Events = append(t.Events, TimedEvent{*e.Event, e.At})
	}
}

func (t tracer) addSpans(parent *state.Call, outer *Span) {
	for _, c := range parent.Inner {
		span := &Span{
			CallSummary: c.Summary(), IsTool: c.Op == sandbox.OpTool, Write: c.Decision.Write, Sent: c.Sent, Depth: outer.Depth + 1,
			Reason: c.Decision.Reason, StartedAt: c.StartedAt, EndedAt: c.EndedAt, Pauses: t.pauses[c],
		}
		span.Tool, span.Arguments = c.Name(), t.arguments[c]
		if r := c.Result; r != nil {
			if size := (&journal.Entry{Result: r}).Size(); size > maxTracedResult {
				span.LongResult = size
			} else {
				span.Result, span.ErrorInfo, span.ResultOmitted = slices.Clone(r.Value), r.Err, r.Omitted
			}
		}
		if parent.Run != nil {
			span.Script = parent.Run.Program.Code
		} else {
			span.Within, span.Script, span.Line = outer.Tool, outer.Script, outer.Line
		}
		for _, pause := range span.Pauses {
			pause.Span = span
		}
		t.Spans = append(t.Spans, span)
		t.addSpans(c, span)
	}
}
