package state

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/policy"
	"github.com/fermata/fermata/protocol"
)

// A Target is what an approval holds for, besides the call's arguments.
type Target struct {
	Destination string
	Effect      string // see [journal.Decision]
	Restores    int    // see [State]
}

// Target returns the target of a call that is made now.
func (s *State) Target(destination, effect string) Target {
	return Target{destination, effect, s.Restores}
}

// Covers reports whether an approval given for t, which may be nil, is valid for the target now.
func (t *Target) Covers(now Target) bool {
	return t != nil && t.Restores == now.Restores && t.SameTool(now)
}

// SameTool reports whether t and now have the same destination and effect. Some stored decisions have no Effect.
func (t *Target) SameTool(now Target) bool {
	return t.Destination == now.Destination && (t.Effect == now.Effect || t.Effect == "" && !strings.HasSuffix(now.Effect, protocol.Revised))
}

// A grant is what is left of a [protocol.Grant].
type grant struct {
	*policy.Allowance
	id, tool string
	target   Target
	taint    int // how many sources had tainted the approved call
	asked    int // the index of the question that gave the grant
}

// GrantFor returns the id of a grant that covers c, or "". A grant ends when sensitive data comes in from a further source. It does
// not cover a call that asked for approval before it, as the person may have skipped that call on purpose.
func (s *State) GrantFor(c *Call, arguments json.RawMessage, to Target) string {
	for _, g := range s.grants {
		passedOver := c.LastAsked != nil && c.LastAsked.IsGate && c.LastAsked.place < g.asked
		if !passedOver && g.tool == c.Tool && g.target.Covers(to) && len(c.Taint) <= g.taint && g.Covers(arguments) {
			return g.id
		}
	}
	return ""
}

// MayRepeat says why the write c might repeat an effect, or returns "". No rule or grant waives that.
// earlier has the arguments of the write that it might repeat, if those differ.
func (s *State) MayRepeat(c *Call) (reason string, earlier []byte) {
	if s.Restores > 0 {
		return "the execution was restored from a backup, so this call may have been sent already", nil
	}
	if len(s.unknown) > 0 && s.unknown[c.key()] {
		return "an identical call was sent before, and its outcome is unknown", nil
	}
	if earlier := s.Reusable.unmatchedWrite(c.Tool); earlier != nil {
		return fmt.Sprintf("execution %s already called %s, with other arguments", s.Start.Inheritance.From, c.Tool), earlier
	}
	return "", nil
}

// CheckSignals refuses all of a caller's answers if any of them cannot be taken.
func (s *State) CheckSignals(from protocol.Caller, signals []journal.Signal) error {
	expired := 0
	for _, signal := range signals {
		q := s.Questions[signal.ID]
		switch {
		case signal.Plan != nil:
			if err := s.checkPlanAnswer(from, signal.Plan); err != nil {
				return err
			}
		case signal.ID == "" && !s.ShowsAll(from):
			return ErrOtherSources
		case signal.ID == "":
		case q == nil, !s.Asks(q, from):
			return protocol.Errorf(protocol.CodeNotFound, "execution %s has no callback %.80q", s.ID, signal.ID).
				WithHint("Use an id from the execution's callbacks. None of the answers was taken.")
		case q.HoldsTool() && signals[0].Plan != nil:
			return protocol.Errorf(protocol.CodeInvalidParams, "callback %s is answered twice, as the plan has its call", signal.ID).
				WithHint("Deny it in plan.deny instead. None of the answers was taken.")
		case q.IsGate && !from.Can(protocol.PermissionApprove):
			return from.Require(protocol.PermissionApprove)
		case q.Type != protocol.CallbackApproval && !from.Can(protocol.PermissionExecute):
			return from.Require(protocol.PermissionExecute)
		case q.expired:
			expired++
		case q.IsOpen():
			if _, err := q.Judge(signal.Answer); err != nil {
				return err
			}
		}
	}
	if expired > 0 && expired == len(signals) {
		return protocol.Errorf(protocol.CodePauseExpired, "the callback expired before this answer came").
			WithHint("The answer had no effect. Look at the execution to see what the script did next.")
	}
	return nil
}

// Awaits reports whether a signal that has been checked would still change something.
func (s *State) Awaits(signal journal.Signal) bool {
	if signal.Plan != nil {
		return s.Answerable(signal.ID) != nil
	}
	return signal.ID == "" || s.Questions[signal.ID].IsOpen()
}
