package state

import (
	"cmp"
	"hash/maphash"
	"slices"
	"strconv"
	"strings"

	"github.com/fermata/fermata/callbacks"
	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/protocol"
	"github.com/fermata/fermata/sandbox"
)

// A Call is anything that a program or a tool waits for. Calls form a tree.
type Call struct {
	journal.Request // long Args are dropped once it has a result
	// ID is its path in the tree, such as "3.1". Seq is the last part.
	ID                 string
	Seq                int
	Parent             *Call
	StartedAt, EndedAt int64
	Taint              []string // of the execution, when the call was made
	Alias              string   // what the script called the tool, if that was not its name
	Normalized         bool     // Args are no longer as the script gave them

	Decision    journal.Decision
	Target      Target  // of Decision
	ApprovedFor *Target // nil unless a person or a grant approved it
	ApprovedBy  string
	Question    *Question // the open one
	LastAsked   *Question // open or not
	Links       int       // how many of its questions asked for an account link
	// CountedAsLLM says that it is among [protocol.Stats.LLMCalls].
	CountedAsLLM bool
	Sent         bool // it may have reached its tool
	Result       *journal.Result
	Evicted      bool // Result.Value is only on disk

	Inner   []*Call // the calls made while serving it
	Waiting int     // how many of Inner have no result
	Run     *Run    // set if it is a program

	digest uint64 // hash of the original Args
	index  int    // among all the execution's calls
	rows   []*Row // the plan rows matched to this call, at most one per plan
}

// A Run is a program of the execution: its script, or a child.
type Run struct {
	Call     *Call
	Program  journal.Program
	Compiled []byte
	// Started is the program's clock before its first result, and Clock after its last.
	Started, Clock int64
	Results        []*Call // in the order that the program gets them
	Events         int
	// Timers and Approvals count its open calls of those kinds, which its return withdraws.
	Timers, Approvals int
	Sleeps            int // how many of Timers are of atp.sleep
	Progress          journal.Progress
}

// A Question is a callback, open or closed. A closed one has no Payload.
type Question struct {
	callbacks.Question
	ID                 string
	Call               *Call
	AskedAt, ExpiresAt int64
	IsGate             bool // it is policy's request to approve the call

	place   int // how many questions were asked before it
	answer  *journal.Answer
	expired bool
}

// IsOpen reports whether q still waits for an answer.
func (q *Question) IsOpen() bool { return q.Call.Question == q }

// A Verdict is how a question was closed.
type Verdict string

// The verdicts.
const (
	Granted   Verdict = "granted" // approved or, if it was no approval, answered
	Refused   Verdict = "refused"
	Expired   Verdict = "expired"
	Withdrawn Verdict = "withdrawn"
)

// Verdict returns how q was closed. q must not be open.
func (q *Question) Verdict() Verdict {
	switch {
	case q.expired:
		return Expired
	case q.answer == nil:
		return Withdrawn
	case q.answer.Approved != nil && *q.answer.Approved, q.Type != protocol.CallbackApproval && (q.Call.Result == nil || q.Call.Result.Err == nil):
		return Granted
	}
	return Refused
}

// NeedPerson reports whether any of the questions is an approval or an account link.
func NeedPerson(questions []*Question) bool {
	return slices.ContainsFunc(questions, func(q *Question) bool { return q.Type.NeedsPerson() })
}

var digestSeed = maphash.MakeSeed()

func digest(args []byte) uint64 { return maphash.Bytes(digestSeed, args) }

// Is reports whether c was made with this op, tool and arguments, even if it has dropped those.
func (c *Call) Is(op sandbox.Op, tool string, args []byte) bool {
	return c.Op == op && cmp.Or(c.Alias, c.Tool) == tool && c.digest == digest(args)
}

// callKey is equal for calls that would have the same effect.
func callKey(op sandbox.Op, tool string, args []byte) string {
	return string(op) + " " + strconv.Quote(tool) + codec.Sorted(args)
}

func (c *Call) key() string { return callKey(c.Op, c.Tool, c.Args) }

// InnerID is the id of c's inner call number seq.
func (c *Call) InnerID(seq int) string { return strings.TrimPrefix(c.ID+"."+strconv.Itoa(seq), ".") }

// Name is the tool's full name, or else the op.
func (c *Call) Name() string { return cmp.Or(c.Tool, string(c.Op)) }

// Source is that of the call's tool.
func (c *Call) Source() string { return sourceOf(c.Tool) }

// Scope limits the tools of the program that made c. It is nil for none.
func (c *Call) Scope() *journal.Scope { return c.Parent.InnerScope() }

// InnerScope is the [Call.Scope] of the calls inside c.
func (c *Call) InnerScope() *journal.Scope {
	if c.Run == nil {
		return nil
	}
	return c.Run.Program.Scope
}

// Script returns the name of the nearest saved script or agent that c is inside, or "".
func (c *Call) Script() string {
	for c = c.within(); c != nil; c = c.within() {
		if c.Decision.Destination == journal.Inside {
			return c.Tool
		}
	}
	return ""
}

func isUnknown(r *journal.Result) bool {
	return r.Err != nil && r.Err.Code == protocol.CodeOutcomeUnknown
}

func sourceOf(tool string) string {
	source, _, _ := strings.Cut(tool, ".")
	return source
}
