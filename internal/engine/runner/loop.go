package runner

import (
	"cmp"
	"context"
	"encoding/json"
	"iter"
	"time"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/protocol"
	"github.com/fermata/fermata/sandbox"
)

// A Loop is a program written in Go. Like a script it is replayed, so it must depend only
// on its input and on what it gets through its context, and must not block on anything else.
type Loop func(loop *LoopContext, input json.RawMessage) (json.RawMessage, error)

// A LoopContext is how a [Loop] makes calls and reads the clock.
type LoopContext struct {
	sandbox.Host
	// Clock is the journalled time, in milliseconds since the epoch.
	Clock int64

	made       int
	results    map[int]sandbox.Result
	step       sandbox.Step
	yield      func(struct{}) bool
	modelCalls map[int]*ModelCall // of this step
}

// A ModelCall is a [Loop]'s call of a model. It is not journalled, since its prompt repeats
// all that came before: after a restart, a replay of the loop makes it again.
type ModelCall struct {
	// Destination identifies where the prompt is sent. An approval is valid only for that destination.
	Destination string
	// Source is the model's name in the policy's trust settings.
	Source string
	// Shown returns an object for the person who must let sensitive data go there.
	Shown func() json.RawMessage
	// Answer must set its own deadline. It is called again if a crash loses its result.
	Answer protocol.Handler
}

// Call starts a call, and returns its number for [LoopContext.Await].
func (l *LoopContext) Call(op sandbox.Op, tool string, args json.RawMessage) int {
	if err := journal.CheckValue("the input of "+cmp.Or(tool, string(op)), args, protocol.CodeInvalidArguments); err != nil {
		refused := -1 - len(l.results) // a number that no call has
		l.results[refused] = sandbox.Result{Err: err}
		return refused
	}
	l.made++
	l.step.Calls = append(l.step.Calls, sandbox.Call{Seq: l.made, Op: op, Tool: tool, Args: codec.MustMarshal(args)})
	return l.made
}

// CallModel is Call for a model. The journal has args, which must differ whenever the prompt does.
func (l *LoopContext) CallModel(args json.RawMessage, call ModelCall) int {
	seq := l.Call(journal.OpModel, "", args)
	l.modelCalls[seq] = &call
	return seq
}

// TakeModelCalls returns, by number, the model calls of a machine's last step.
func TakeModelCalls(m Machine) map[int]*ModelCall {
	loop, isLoop := m.(*loopMachine)
	if !isLoop {
		return nil
	}
	calls := loop.modelCalls
	loop.modelCalls = map[int]*ModelCall{}
	return calls
}

// dropped is the panic that unwinds a loop when it leaves memory.
type dropped struct{}

// Await returns a call's result. If the loop is dropped from memory, it never returns.
func (l *LoopContext) Await(seq int) (json.RawMessage, error) {
	for {
		if result, arrived := l.results[seq]; arrived && result.Err != nil {
			return nil, result.Err
		} else if arrived {
			return asStored(result.Value), nil
		}
		if !l.yield(struct{}{}) {
			panic(dropped{})
		}
	}
}

// asStored gives valid JSON the spacing that it will have on replay.
func asStored(value json.RawMessage) json.RawMessage {
	if value == nil {
		return nil
	}
	return codec.MustMarshal(value)
}

// run runs loop to its end.
func (l *LoopContext) run(loop Loop, input json.RawMessage) {
	defer func() {
		if cause := recover(); cause != nil && cause != (dropped{}) {
			l.step.Failure = protocol.Errorf(protocol.CodeInternal, "the loop crashed: %v", cause)
		}
	}()
	value, err := loop(l, asStored(input))
	if err != nil {
		l.step.Failure = journal.Storable(protocol.AsError(err, protocol.CodeScriptError))
	} else if l.step.Failure = journal.CheckResult("the loop", value); l.step.Failure == nil {
		l.step.Returned, l.step.Value = true, value
	}
}

// Queued is 0, since a loop needs no worker.
func (Loop) Queued(string) (own, all int) { return 0, 0 }

// Start makes a Loop a [Runner].
func (l Loop) Start(ctx context.Context, script sandbox.Script, results []sandbox.Result, host sandbox.Host, budget time.Duration) (Machine, sandbox.Step, error) {
	if l == nil {
		return nil, sandbox.Step{Failure: protocol.Errorf(protocol.CodeToolNotFound, "this server has no such loop")}, nil
	}
	m := &loopMachine{LoopContext: LoopContext{Host: host, Clock: script.Clock, results: map[int]sandbox.Result{}, modelCalls: map[int]*ModelCall{}}}
	m.resume, m.stop = iter.Pull(func(yield func(struct{}) bool) {
		m.yield = yield
		m.run(l, script.Context)
	})
	m.resume()
	step, err := m.Deliver(ctx, results, budget)
	if err != nil {
		m.Close()
		return nil, step, err
	}
	return m, step, nil
}

type loopMachine struct {
	LoopContext
	resume func() (struct{}, bool)
	stop   func()
}

func (m *loopMachine) Deliver(_ context.Context, results []sandbox.Result, _ time.Duration) (sandbox.Step, error) {
	for _, result := range results {
		if result.Load != nil {
			var err error
			if result.Value, err = result.Load(); err != nil {
				return sandbox.Step{}, err
			}
		}
		m.results[result.Seq], m.Clock = result, result.Clock
		m.resume()
	}
	step := m.step
	m.step = sandbox.Step{}
	return step, nil
}

func (*loopMachine) Rest() {}

// Close does not wait, since the loop's deferred functions may send to the goroutine that closes it.
func (m *loopMachine) Close() { go m.stop() }
