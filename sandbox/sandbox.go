// Package sandbox runs scripts in confined worker processes.
//
// Source and results go in; calls, logs and an outcome come out. A script is a pure
// function of its [Script] and the [Result]s delivered to it, in order, so delivering them
// again to a fresh [VM] rebuilds it. The package knows no tools, storage or HTTP.
//
// A worker is a copy of the running program, which this package's init takes over.
// Importing the package is all that embedding takes.
package sandbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/fermata/fermata/protocol"
	"github.com/fermata/fermata/sandbox/internal/wire"
)

// Version changes whenever a script could observe a difference in the sandbox. A script keeps the
// behaviour of the version that it began under, which [Step.Compiled] records.
const Version = wire.SandboxVersion

// A Script is everything that a run depends on, besides its results.
type Script struct {
	Source string
	// Compiled is a [Step.Compiled] of an earlier run of Source. With it, a replay
	// does not depend on today's compiler.
	Compiled []byte
	Context  json.RawMessage // an object, or nil
	Clock    int64           // milliseconds since the epoch, until the first result
	Memory   int64           // bytes; default 512 MiB
	// Random values come from each of Inherited in turn, and then from Seed.
	Inherited []Draws
	Seed      Seed
	// Owner identifies the user, so that workers are shared fairly. The script cannot see it.
	Owner string
	// Shared lets the script share a worker with other such scripts of its owner.
	Shared bool
}

// A Seed is the secret source of a script's random values.
type Seed [32]byte

// Draws are the first Count random words of a seed.
type Draws struct {
	Seed  Seed   `json:"seed"`
	Count uint64 `json:"count"`
}

// An Op is what a call asks for: a tool, a timer, or a method of atp such as "cache.get".
//
// A method's arguments are the array of those that the script gave. The exceptions are
// "embedding.embed" and "embedding.search", which take a [protocol.EmbeddingRequest] for one text.
type Op string

// The ops that the server treats specially.
const (
	OpTool     Op = wire.OpTool  // its arguments are an object
	OpTimer    Op = wire.OpTimer // see [Call.Timer]
	OpApproval Op = "approval.request"
	OpResult   Op = "results.get"
)

// A Call is something that the script waits for.
type Call struct {
	Seq  int // counts from 1, with no gaps
	Op   Op
	Tool string          // for OpTool, the [Names.Tool] that a lookup gave
	Args json.RawMessage // valid, and within [protocol.CheckValue]
	Line int             // the line in the source, or 0
}

// A Result settles a call. A result for a timer that the script has cleared is ignored.
type Result struct {
	Seq   int
	Value json.RawMessage // nil is undefined
	Err   *protocol.Error // thrown if set
	Clock int64           // what the clock reads until the next result
	// Placeholder, if not 0, gives the script the placeholder with that number instead of Value. Whatever the script reads
	// from it appears in later calls' arguments as a marker. Such a VM is only good for looking ahead.
	Placeholder int
	// Load, if set, fetches Value just before delivery, so that a replay need not hold all results in memory. Its time does
	// not count against the budget, and its error becomes the step's error.
	Load func() (json.RawMessage, error)
}

// Lenient is a [Result.Placeholder] that refers to no call, and never stops the script: it is NaN as a number, and has one item.
const Lenient = wire.Lenient

// CodeValueNeeded is the code of a [Step.Failure] when the script needs a real value but has a placeholder. The message
// says what the script did with it, such as "iterates over".
const CodeValueNeeded = wire.CodeValueNeeded

// A Step is what a script did before it had nothing left to do but wait.
type Step struct {
	Calls   []Call
	Cleared []int // timers that the script no longer wants, perhaps among Calls

	// Returned is set in the one step in which the script returns. It can still
	// take results after that, for calls that it did not await.
	Returned bool
	Value    json.RawMessage // nil is undefined
	// Unhandled is the first rejection that has no handler so far. A later step may add one.
	Unhandled *protocol.Error
	// Failure is final: a syntax error, an uncaught exception, or a limit.
	Failure *protocol.Error

	// Compiled is set by a first step that made calls, if Script.Compiled was not.
	Compiled []byte
	// Drawn counts the random words used since the script began.
	Drawn uint64
	// Took is the step's duration, without the wait for a worker or the time in [Host.Lookup].
	Took time.Duration
}

// A Host serves a script during a step, on the goroutine that asked for the step.
type Host interface {
	// Lookup must always give the same answer to the same query, for as long as the script can be replayed. It may block, at
	// no cost to the step's budget, but must return when the step's context ends.
	Lookup(query Query) Names
	// Emit receives a log or progress event. A replay emits the same ones again.
	Emit(event protocol.Event)
}

// A Query asks about a property of api (Source alone) or of api.<Source> (with Name).
// With List it asks for all the properties of api (no Source) or of api.<Source>.
type Query struct {
	Source string `json:"source,omitempty"`
	Name   string `json:"name,omitempty"`
	List   bool   `json:"list,omitzero"`
	// Tentative marks a query made before the script begins. If the source is down, a later query may get another answer.
	Tentative bool `json:"-"`
}

// Names answers a [Query].
type Names struct {
	Found bool   `json:"found,omitzero"`
	Tool  string `json:"tool,omitempty"` // the tool's full name, if the query had a Name
	// Names are the listing or, if nothing was found, the nearest names.
	Names []string `json:"names,omitempty"`
	// Unavailable says that the source exists but is down. The script's read or listing throws it.
	Unavailable *protocol.Error `json:"unavailable,omitzero"`
}

// Errors after which a script can be rebuilt by replay.
var (
	ErrEvicted    = errors.New("sandbox: the worker was needed for another script")
	ErrCrowded    = fmt.Errorf("%w: memory ran out in a shared worker, so replay it alone", ErrEvicted)
	ErrWorkerLost = errors.New("sandbox: the worker died for no fault of the script")
)
