package state

import (
	"cmp"
	"slices"
	"strings"

	"github.com/fermata/fermata/callbacks"
	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/policy"
	"github.com/fermata/fermata/protocol"
	"github.com/fermata/fermata/sandbox"
)

// maxLogBytes bounds an execution's whole log, including its tools and children. The sandbox bounds only each script's.
const maxLogBytes = 1 << 20

// Apply adds an entry to the state.
func (s *State) Apply(e *journal.Entry) {
	s.Size += e.Size()
	c := s.Calls[e.Call]
	switch {
	case e.Start != nil:
		s.applyStart(e.Start, e.At)
	case e.Request != nil:
		s.applyRequest(e)
	case e.Compiled != nil:
		c.Run.Compiled = e.Compiled
	case e.Lookup != nil:
		s.Lookups[LookupKey{e.Lookup.Query, e.Lookup.Scope}] = e.Lookup.Names
	case e.Event != nil:
		s.applyEvent(c, e.Event, e.At)
	case e.Decision != nil:
		s.applyDecision(c, e.Decision)
	case e.Question != nil:
		s.applyQuestion(c, e.Question, e.At)
	case e.Answer != nil:
		s.applyAnswer(c, e.Answer)
	case e.Sent, e.Unsent:
		c.Sent = e.Sent
	case e.Renamed != "":
		c.Alias, c.Tool = c.Tool, e.Renamed
		s.useSource(c.Tool)
	case e.EarlyRead != nil:
		s.Foresight++
		s.useSource(e.EarlyRead.Tool)
	case e.Plan != nil:
		s.Foresight++
		s.PlansMade++
		s.applyPlan(e.Plan)
	case e.PlanAnswer != nil:
		s.applyPlanAnswer(e.PlanAnswer)
	case e.Normalized != nil:
		s.Dropped += len(c.Args)
		c.Args, c.Normalized = e.Normalized, true
	case e.Checked != nil:
		s.Checked = e.Checked
	case e.Restored:
		s.Restores++
	case e.Result != nil:
		s.applyResult(c, e)
	case e.Progress != nil:
		c.Run.Progress = *e.Progress
	}
}

func (s *State) applyStart(start *journal.Start, at int64) {
	s.Start, s.Root, s.Pending = start, &Call{StartedAt: at}, 1
	s.Calls[""], s.ToolRules = s.Root, RuleList(start.ToolRules)
	s.startRun(s.Root, start.Program, start.Clock)
	s.taint(start.Taint...)
	inherited := start.Inheritance
	if inherited == nil {
		return
	}
	s.ToolRules, s.Reusable = append(s.ToolRules, inherited.ToolRules...), newReusable(inherited.Calls)
	s.taint(inherited.Taint...)
	if inherited.Restored {
		s.Restores++
	}
	for _, recorded := range inherited.Calls {
		s.useSource(recorded.Tool)
		s.useRights(recorded.Script, recorded.Tool)
		if isUnknown(&recorded.Result) {
			for _, key := range keysOf(&recorded) {
				s.unknown[key] = true
			}
		}
	}
}

func (s *State) startRun(c *Call, program journal.Program, clock int64) {
	c.Run = &Run{Call: c, Program: program, Started: clock, Clock: clock}
	s.Runs = append(s.Runs, c.Run)
}

func (s *State) applyRequest(e *journal.Entry) {
	parent := s.Calls[e.Call[:max(strings.LastIndexByte(e.Call, '.'), 0)]]
	if parent.Decision.Sensitive { // what a sensitive tool passes on is sensitive too
		s.taint(parent.Source())
	}
	c := &Call{Request: *e.Request, ID: e.Call, Seq: len(parent.Inner) + 1, Parent: parent, digest: digest(e.Request.Args), StartedAt: e.At, Taint: s.Taint, index: len(s.Calls)}
	s.Calls[c.ID] = c
	parent.Inner = append(parent.Inner, c)
	parent.Waiting++
	s.Pending++
	s.Reusable.claim(c.Matches)
	for _, p := range s.plans {
		p.match(c)
	}

	switch c.Op {
	case sandbox.OpTool:
		s.toolCalls = append(s.toolCalls, c)
		s.useRights(c.Scope().Reviewed(), c.Tool)
		s.useSource(c.Tool)
	case sandbox.OpResult, "cache.get": // what an earlier execution left may hold data of any source
		s.useSource(string(c.Op))
	case sandbox.OpTimer:
		s.Timers = insertByTime(s.Timers, c, func(timer *Call) int64 { return timer.Due })
		if parent.Run.Timers++; c.Sleeps {
			parent.Run.Sleeps++
		}
	case sandbox.OpApproval:
		parent.Run.Approvals++
	case journal.OpRun:
		var program journal.Program
		_ = codec.UnmarshalStored(c.Args, &program) // the engine encoded these arguments itself
		program.Scope = cmp.Or(c.Scope(), program.Scope, parent.Decision.ScopeInside())
		s.startRun(c, program, e.At)
	}
}

func (s *State) applyEvent(c *Call, event *protocol.Event, at int64) {
	if c.Run != nil {
		if c.Run.Events++; c.Run.Program.Loop != "" && event.Data != nil {
			s.Notes = append(s.Notes, Note{Data: event.Data, At: at, Nested: c != s.Root})
		}
	}
	if event.Log != nil && s.logBytes < maxLogBytes {
		s.logs = append(s.logs, *event.Log)
		s.logBytes += 64 + len(event.Log.Message)
	}
}

// HasLogged reports whether the log has such a line.
func (s *State) HasLogged(line protocol.LogEntry) bool { return slices.Contains(s.logs, line) }

func (s *State) applyDecision(c *Call, decision *journal.Decision) {
	wrote := c.Sent && c.Decision.Write // a sent write stays a write, even if the tool is now a read
	c.Decision, c.Target = *decision, s.Target(decision.Destination, decision.Effect)
	c.Decision.Write = decision.Write || wrote
	if decision.Model == protocol.CallbackLLM {
		s.countLLMCall(c)
	}
	if i := slices.IndexFunc(s.grants, func(g *grant) bool { return g.id == decision.Grant }); i >= 0 {
		s.grants[i].Spend(c.Args)
		c.ApprovedFor = new(c.Target)
	}
	if q := s.Questions[decision.Grant]; q != nil {
		c.ApprovedBy = q.answer.By
	} else if p := s.plan(decision.Grant); decision.Grant != "" && p != nil {
		c.ApprovedBy = p.Answer.By
	}
	s.closeQuestion(c) // it was asked under an earlier decision
}

func (s *State) applyQuestion(c *Call, asked *journal.Question, at int64) {
	s.closeQuestion(c)
	c.Question = &Question{
		Question: callbacks.Question{Type: asked.Type, Operation: asked.Operation, Payload: asked.Payload},
		ID:       asked.ID, Call: c, AskedAt: at, ExpiresAt: asked.ExpiresAt, place: len(s.Questions),
		IsGate: (c.Op == sandbox.OpTool || c.Decision.Model != "") && asked.Type == protocol.CallbackApproval,
	}
	s.Questions[asked.ID], c.LastAsked = c.Question, c.Question
	s.Open = insertByTime(s.Open, c.Question, func(q *Question) int64 { return q.ExpiresAt })
	switch asked.Type {
	case protocol.CallbackLLM:
		s.countLLMCall(c)
	case protocol.CallbackApproval:
		s.Stats.Approvals++
	case protocol.CallbackOAuth:
		c.Links++
	default:
	}
}

// countLLMCall counts c once, however often it is asked, and of whom.
func (s *State) countLLMCall(c *Call) {
	if !c.CountedAsLLM {
		c.CountedAsLLM = true
		s.Stats.LLMCalls++
	}
}

func (s *State) applyAnswer(c *Call, answer *journal.Answer) {
	q := c.Question
	if q.answer = answer; q.IsGate && answer.Approved != nil && *answer.Approved {
		c.ApprovedFor, c.ApprovedBy = new(c.Target), answer.By
		if answer.Grant != nil {
			s.grants = append(s.grants, &grant{Allowance: policy.NewAllowance(*answer.Grant), id: q.ID, tool: c.Tool, target: c.Target, taint: len(c.Taint), asked: q.place})
		}
	}
	s.closeQuestion(c)
}

func (s *State) closeQuestion(c *Call) {
	if q := c.Question; q != nil {
		if q.HoldsTool() {
			s.ClosedGates++
		}
		s.Dropped += len(q.Payload)
		c.Question, q.Payload, s.Open = nil, nil, Remove(s.Open, q)
	}
}

func (s *State) applyResult(c *Call, e *journal.Entry) {
	result := *e.Result // a copy, so that Evict leaves the entry alone
	c.Result, c.EndedAt = &result, e.At
	s.Pending--
	s.taint(result.Taint...)
	for _, row := range c.rows {
		row.resolve()
	}
	if c.Question != nil {
		c.Question.expired = c.Question.ExpiresAt <= e.At
		s.closeQuestion(c)
	}
	if c.Op == sandbox.OpTool && isUnknown(&result) {
		s.unknown[c.key()], s.OutcomeUnknown = true, true
	}
	if c.Decision.Write && c.Status() == protocol.CallSucceeded {
		s.countWrite(c.Tool)
	}
	if len(c.Args) > maxShownArguments {
		s.Dropped += len(c.Args)
		c.Args = nil
	}
	if c.Run != nil {
		s.Runs = Remove(s.Runs, c.Run)
	}
	if c == s.Root {
		return
	}
	c.Parent.Waiting--
	r := c.Parent.Run
	switch c.Op {
	case sandbox.OpTimer:
		s.Timers = Remove(s.Timers, c)
		if r.Timers--; c.Sleeps {
			r.Sleeps--
		}
	case sandbox.OpApproval:
		r.Approvals--
	}
	if r != nil && !result.Withdrawn {
		r.Results, r.Clock = append(r.Results, c), result.Clock
	}
}

func (s *State) taint(sources ...string) {
	for _, source := range sources {
		if !slices.Contains(s.Taint, source) {
			s.Taint = append(s.Taint, source)
		}
	}
}

// insertByTime puts item after all those that are due no later.
func insertByTime[T any](items []T, item T, due func(T) int64) []T {
	at, _ := slices.BinarySearchFunc(items, due(item)+1, func(other T, after int64) int { return cmp.Compare(due(other), after) })
	return slices.Insert(items, at, item)
}
