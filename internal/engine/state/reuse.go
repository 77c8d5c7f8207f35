package state

import (
	"cmp"
	"slices"

	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/protocol"
	"github.com/fermata/fermata/sandbox"
)

// Inheritance is what a continuation takes over from this ended execution, whose entries these are.
func (s *State) Inheritance(entries []journal.Entry) *journal.Inheritance {
	return &journal.Inheritance{
		From: s.ID, Taint: s.Taint, Draws: s.draws(), Calls: s.recordedCalls(entries), ToolRules: s.ToolRules, Restored: s.Restores > 0,
	}
}

// draws are the random values that the script has used or could have inherited.
func (s *State) draws() (draws []sandbox.Draws) {
	if s.Start.Inheritance != nil {
		draws = slices.Clone(s.Start.Inheritance.Draws)
	}
	own := s.Root.Run.Progress.Drawn
	for _, inherited := range draws {
		own -= min(own, inherited.Count)
	}
	if own > 0 {
		draws = append(draws, sandbox.Draws{Seed: s.Start.Seed, Count: own})
	}
	return draws
}

// recordedCalls lists the execution's calls, and those that it inherited and did not use.
func (s *State) recordedCalls(entries []journal.Entry) (calls []journal.Recorded) {
	args, normalized, reused := map[string][]byte{}, map[string][]byte{}, map[int]bool{}
	for _, e := range entries {
		c := s.Calls[e.Call]
		switch {
		case e.Request != nil:
			args[e.Call] = e.Request.Args
		case e.Normalized != nil:
			normalized[e.Call] = e.Normalized
		case e.Result != nil && c != s.Root && c.Parent.Run != nil && !e.Result.Withdrawn:
			recorded := journal.Recorded{Op: c.Op, Tool: c.Tool, Args: args[e.Call], Write: c.Decision.Write, Completed: c.completed(), Result: *e.Result}
			recorded.Script = c.Scope().Reviewed()
			if recorded.Normalized = normalized[e.Call]; len(c.Inner) > 0 {
				recorded.ID = s.ID + "-" + c.ID
			}
			if tool := c.within(); tool != nil {
				recorded.Within = s.ID + "-" + tool.ID
			}
			if e.Result.Reused {
				original := s.Reusable.calls[c.Matches-1]
				reused[c.Matches], recorded.Write, recorded.ID = true, original.Write, original.ID
				recorded.Args, recorded.Normalized = original.Args, original.Normalized
			}
			if !recorded.Completed {
				recorded.Result.Value = nil // an approval is never inherited
			}
			calls = append(calls, recorded)
		}
	}
	for i, recorded := range s.Reusable.calls {
		if !reused[i+1] && (recorded.Completed || isUnknown(&recorded.Result)) {
			calls = append(calls, recorded)
		}
	}
	slices.SortStableFunc(calls, func(a, b journal.Recorded) int { return cmp.Compare(a.Result.Clock, b.Result.Clock) })
	return calls
}

// within returns the nearest tool call that c is part of, or nil.
func (c *Call) within() *Call {
	for c = c.Parent; c != nil && c.Op != sandbox.OpTool; {
		c = c.Parent
	}
	return c
}

// completed reports whether a continuation should take c's result instead of running it.
func (c *Call) completed() bool {
	if err := c.Result.Err; err != nil { // a write whose result was unusable has still taken effect
		return c.Result.Reused || c.Sent && c.Decision.Write && (err.Code == protocol.CodeTooLarge || err.Code == protocol.CodeInvalidResult)
	}
	return !c.Result.Omitted && c.Op != sandbox.OpApproval && c.Op != journal.OpRun // a child runs again, and reuses its own calls
}

// Reusable matches a continuation's calls with those that it inherited. The zero value has none.
type Reusable struct {
	calls   []journal.Recorded
	claimed []bool
	// The maps hold 1-based indexes into calls. Among equal calls the completed ones come first, so that a retry loop takes
	// the successful attempt and does not send the write again.
	byKey  map[string][]int
	writes map[string][]int // by tool: those that took effect, or may have
	inside map[string][]int // by the ID of the call whose children made them
	last   int              // the last completed one
}

func newReusable(calls []journal.Recorded) Reusable {
	r := Reusable{calls: calls, claimed: make([]bool, len(calls)), byKey: map[string][]int{}, writes: map[string][]int{}, inside: map[string][]int{}}
	for _, completed := range []bool{true, false} {
		for i, recorded := range calls {
			if recorded.Completed != completed {
				continue
			}
			for _, key := range keysOf(&recorded) {
				r.byKey[key] = append(r.byKey[key], i+1)
			}
			if recorded.Write && (completed || isUnknown(&recorded.Result)) {
				r.writes[recorded.Tool] = append(r.writes[recorded.Tool], i+1)
			}
			if recorded.Within != "" {
				r.inside[recorded.Within] = append(r.inside[recorded.Within], i+1)
			}
			if completed {
				r.last = i + 1
			}
		}
	}
	return r
}

// keysOf returns a call's key as it was made, and as it was sent if that differs.
func keysOf(recorded *journal.Recorded) []string {
	keys := []string{callKey(recorded.Op, recorded.Tool, recorded.Args)}
	if recorded.Normalized != nil {
		keys = append(keys, callKey(recorded.Op, recorded.Tool, recorded.Normalized))
	}
	return keys
}

// Writes describes the inherited writes that took effect, or may have.
func (r *Reusable) Writes() (writes []protocol.CallSummary) {
	for _, recorded := range r.calls {
		write := protocol.CallSummary{Tool: recorded.Tool, Arguments: recorded.Args, Status: protocol.CallSucceeded}
		if !recorded.Completed {
			write.Status = protocol.CallUnknown
		}
		if recorded.Write && (recorded.Completed || isUnknown(&recorded.Result)) {
			writes = append(writes, write)
		}
	}
	return writes
}

// firstUnclaimed returns 0 if there is none. It trims the index, so that the next search is short.
func (r *Reusable) firstUnclaimed(index map[string][]int, key string) int {
	for ; len(index[key]) > 0; index[key] = index[key][1:] {
		if position := index[key][0]; !r.claimed[position-1] {
			return position
		}
	}
	return 0
}

// Match returns the 1-based index of the inherited call that matches a new request, or 0. See [journal.Request.Matches].
func (r *Reusable) Match(scope *journal.Scope, request journal.Request) int {
	if len(r.calls) == 0 {
		return 0
	}
	position := r.firstUnclaimed(r.byKey, callKey(request.Op, request.Tool, request.Args))
	if position == 0 {
		return position
	}
	// A script with rights reuses only writes and its own calls, since its caller could have faked any other result.
	if script, recorded := scope.Reviewed(), &r.calls[position-1]; script != "" && recorded.Script != script && !recorded.Write {
		return 0
	}
	return position
}

// claim marks an inherited call as matched. If the call will not run again, its children's calls are marked too.
func (r *Reusable) claim(position int) {
	if position == 0 {
		return
	}
	r.claimed[position-1] = true
	if recorded := &r.calls[position-1]; recorded.Completed {
		for _, inner := range r.inside[recorded.ID] {
			r.claim(inner)
		}
	}
}

// Result returns the inherited result that c takes instead of running, or nil.
func (r *Reusable) Result(c *Call) *journal.Result {
	if c.Matches == 0 || !r.calls[c.Matches-1].Completed {
		return nil
	}
	return &r.calls[c.Matches-1].Result
}

// unmatchedWrite returns the arguments of an inherited write that no call has matched.
func (r *Reusable) unmatchedWrite(tool string) []byte {
	if position := r.firstUnclaimed(r.writes, tool); position > 0 {
		return r.calls[position-1].Args
	}
	return nil
}

// ClockFor returns the clock after the inherited call that c matches, so that later arguments which
// hold the time still match. It returns 0 once there are no later calls to match.
func (r *Reusable) ClockFor(c *Call) int64 {
	if c.Matches == 0 || c.Matches > r.last {
		return 0
	}
	return r.calls[c.Matches-1].Result.Clock
}
