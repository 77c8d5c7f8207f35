package console

import (
	"math"
	"slices"
	"time"

	"github.com/fermata/fermata/internal/agent"
	"github.com/fermata/fermata/internal/engine/history"
	"github.com/fermata/fermata/protocol"
)

const (
	maxCards       = 25 // the rest appear as these are answered
	maxEvents      = 500
	maxUnknown     = 20
	maxResultBytes = 64 << 10
)

// A Run is an execution as its own page and the playground show it.
type Run struct {
	*history.Trace
	Frame     *Frame
	Cards     []*Card
	MoreCards int
	Forecast  *Plan // of a dry run
	Agent     *AgentRun
	Waterfall Waterfall
	Unknown   []*history.Span
	Code      []Line
	Progress  *protocol.Progress
	Elapsed   int64

	Log        []LogLine
	EarlierLog int
	LongResult bool
	// Whole is the address that shows the log and the result uncut.
	Whole string
}

// An AgentRun is what an execution has in place of a script.
type AgentRun struct {
	ID, Name string
	Input    agent.Input
}

// A LogLine is a log entry or a report of progress.
type LogLine struct {
	protocol.LogEntry
	After int64 // milliseconds since the execution started
}

func (v *view) execution() error {
	frame := v.frame("executions", "Execution")
	run, err := v.runOf(&frame, v.r.PathValue("id"))
	if err != nil {
		return err
	}
	return v.show("execution", frame, run)
}

func (v *view) runOf(frame *Frame, id string) (*Run, error) {
	trace, err := v.Engine.Trace(v.ctx(), v.caller, id)
	if err != nil {
		return nil, err
	}
	whole, failedAt := v.query("whole") != "", 0
	if trace.ErrorInfo != nil {
		failedAt = trace.ErrorInfo.Line
	}
	run := &Run{
		Trace: trace, Frame: frame, Code: linesOf(trace.Program.Code, failedAt), Elapsed: trace.EndedAt - trace.CreatedAt,
		LongResult: !whole && len(trace.Result) > maxResultBytes, Whole: v.hereWith("whole", "1"),
	}
	run.Cards, run.MoreCards = v.cardsWithPlan(frame, trace, questions(trace), room{maxCards, math.MaxInt, math.MaxInt})
	if trace.Plan != nil {
		run.Forecast = planOf(trace.Plan, math.MaxInt)
	}
	if id, name, input, isAgent := agent.Behind(trace.Program); isAgent {
		run.Agent = &AgentRun{id, name, input}
	}
	run.Waterfall = v.waterfall(trace, time.Now().UnixMilli())
	for _, span := range trace.Spans {
		if span.IsTool && span.Status == protocol.CallUnknown && len(run.Unknown) < maxUnknown {
			run.Unknown = append(run.Unknown, span)
		}
	}
	run.addLog(whole)
	return run, nil
}

func (r *Run) addLog(whole bool) {
	for _, event := range r.Events {
		line := LogLine{After: event.At - r.CreatedAt}
		if event.Log != nil {
			line.LogEntry = *event.Log
		} else if event.Progress != nil {
			r.Progress, line.LogEntry = event.Progress, protocol.LogEntry{Level: "progress", Message: event.Progress.Message}
		}
		r.Log = append(r.Log, line)
	}
	if !whole {
		r.EarlierLog = max(len(r.Log)-maxEvents, 0)
		r.Log = slices.Delete(r.Log, 0, r.EarlierLog)
	}
}
