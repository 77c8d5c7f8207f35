// Package journal defines what is stored of an execution, and its format.
//
// The format is a promise: what one release wrote, every later one reads. Add fields;
// never rename one or change its meaning.
package journal

import (
	"encoding/json"

	"github.com/fermata/fermata/internal/observe/traceparent"
	"github.com/fermata/fermata/protocol"
	"github.com/fermata/fermata/sandbox"
)

// Format is the version of the entries that this release writes.
const Format = 1

// An Entry is one fact about an execution. Exactly one field from Start to Restored is set.
type Entry struct {
	At int64 `json:"at"`
	// Call is the path of the call that the entry is about: "" is the execution itself,
	// "3" its third call, and "3.1" the first request made while serving that one.
	Call string `json:"call,omitempty"`

	Start    *Start          `json:"start,omitzero"`
	Compiled []byte          `json:"compiled,omitzero"`
	Lookup   *Lookup         `json:"lookup,omitzero"`
	Event    *protocol.Event `json:"event,omitzero"`
	Request  *Request        `json:"request,omitzero"`
	Decision *Decision       `json:"decision,omitzero"`
	Question *Question       `json:"question,omitzero"`
	Answer   *Answer         `json:"answer,omitzero"`
	Sent     bool            `json:"sent,omitzero"`     // the call may have been sent; committed before sending
	Unsent   bool            `json:"unsent,omitzero"`   // it did not run after all
	Renamed  string          `json:"renamed,omitempty"` // the real name of a tool that the request named by an alias
	Result   *Result         `json:"result,omitzero"`
	Progress *Progress       `json:"progress,omitzero"`
	Attempt  *Attempt        `json:"attempt,omitzero"`
	// EarlyRead is a read that looking ahead made. It is no call of the script, and is kept for the audit.
	EarlyRead  *Request    `json:"earlyRead,omitzero"`
	Plan       *Plan       `json:"plan,omitzero"`
	PlanAnswer *PlanAnswer `json:"planAnswer,omitzero"`
	// Normalized replaces the request's arguments. A replay still compares against the originals.
	Normalized json.RawMessage   `json:"normalized,omitzero"`
	Checked    *protocol.Checked `json:"checked,omitzero"` // written after the execution has ended
	// Restored says that the journal is a backup's copy: the original may have gone further.
	Restored bool `json:"restored,omitzero"`
}

// Start is the first entry: everything that the execution was asked to do.
type Start struct {
	Format  int             `json:"format"`
	Sandbox int             `json:"sandbox"` // [sandbox.Version]
	Program Program         `json:"program"`
	Caller  protocol.Caller `json:"caller"`
	Seed    sandbox.Seed    `json:"seed"`
	Clock   int64           `json:"clock"`
	Timeout int64           `json:"timeout"`
	// Memory and LLMCalls, if set, lower the server's limits.
	Memory   int64 `json:"memory,omitzero"`
	LLMCalls *int  `json:"llmCalls,omitzero"`

	// DryRun says that the execution only makes a plan, and does not really run the program.
	DryRun bool `json:"dryRun,omitzero"`

	Pausable bool                    `json:"pausable"`
	Services protocol.ClientServices `json:"services,omitzero"`
	// AnyService makes every callback pause, declared or not.
	AnyService bool                      `json:"anyService,omitzero"`
	Tools      []protocol.ToolDefinition `json:"tools,omitempty"`
	ToolRules  *protocol.ToolRules       `json:"toolRules,omitzero"`

	// Trace is the W3C trace context of the starting request.
	Trace traceparent.Place `json:"trace,omitzero"`

	// Taint is inherited from the executions whose results the program was given.
	Taint []string `json:"marks,omitempty"`

	Inheritance *Inheritance `json:"inheritance,omitzero"`
}

// An Inheritance is what a continuation takes over from an ended execution.
type Inheritance struct {
	From  string          `json:"from"`
	Draws []sandbox.Draws `json:"draws,omitempty"`
	Taint []string        `json:"marks,omitempty"`
	Calls []Recorded      `json:"calls,omitempty"` // in the order their results came
	// ToolRules are those of the earlier requests, which still hold.
	ToolRules []*protocol.ToolRules `json:"toolRules,omitempty"`
	// Restored says that the earlier execution came from a backup. See [Entry].
	Restored bool `json:"restored,omitzero"`
}

// Size is about how many bytes i takes. It is 0 for nil.
func (i *Inheritance) Size() (size int) {
	for n := 0; i != nil && n < len(i.Calls); n++ {
		c := &i.Calls[n]
		size += len(c.Args) + (&Entry{Normalized: c.Normalized, Result: &c.Result}).Size()
	}
	return size
}

// Recorded is a call of an earlier execution.
type Recorded struct {
	Op    sandbox.Op      `json:"op"`
	Tool  string          `json:"tool,omitempty"`
	Args  json.RawMessage `json:"args"`
	Write bool            `json:"write,omitzero"`
	// Normalized is what was sent, if that was not Args.
	Normalized json.RawMessage `json:"normalized,omitzero"`
	// ID is set on a call that ran children. Each call of those children has the same value in Within.
	ID     string `json:"id,omitempty"`
	Within string `json:"within,omitempty"`
	// Script is [Scope.Script] of the program that made the call.
	Script string `json:"script,omitempty"`
	// Completed says that a matching call gets Result instead of running.
	Completed bool   `json:"completed,omitzero"`
	Result    Result `json:"result"`
}

// A Lookup fixes what a name means for the rest of the execution.
type Lookup struct {
	Query sandbox.Query `json:"query"`
	Scope string        `json:"scope,omitempty"` // tells apart the programs that see fewer tools
	Names sandbox.Names `json:"names"`
}

// The ops of the requests that a tool makes while it runs.
const (
	OpAsk sandbox.Op = "ask" // a callbacks.Question
	OpRun sandbox.Op = "run" // a [Program], as a child execution
)

// OpModel is a loop's call of a model. Its arguments stand for a prompt that is not stored.
const OpModel sandbox.Op = "model"

// A Request opens a call.
type Request struct {
	Op   sandbox.Op      `json:"op"`
	Tool string          `json:"tool,omitempty"`
	Args json.RawMessage `json:"args"`
	Line int             `json:"line,omitzero"`
	Due  int64           `json:"due,omitzero"` // of a timer
	// Sleeps says that the timer is that of atp.sleep, whose time is free.
	Sleeps bool `json:"sleeps,omitzero"`
	// Matches is the 1-based index of the matching call in [Inheritance.Calls], or 0.
	Matches int `json:"matches,omitzero"`
}

// A Decision is what policy said about a tool call. It is taken again after a pause.
type Decision struct {
	Action    string `json:"action"` // allow, ask or block
	Reason    string `json:"reason,omitempty"`
	Write     bool   `json:"write,omitzero"`
	Sensitive bool   `json:"sensitive,omitzero"`
	// Grant is the callback whose grant this call uses up, or the plan that has it as a row.
	Grant       string `json:"grant,omitempty"`
	Destination string `json:"destination,omitempty"`
	// Effect is the tool's operation type and fingerprint, if the call writes or asks.
	Effect string `json:"effect,omitempty"`
	// Script and Allow are set for an [Inside] tool: its name, and its rights when the call was decided.
	Script string           `json:"script,omitempty"`
	Allow  []protocol.Right `json:"allow,omitempty"`
	// Model is set, to the type of question, if the call goes to the server's model and not to a tool.
	Model protocol.CallbackType `json:"model,omitempty"`
}

// A Question is a callback that a call waits on.
type Question struct {
	ID        string                `json:"id"`
	Type      protocol.CallbackType `json:"type"`
	Operation string                `json:"operation"`
	Payload   json.RawMessage       `json:"payload"`
	ExpiresAt int64                 `json:"expiresAt"`
}

// An Answer closes a call's question. What the script gets follows as a [Result].
type Answer struct {
	By       string          `json:"by"`
	Actor    string          `json:"actor,omitempty"`   // who acted for By
	Approved *bool           `json:"approved,omitzero"` // of an approval
	Reason   string          `json:"reason,omitempty"`
	Grant    *protocol.Grant `json:"grant,omitzero"`
}

// A Result settles a call. Results reach a script in the order of their entries.
type Result struct {
	Value json.RawMessage `json:"value,omitzero"`
	Err   *protocol.Error `json:"error,omitzero"`
	Clock int64           `json:"clock,omitzero"`
	// Taint are the sources whose sensitive data it may hold.
	Taint []string `json:"marks,omitempty"`

	Withdrawn bool `json:"withdrawn,omitzero"` // given up, and delivered to nobody
	Reused    bool `json:"reused,omitzero"`    // taken from the inheritance
	Omitted   bool `json:"omitted,omitzero"`   // Value was not worth storing

	// How the execution itself ended, and who cancelled it.
	Status protocol.Status `json:"status,omitempty"`
	By     string          `json:"by,omitempty"`
	Actor  string          `json:"actor,omitempty"` // who acted for By
}

// Progress is how far a program had come at a commit.
type Progress struct {
	// Steps is 1 for the program's start, plus 1 for each result that it has taken. All their effects are journalled.
	Steps int    `json:"steps"`
	Drawn uint64 `json:"drawn,omitzero"`
	// Microseconds of the time budget: in all, and on compute alone.
	Spent    int64 `json:"spent"`
	Computed int64 `json:"computed"`
}

// An Attempt is committed before resuming an execution whose process died while working on it. See package crashloop.
type Attempt struct {
	// Headway is how far the execution had come. Attempts with less headway no longer count as failures.
	Headway int `json:"headway"`
	// Alone says that the dead process had no other stored execution at work.
	Alone bool `json:"alone,omitzero"`
	// Isolated says that it is the only repeated attempt under way in its process.
	Isolated bool `json:"isolated,omitzero"`
}

// Size is about how many bytes e takes.
func (e *Entry) Size() int {
	size := 64 + len(e.Compiled) + len(e.Normalized)
	switch {
	case e.Start != nil:
		size += len(e.Start.Program.Code) + len(e.Start.Program.Context)
	case e.Lookup != nil:
		size += len(e.Lookup.Query.Source) + len(e.Lookup.Query.Name) + 32*len(e.Lookup.Names.Names)
	case e.Event != nil && e.Event.Log != nil:
		size += len(e.Event.Log.Message)
	case e.Event != nil:
		size += len(e.Event.Data)
	case e.Request != nil:
		size += len(e.Request.Args)
	case e.EarlyRead != nil:
		size += len(e.EarlyRead.Args)
	case e.Plan != nil:
		for i := range e.Plan.Rows {
			size += e.Plan.Rows[i].Size()
		}
	case e.Question != nil:
		size += len(e.Question.Payload)
	case e.Result != nil && e.Result.Err != nil:
		size += len(e.Result.Err.Message) + len(e.Result.Err.Data)
	case e.Result != nil:
		size += len(e.Result.Value)
	}
	return size
}
