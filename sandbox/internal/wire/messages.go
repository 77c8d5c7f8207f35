package wire

import (
	"math"

	"github.com/fermata/fermata/protocol"
)

// A Message is a pointer to one of the types below.
//
// A worker sends [Ready] once. A step is then a [Run] from the server, any other
// messages from the worker, and a [Done]. Each [Query] waits for its [Names].
type Message interface {
	kind() kind
	fields(*coder)
}

type kind byte

const (
	kindReady kind = iota + 1
	kindRun
	kindQuery
	kindNames
	kindLog
	kindProgress
	kindCall
	kindCompiled
	kindReturned
	kindDone
)

func newMessage(k kind) Message {
	switch k {
	case kindReady:
		return new(Ready)
	case kindRun:
		return new(Run)
	case kindQuery:
		return new(Query)
	case kindNames:
		return new(Names)
	case kindLog:
		return new(Log)
	case kindProgress:
		return new(Progress)
	case kindCall:
		return new(Call)
	case kindCompiled:
		return new(Compiled)
	case kindReturned:
		return new(Returned)
	case kindDone:
		return new(Done)
	}
	return nil
}

// Ready says that a worker has confined itself, and how.
type Ready struct{ Guards []Guard }

// A Guard is one layer of confinement.
type Guard struct {
	Name   string
	Active bool
	Detail string
}

func (*Ready) kind() kind { return kindReady }
func (m *Ready) fields(c *coder) {
	list(c, &m.Guards, func(c *coder, g *Guard) {
		text(c, &g.Name)
		flag(c, &g.Active)
		text(c, &g.Detail)
	})
}

// Run asks for a step of a VM, which is a new one if there is a Script.
type Run struct {
	VM      int
	Keep    []int // the worker first drops all VMs but these
	Held    int64 // estimated bytes that those VMs hold, including these results
	Script  *Script
	Results []Result
	Budget  int64 // nanoseconds
}

// A Script is what a fresh VM starts from.
type Script struct {
	Source   string
	Compiled []byte
	Context  []byte
	Clock    int64
	Draws    []Draws // the last never runs out
}

// Draws are the first Count random words of a 32-byte seed.
type Draws struct {
	Seed  []byte
	Count uint64
}

// CodeValueNeeded is the code of a script that needs a real value but has a placeholder. The message says what it did with it.
const CodeValueNeeded protocol.Code = "VALUE_NEEDED"

// Lenient is the number of a placeholder that never stops its script.
const Lenient = -1

// A Result settles a [Call].
type Result struct {
	Seq         int
	Value       []byte
	Err         *protocol.Error
	Clock       int64
	Placeholder int
}

func (*Run) kind() kind { return kindRun }
func (m *Run) fields(c *coder) {
	number(c, &m.VM)
	list(c, &m.Keep, number)
	number(c, &m.Held)
	optional(c, &m.Script, func(c *coder, s *Script) {
		text(c, &s.Source)
		text(c, &s.Compiled)
		text(c, &s.Context)
		number(c, &s.Clock)
		list(c, &s.Draws, func(c *coder, d *Draws) {
			text(c, &d.Seed)
			number(c, &d.Count)
		})
	})
	list(c, &m.Results, func(c *coder, r *Result) {
		number(c, &r.Seq)
		text(c, &r.Value)
		optional(c, &r.Err, problem)
		number(c, &r.Clock)
		number(c, &r.Placeholder)
	})
	number(c, &m.Budget)
}

// A Query asks about the names under api.
type Query struct {
	Source string
	Name   string
	List   bool

	Tentative bool
}

func (*Query) kind() kind { return kindQuery }
func (m *Query) fields(c *coder) {
	text(c, &m.Source)
	text(c, &m.Name)
	flag(c, &m.List)
	flag(c, &m.Tentative)
}

// Names answers a [Query].
type Names struct {
	Found       bool
	Tool        string
	Names       []string
	Unavailable *protocol.Error
	Budget      int64 // nanoseconds left in the step; the query's own time is not counted
}

func (*Names) kind() kind { return kindNames }
func (m *Names) fields(c *coder) {
	flag(c, &m.Found)
	text(c, &m.Tool)
	list(c, &m.Names, text)
	optional(c, &m.Unavailable, problem)
	number(c, &m.Budget)
}

// A Log is a line that the script wrote.
type Log protocol.LogEntry

func (*Log) kind() kind { return kindLog }
func (m *Log) fields(c *coder) {
	text(c, &m.Level)
	text(c, &m.Message)
}

// Progress is a report that the script made.
type Progress protocol.Progress

func (*Progress) kind() kind { return kindProgress }
func (m *Progress) fields(c *coder) {
	text(c, &m.Message)
	optional(c, &m.Fraction, func(c *coder, f *float64) {
		bits := math.Float64bits(*f)
		number(c, &bits)
		*f = math.Float64frombits(bits)
	})
}

// A Call is something that the script waits for.
type Call struct {
	Seq  int
	Op   string
	Tool string
	Args []byte
	Line int
}

func (*Call) kind() kind { return kindCall }
func (m *Call) fields(c *coder) {
	number(c, &m.Seq)
	text(c, &m.Op)
	text(c, &m.Tool)
	text(c, &m.Args)
	number(c, &m.Line)
}

// Compiled holds what a later [Script] can start from.
type Compiled struct{ Data []byte }

func (*Compiled) kind() kind        { return kindCompiled }
func (m *Compiled) fields(c *coder) { text(c, &m.Data) }

// Returned holds the script's result, which is nil for undefined.
type Returned struct{ Value []byte }

func (*Returned) kind() kind        { return kindReturned }
func (m *Returned) fields(c *coder) { text(c, &m.Value) }

// Done ends a step.
type Done struct {
	Cleared   []int
	Unhandled *protocol.Error
	Failure   *protocol.Error
	Drawn     uint64
	Over      bool // no result can make the script run again, and its VM is gone
}

func (*Done) kind() kind { return kindDone }
func (m *Done) fields(c *coder) {
	list(c, &m.Cleared, number)
	optional(c, &m.Unhandled, problem)
	optional(c, &m.Failure, problem)
	number(c, &m.Drawn)
	flag(c, &m.Over)
}
