package state

import (
	"slices"

	"github.com/fermata/fermata/protocol"
	"github.com/fermata/fermata/sandbox"
)

// A caller that is limited to some sources sees and answers only the calls to those. The
// script's own text, logs, questions and result may hold what any of its tools returned, so the
// caller sees them only if it could have made every call itself, past or to come.
//
// A caller that only reviews another user's execution sees its approvals and, once it has asked
// for one, its tool calls. It answers nothing but the approvals.
//
// A saved script with rights may call tools that its caller may not. The caller then gets its logs and
// its result, but nothing of those calls.

// ErrOtherSources refuses the whole of an execution to a key that may see only some of its calls.
var ErrOtherSources = protocol.Errorf(protocol.CodeForbidden, "the execution may use sources that this key may not, or is another user's").
	WithHint("Use a key of its user that has them.")

// ShowsAll reports whether the caller may see the execution's code, logs and result.
func (s *State) ShowsAll(to protocol.Caller) bool {
	return to.CanSee(s.Start.Caller.User) && s.withinSources(to)
}

// ShowsCalls is [State.ShowsAll], and also requires that the caller may see every call and its result.
func (s *State) ShowsCalls(to protocol.Caller) bool {
	return s.ShowsAll(to) && !slices.ContainsFunc(s.reviewed, func(tool string) bool { return !to.CanCall(tool) })
}

// beyond reports whether c is, or is inside, a call that a saved script may make and the caller may not.
func (c *Call) beyond(to protocol.Caller) bool {
	for ; c != nil; c = c.Parent {
		if c.Op == sandbox.OpTool && c.Scope().Reviewed() != "" && !to.CanCall(c.Tool) {
			return true
		}
	}
	return false
}

func (s *State) withinSources(to protocol.Caller) bool {
	usable := func(sources []string) bool {
		return !slices.ContainsFunc(sources, func(source string) bool { return !to.CanCall(source) })
	}
	own := s.Start.Caller.Sources // if the caller has all the starter's sources, it sees everything
	return len(to.Sources) == 0 || len(own) > 0 && usable(own) || s.Root.Result != nil && usable(s.sources)
}

// Shows reports whether the caller may see c.
func (s *State) Shows(c *Call, to protocol.Caller) bool {
	if c.beyond(to) {
		return false
	}
	if c.Op == sandbox.OpTool && to.CanCall(c.Tool) {
		return to.CanSee(s.Start.Caller.User) || s.Stats.Approvals > 0
	}
	return s.ShowsAll(to) || c.LastAsked != nil && c.LastAsked.Type == protocol.CallbackApproval && s.withinSources(to)
}

// Asks reports whether the caller may see q, and so answer it.
func (s *State) Asks(q *Question, to protocol.Caller) bool {
	return s.Shows(q.Call, to) && (q.Type == protocol.CallbackApproval || to.CanSee(s.Start.Caller.User))
}

// OpenTo returns the open questions that the caller may see.
func (s *State) OpenTo(caller protocol.Caller) []*Question {
	if s.ShowsCalls(caller) {
		return s.Open
	}
	return slices.DeleteFunc(slices.Clone(s.Open), func(q *Question) bool { return !s.Asks(q, caller) })
}

func (s *State) useSource(tool string) {
	if source := sourceOf(tool); tool != "" && !slices.Contains(s.sources, source) {
		s.sources = append(s.sources, source)
	}
}

func (s *State) useRights(script, tool string) {
	if script != "" && tool != "" && !slices.Contains(s.reviewed, tool) {
		s.reviewed = append(s.reviewed, tool)
	}
}
