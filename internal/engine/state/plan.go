package state

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fermata/fermata/internal/codec/placeholder"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/protocol"
	"github.com/fermata/fermata/sandbox"
)

// A Plan pairs a [journal.Plan]'s rows with the calls that the script then makes. A call
// takes the first free row that has its arguments, so no row serves twice.
type Plan struct {
	journal.Plan
	Answer *journal.PlanAnswer // nil until there is one

	rows     []*Row
	free     map[string][]*Row // by key, once their references are filled in
	restores int
	timed    bool // a row holds the time
}

// A Row is a [journal.Row], and the call that has taken it.
type Row struct {
	*journal.Row
	Plan *Plan

	call       *Call
	denied     bool
	awaited    int    // references whose call has no result yet
	dependents []*Row // one for each reference to this row
	wanted     [][]string
	values     map[string]json.RawMessage // the wanted parts of the result, by path
}

var errPlanOutdated = protocol.Errorf(protocol.CodeConflict, "the plan is out of date, as the execution has moved on").
	WithHint("Nothing was approved. Get the plan again with execution.plan.")

// TimeIn returns a clock value as toISOString or Date.now gives it, if args hold that. Otherwise it returns "".
func TimeIn(args []byte, clock int64) string {
	for _, text := range []string{time.UnixMilli(clock).UTC().Format("2006-01-02T15:04:05.000Z"), strconv.FormatInt(clock, 10)} {
		if bytes.Contains(args, []byte(text)) {
			return text
		}
	}
	return ""
}

// timedKey replaces the time in key with a byte that JSON never holds, so that calls made at different times match.
func timedKey(key, now string) string {
	if now == "" {
		return key
	}
	return strings.ReplaceAll(key, now, "\x00")
}

func (s *State) applyPlan(stored *journal.Plan) {
	p := &Plan{Plan: *stored, free: map[string][]*Row{}, restores: s.Restores}
	for i := range p.Rows {
		row := &Row{Row: &p.Rows[i], Plan: p}
		references, _ := placeholder.References(row.Args)
		for _, r := range references {
			from := p.rows[r.Call-1]
			from.dependents, from.wanted = append(from.dependents, row), append(from.wanted, r.Path)
		}
		p.rows, p.timed = append(p.rows, row), p.timed || row.Now != ""
		if row.awaited = len(references); row.Call == "" && row.awaited == 0 {
			p.offer(row, row.Args)
		}
		if row.N > 0 {
			s.useSource(row.Tool)
		}
	}
	for _, row := range p.rows {
		if row.Call != "" {
			row.take(s.Calls[row.Call])
		}
	}
	var catchUp func(parent *Call) // matches the calls made while the plan was being built
	catchUp = func(parent *Call) {
		for _, c := range parent.Inner {
			if (c.Result == nil || c.index >= p.Calls) && c.rowIn(p) == nil {
				p.match(c)
			}
			catchUp(c)
		}
	}
	catchUp(s.Root)
	s.plans = append(slices.DeleteFunc(s.plans, func(old *Plan) bool { return old.Answer == nil }), p)
}

func (p *Plan) offer(row *Row, args []byte) {
	key := timedKey(callKey(row.Op, row.Tool, args), row.Now)
	p.free[key] = append(p.free[key], row)
}

func (p *Plan) match(c *Call) {
	if len(p.free) == 0 || c.Parent.Run == nil || c.Op == sandbox.OpTimer {
		return
	}
	key := c.key()
	if p.free[key] == nil && p.timed {
		key = timedKey(key, TimeIn(c.Args, c.Parent.Run.Clock))
	}
	if rows := p.free[key]; rows != nil {
		if p.free[key] = rows[1:]; len(rows) == 1 {
			delete(p.free, key)
		}
		rows[0].take(c)
	}
}

func (row *Row) take(c *Call) {
	if row.call, c.rows = c, append(c.rows, row); c.Result != nil {
		row.resolve()
	}
}

// resolve fills this row's result into the rows that refer to it. A row that refers to a failed call never matches.
func (row *Row) resolve() {
	row.values = map[string]json.RawMessage{}
	for _, path := range row.wanted {
		if key := strings.Join(path, "\x00"); row.values[key] == nil {
			row.values[key] = slices.Clone(placeholder.Select(row.call.Result.Value, path))
		}
	}
	for _, next := range row.dependents {
		if next.awaited--; next.awaited > 0 {
			continue
		}
		args, err := placeholder.Fill(next.Args, func(r placeholder.Reference, _ string) json.RawMessage {
			return row.Plan.rows[r.Call-1].values[strings.Join(r.Path, "\x00")]
		})
		if err == nil {
			row.Plan.offer(next, args)
		}
	}
}

func (c *Call) rowIn(p *Plan) *Row {
	if i := slices.IndexFunc(c.rows, func(row *Row) bool { return row.Plan == p }); i >= 0 {
		return c.rows[i]
	}
	return nil
}

func (s *State) applyPlanAnswer(answer *journal.PlanAnswer) {
	p, denied := s.plan(answer.ID), map[int]bool{}
	p.Answer = answer
	for _, n := range answer.Deny {
		denied[n] = true
	}
	for _, row := range p.rows {
		row.denied = denied[row.N] && row.shownTo(answer.Sources)
	}
}

func (row *Row) shownTo(sources []string) bool {
	return row.N > 0 && protocol.Caller{Sources: sources}.CanCall(row.Tool)
}

// approved reports whether the plan's answer approves the row: the person was shown it, and did not deny it.
func (row *Row) approved() bool {
	answer := row.Plan.Answer
	return answer != nil && !row.denied && row.shownTo(answer.Sources) && (answer.Through == nil || row.N <= *answer.Through)
}

// covers reports whether approving the row approves its call. That holds only for a row that was shown as needing approval.
func (row *Row) covers() bool {
	return row.Decision.Action == string(protocol.DecisionAsk) && !row.AsksAgain
}

// DeniedRow returns the row of a plan by which a person has denied c, or nil.
func (c *Call) DeniedRow() *Row {
	for _, row := range c.rows {
		if row.denied {
			return row
		}
	}
	return nil
}

// MayBeDenied says why c might be a call that a person has denied, or returns "". A denied row with a mispredicted
// argument matches no call, so calls of that tool from that line must ask, whatever a rule or grant says.
func (s *State) MayBeDenied(c *Call) (reason string) {
	if slices.ContainsFunc(c.rows, (*Row).approved) {
		return ""
	}
	for _, p := range s.plans {
		for _, row := range p.rows {
			if row.denied && row.call == nil && row.Tool == c.Tool && row.Line == c.Line {
				return fmt.Sprintf("a person denied call %d of the plan, and this may be that call with other arguments", row.N)
			}
		}
	}
	return ""
}

// ApprovedRow returns the row of a plan by which a person has approved c for that target, or nil.
func (c *Call) ApprovedRow(to Target) *Row {
	for _, row := range c.rows {
		shown := &Target{row.Decision.Destination, row.Decision.Effect, row.Plan.restores}
		tainted := slices.ContainsFunc(c.Taint, func(source string) bool { return !slices.Contains(row.Taint, source) })
		if row.approved() && shown.Covers(to) && !tainted && row.covers() {
			return row
		}
	}
	return nil
}

// Verdict returns the plan's answer to the open approval q. decided is false if the answer does not cover q.
func (p *Plan) Verdict(q *Question) (approved, decided bool) {
	row := q.Call.rowIn(p)
	if row == nil || row.Call == "" {
		return false, false
	}
	return row.approved(), row.approved() || row.denied
}

// Has reports whether c has taken one of the plan's rows.
func (p *Plan) Has(c *Call) bool { return c.rowIn(p) != nil }

func (s *State) plan(id string) *Plan {
	if i := slices.IndexFunc(s.plans, func(p *Plan) bool { return p.ID == id }); i >= 0 {
		return s.plans[i]
	}
	return nil
}

// Answerable returns the plan if it can still be answered, or nil. Once any tool approval has closed, a row might stand
// for a call that was already made, and approving the row would approve a repeat.
func (s *State) Answerable(id string) *Plan {
	if p := s.plan(id); p != nil && p.Answer == nil && p.ClosedGates == s.ClosedGates && s.Root.Result == nil {
		return p
	}
	return nil
}

func (s *State) checkPlanAnswer(from protocol.Caller, answer *journal.PlanAnswer) error {
	if err := from.Require(protocol.PermissionApprove); err != nil {
		return err
	}
	switch p := s.plan(answer.ID); {
	case p != nil && p.Answer != nil:
		return nil // the first answer wins
	case s.Answerable(answer.ID) == nil:
		return errPlanOutdated
	default:
		last := slices.Max(append([]int{*cmp.Or(answer.Through, new(0))}, answer.Deny...))
		if last > 0 && !slices.ContainsFunc(p.rows, func(row *Row) bool { return row.N == last }) {
			return protocol.Errorf(protocol.CodeInvalidParams, "the plan has no call %d", last).WithHint("Nothing was approved. Use the n of its calls.")
		}
		return nil
	}
}
