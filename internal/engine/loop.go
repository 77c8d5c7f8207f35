package engine

import (
	"context"
	"encoding/json"
	"iter"
	"time"

	"github.com/fermata/fermata/protocol"
	"github.com/fermata/fermata/sandbox"
)

// A Loop is a program written in Go. Like a script it is replayed, so it must depend only
// on its input and on what it gets through turn, and must not block on anything else.
type Loop func(turn *Turn, input json.RawMessage) (json.RawMessage, error)

// A Turn is a [Loop]'s way to the world.
type Turn struct {
	sandbox.Host
	// Clock is the journalled time, in milliseconds since the epoch.
	Clock int64

	made    int
	results map[int]sandbox.Result
	step    sandbox.Step
	yield   func(struct{}) bool
}

// Call starts a call, and returns its number for [Turn.Await].
func (t *Turn) Call(op sandbox.Op, tool string, args json.RawMessage) int {
	t.made++
	t.step.Calls = append(t.step.Calls, sandbox.Call{Seq: t.made, Op: op, Tool: tool, Args: args})
	return t.made
}

// Await returns a call's result. Once the loop is dropped from memory, it fails at once.
func (t *Turn) Await(seq int) (json.RawMessage, error) {
	for {
		if result, arrived := t.results[seq]; arrived && result.Err != nil {
			return nil, result.Err
		} else if arrived {
			return result.Value, nil
		}
		if !t.yield(struct{}{}) {
			return nil, errWithdrawn
		}
	}
}

// Queued is 0, since a loop needs no worker.
func (Loop) Queued() int { return 0 }

// Start makes a Loop a [Runner].
func (l Loop) Start(ctx context.Context, script sandbox.Script, results []sandbox.Result, host sandbox.Host, budget time.Duration) (Machine, sandbox.Step, error) {
	if l == nil {
		return nil, sandbox.Step{Failure: protocol.Errorf(protocol.CodeToolNotFound, "this server has no such loop")}, nil
	}
	m := &loopMachine{turn: Turn{Host: host, Clock: script.Clock, results: map[int]sandbox.Result{}}}
	m.resume, m.stop = iter.Pull(func(yield func(struct{}) bool) {
		m.turn.yield = yield
		value, err := l(&m.turn, script.Context)
		m.turn.step.Returned, m.turn.step.Value, m.turn.step.Failure = err == nil, value, protocol.AsError(err, protocol.CodeScriptError)
	})
	m.resume()
	step, err := m.Deliver(ctx, results, budget)
	return m, step, err
}

type loopMachine struct {
	turn   Turn
	resume func() (struct{}, bool)
	stop   func()
}

func (m *loopMachine) Deliver(_ context.Context, results []sandbox.Result, _ time.Duration) (sandbox.Step, error) {
	for _, result := range results {
		m.turn.results[result.Seq], m.turn.Clock = result, result.Clock
		m.resume()
	}
	step := m.turn.step
	m.turn.step = sandbox.Step{}
	return step, nil
}

func (m *loopMachine) Close() { m.stop() }
