// Package state folds a journal into the state of an execution.
//
// [State.Apply] is the only way to change it, whether an entry was just made or read back from
// disk. The package does no I/O, reads no clock and starts no goroutine.
package state

import (
	"encoding/json"
	"math"
	"slices"
	"time"

	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/protocol"
	"github.com/fermata/fermata/sandbox"
)

// A State is a journal's entries, applied in order. Its fields are for reading.
type State struct {
	ID    string
	Start *journal.Start
	// Size is the journal's size in bytes. Dropped is how much of that the state no longer holds.
	Size, Dropped int

	Root    *Call            // the execution itself
	Calls   map[string]*Call // by id
	Pending int              // calls with no result, the root included
	Runs    []*Run           // the programs that have not ended
	Timers  []*Call          // soonest first

	Questions map[string]*Question // by id
	Open      []*Question          // soonest to expire first

	Lookups   map[LookupKey]sandbox.Names
	Notes     []Note
	Taint     []string              // the sources whose sensitive data has come in
	ToolRules []*protocol.ToolRules // the request's own, and those that it inherited
	Reusable  Reusable
	Restores  int // how often the journal was restored from a backup
	// ClosedGates counts the questions about tool calls that have been answered, or have ended otherwise.
	ClosedGates int
	// Foresight counts the entries that looking ahead has written. They are not progress of the script.
	Foresight int
	PlansMade int
	Stats     protocol.Stats
	// OutcomeUnknown says that the outcome of one of this execution's writes was lost.
	OutcomeUnknown bool
	Checked        *protocol.Checked

	toolCalls []*Call
	sources   []string        // of the tool calls, inherited ones included
	reviewed  []string        // the tools that scripts with rights have called, inherited ones included
	unknown   map[string]bool // the keys of writes whose outcome was lost, inherited ones included
	writes    []writeCount    // of those that succeeded
	grants    []*grant
	plans     []*Plan // those that were answered, and the latest
	logs      []protocol.LogEntry
	logBytes  int
}

// A LookupKey is a script's question about the names in api. Programs with no scope share their answers.
type LookupKey struct {
	sandbox.Query
	Scope string
}

// A Note is the Data of an event that a Go loop emitted. No script or tool can make one.
type Note struct {
	Data   json.RawMessage
	At     int64
	Nested bool // it is from a child, and not the execution's own program
}

// New returns the state of an empty journal.
func New(id string) *State {
	return &State{
		ID: id, Calls: map[string]*Call{}, Questions: map[string]*Question{},
		Lookups: map[LookupKey]sandbox.Names{}, unknown: map[string]bool{},
	}
}

// Fold returns the state after entries.
func Fold(id string, entries []journal.Entry) *State {
	s := New(id)
	for i := range entries {
		s.Apply(&entries[i])
	}
	return s
}

// Timeout is the execution's time budget.
func (s *State) Timeout() time.Duration { return time.Duration(s.Start.Timeout) * time.Millisecond }

// Evict drops a stored result's value from memory. A replay must read it from the journal again.
func (s *State) Evict(c *Call) {
	s.Dropped += len(c.Result.Value)
	c.Result.Value, c.Evicted = nil, true
}

// NextDue is when the next timer fires or question expires, in milliseconds since the epoch.
func (s *State) NextDue() int64 {
	due := int64(math.MaxInt64)
	if len(s.Timers) > 0 {
		due = s.Timers[0].Due
	}
	if len(s.Open) > 0 {
		due = min(due, s.Open[0].ExpiresAt)
	}
	return due
}

// RuleList returns a request's rules, which may be nil, as a list.
func RuleList(rules *protocol.ToolRules) []*protocol.ToolRules {
	if rules == nil {
		return nil
	}
	return []*protocol.ToolRules{rules}
}

// Remove deletes item from items. It is quickest for the first one, which is the usual case.
func Remove[T comparable](items []T, item T) []T {
	switch i := slices.Index(items, item); i {
	case -1:
		return items
	case 0:
		return items[1:]
	default:
		return slices.Delete(items, i, i+1)
	}
}
