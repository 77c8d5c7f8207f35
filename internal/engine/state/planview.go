package state

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/codec/placeholder"
	"github.com/fermata/fermata/internal/text/redact"
	"github.com/fermata/fermata/protocol"
	"github.com/fermata/fermata/sandbox"
)

// HoldsTool reports whether q is policy's question about a tool call, which a plan has as a row.
func (q *Question) HoldsTool() bool { return q.IsGate && q.Call.Op == sandbox.OpTool }

// maxLooks is the most plans made for one request, since calls may open and close faster than plans can be made.
const maxLooks = 2

// CurrentPlan returns the plan to show a caller now, or nil if one has yet to be made. looks is how many
// were made while the caller waited. After a few it gets the latest, even if that lacks a call that is asking.
func (s *State) CurrentPlan(to protocol.Caller, looks int) *protocol.Plan {
	if !slices.ContainsFunc(s.OpenTo(to), (*Question).HoldsTool) {
		return &protocol.Plan{Reason: "no call is waiting for approval"}
	}
	if len(s.plans) == 0 {
		return nil
	}
	switch p := s.Answerable(s.plans[len(s.plans)-1].ID); {
	case p != nil && !slices.ContainsFunc(s.Open, func(q *Question) bool { return q.HoldsTool() && !p.Has(q.Call) }):
		return s.viewPlan(p, to)
	case looks < maxLooks:
		return nil
	case p == nil:
		return &protocol.Plan{Reason: "its calls were being answered while Fermata looked ahead"}
	default:
		view := s.viewPlan(p, to)
		view.Complete, view.Reason = false, "the script is making calls that were not foreseen"
		return view
	}
}

func (s *State) viewPlan(p *Plan, to protocol.Caller) *protocol.Plan {
	view := &protocol.Plan{ID: p.ID, Complete: p.Stopped == "", Reason: p.Stopped}
	switch { // the reason may quote the script
	case !s.withinSources(to), slices.ContainsFunc(p.rows, func(row *Row) bool { return row.N > 0 && !row.shownTo(to.Sources) }):
		view.Complete, view.Reason = false, "this key is shown only the calls to its own sources"
	case !s.ShowsAll(to) && !view.Complete:
		view.Reason = "looking ahead stopped before the script's end"
	}
	for _, row := range p.rows {
		if !row.shownTo(to.Sources) {
			continue
		}
		call := protocol.PlannedCall{
			N: row.N, Tool: row.Tool, Destination: row.Decision.Destination, Line: row.Line,
			Decision: protocol.Decision(row.Decision.Action), Reason: row.Decision.Reason, Earlier: row.Earlier, AsksAgain: row.AsksAgain,
		}
		if !s.Start.Caller.Can(protocol.PermissionAdmin) {
			call.Destination = redact.Paths(call.Destination)
		}
		if c := row.call; c != nil && c.Question != nil && c.Question.IsGate {
			call.CallbackID = c.Question.ID
		}
		if row.Call != "" {
			call.Arguments = row.call.Args
		} else {
			call.Arguments, call.References = p.describeArguments(row)
		}
		view.Calls = append(view.Calls, call)
	}
	return view
}

// describeArguments returns the row's arguments with each reference put into words, and the JSON pointers to those places.
func (p *Plan) describeArguments(row *Row) (args json.RawMessage, pointers []string) {
	if args = row.Args; row.Normalized != nil {
		args = row.Normalized
	}
	if row.Now != "" {
		args = markTime(args, []byte(row.Now))
	}
	if !placeholder.In(args) {
		return args, nil
	}
	args, _ = placeholder.Fill(args, func(r placeholder.Reference, pointer string) json.RawMessage { // a string fits anywhere
		pointers = append(pointers, pointer)
		if r.Call == 0 {
			return codec.MustMarshal("‹time of this call›")
		}
		from := p.rows[r.Call-1]
		name := fmt.Sprintf("call %d", from.N)
		if from.N == 0 {
			name = fmt.Sprintf("%s at line %d", cmp.Or(from.Tool, "atp."+string(from.Op)), from.Line)
		}
		return codec.MustMarshal("‹" + cmp.Or(strings.Join(r.Path, "."), "result") + " of " + name + "›")
	})
	return args, slices.Compact(pointers)
}

var stringOrNumber = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|[-0-9][-+.0-9eE]*`)

// markTime puts a marker in place of now. A number that holds it becomes a string.
func markTime(args, now []byte) []byte {
	return stringOrNumber.ReplaceAllFunc(args, func(value []byte) []byte {
		if value[0] != '"' && bytes.Contains(value, now) {
			value = fmt.Appendf(nil, `"%s"`, value)
		}
		return bytes.ReplaceAll(value, now, []byte(placeholder.Reference{Text: true}.Marker()))
	})
}
