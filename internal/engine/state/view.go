package state

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fermata/fermata/internal/text/shorten"
	"github.com/fermata/fermata/protocol"
)

// What a reply shows of the calls, so that it stays small however many there were.
const (
	maxShownCalls     = 50
	maxShownArguments = 1024
	// MaxShownText is the most characters of an error or a question that a summary holds.
	MaxShownText = 300
)

// View describes the execution to a caller. The client's tool calls in it are marked as
// redelivered, except those in fresh.
func (s *State) View(status protocol.Status, fresh map[*Question]bool, to protocol.Caller) *protocol.Execution {
	view := &protocol.Execution{
		ID: s.ID, Status: status, OutcomeUnknown: s.OutcomeUnknown, Stats: s.Stats, User: s.Start.Caller.User, CreatedAt: s.Root.StartedAt,
	}
	if from := s.Start.Inheritance; from != nil {
		view.Continues = from.From
	}
	view.Stats.ToolCalls = len(s.toolCalls)
	view.Stats.Duration = float64(s.Root.Run.Progress.Spent) / 1000
	for _, c := range s.toolCalls[max(len(s.toolCalls)-maxShownCalls, 0):] {
		if s.Shows(c, to) {
			view.Calls = append(view.Calls, c.Summary())
		}
	}
	for _, q := range s.OpenTo(to) {
		view.Callbacks = append(view.Callbacks, s.Callback(q, fresh[q]))
	}
	if status == protocol.StatusPaused {
		view.PauseReason = s.Open[0].Type
	}
	view.SleepsUntil = s.SleepsUntil()
	if s.Start.DryRun && len(s.plans) > 0 && to.CanSee(s.Start.Caller.User) {
		view.Plan = s.viewPlan(s.plans[0], to)
	}
	if !s.ShowsAll(to) {
		return view
	}
	view.Logs, view.Checked = slices.Clip(s.logs), s.Checked
	if end := s.Root.Result; status.Ended() {
		view.Result, view.ErrorInfo, view.Error = end.Value, end.Err, describe(end.Err)
	}
	return view
}

// Callback is q as a client gets it. fresh says that nobody has had it before.
func (s *State) Callback(q *Question, fresh bool) protocol.Callback {
	return protocol.Callback{
		ID: q.ID, ExecutionID: s.ID, Type: q.Type, Operation: q.Operation, Payload: q.Payload, ExpiresAt: q.ExpiresAt,
		Redelivered: q.Type == protocol.CallbackTool && !fresh,
	}
}

// Detail is the line about the execution that a listing shows.
func (s *State) Detail(status protocol.Status) string {
	switch until := s.SleepsUntil(); {
	case status == protocol.StatusPaused:
		return s.Open[0].ShortTitle()
	case until > 0:
		return "Sleeping until " + time.UnixMilli(until).UTC().Format(time.RFC3339)
	case status.Ended():
		return shorten.Runes(describe(s.Root.Result.Err), MaxShownText)
	}
	return ""
}

type writeCount struct {
	tool  string
	count int
}

func (s *State) countWrite(tool string) {
	if i := slices.IndexFunc(s.writes, func(w writeCount) bool { return w.tool == tool }); i >= 0 {
		s.writes[i].count++
	} else {
		s.writes = append(s.writes, writeCount{tool, 1})
	}
}

// Writes is [protocol.ExecutionSummary.Writes].
func (s *State) Writes() string {
	parts := make([]string, len(s.writes))
	for i, w := range s.writes {
		if parts[i] = w.tool; w.count > 1 {
			parts[i] += " ×" + strconv.Itoa(w.count)
		}
	}
	return shorten.Runes(strings.Join(parts, ", "), MaxShownText)
}

// ShortTitle says in a line what an open question is about.
func (q *Question) ShortTitle() string { return shorten.Runes(q.Title(), MaxShownText) }

func describe(err *protocol.Error) string {
	switch {
	case err == nil:
		return ""
	case err.Name != "" && err.Name != "Error":
		return err.Name + ": " + err.Message
	}
	return cmp.Or(err.Message, string(err.Code))
}

// Summary describes c without its result.
func (c *Call) Summary() protocol.CallSummary {
	summary := protocol.CallSummary{ID: c.ID, Tool: c.Tool, Status: c.Status(), Line: c.Line, ApprovedBy: c.ApprovedBy}
	if len(c.Args) <= maxShownArguments {
		summary.Arguments = c.Args
	}
	if r := c.Result; r != nil {
		summary.Duration, summary.Reused = c.EndedAt-c.StartedAt, r.Reused
		summary.Error = shorten.Runes(describe(r.Err), MaxShownText)
	}
	return summary
}

// Status is where c stands.
func (c *Call) Status() protocol.CallStatus {
	switch r := c.Result; {
	case r == nil:
		return protocol.CallPending
	case isUnknown(r):
		return protocol.CallUnknown
	case r.Withdrawn:
		return protocol.CallWithdrawn
	case r.Err == nil:
		return protocol.CallSucceeded
	case r.Err.Code == protocol.CodeApprovalDenied:
		return protocol.CallDenied
	}
	return protocol.CallFailed
}
