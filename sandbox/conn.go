package sandbox

import (
	"context"
	"errors"
	"fmt"

	"github.com/fermata/fermata/internal/budget"
	"github.com/fermata/fermata/protocol"
	"github.com/fermata/fermata/sandbox/internal/wire"
)

// batchBytes keeps a long replay from sitting in the worker's memory all at once.
const batchBytes = 1 << 20

// countedBytes is how much a worker may send before it counts against the memory budget.
const countedBytes = 64 << 10

// A scriptConn is the server's side of the messages with one script's worker. Every message is validated:
// see check.go.
type scriptConn struct {
	host Host
	time stopwatch // of this step
	// Whether any message has been sent to the worker, and received from it.
	sent, received bool

	calls     int
	returned  bool
	drawn     uint64
	queries   int
	events    eventCount
	tools     map[string]bool // the tools that lookups have returned; only these may be called
	timers    map[int]bool    // that are neither fired nor cleared
	argsBytes int             // in this step
}

// step runs one step. A [protocol.Error] is the script's failure, and any other error a broken
// pipe. After either, the process is of no more use.
func (c *scriptConn) step(ctx context.Context, p *process, run wire.Run, results []Result) (step Step, over bool, err error) {
	c.argsBytes = 0
	for first := true; err == nil && !over && (first || len(results) > 0); first = false {
		if run.Budget = int64(c.time.left()); run.Budget <= 0 {
			step.Failure, over = wire.Timeout(), true
			break
		}
		if run.Results, results, err = c.nextBatch(results); err != nil {
			break
		}
		if err = p.out.Send(&run); err == nil {
			c.sent = true
			over, err = c.readUntilDone(ctx, p, &step)
		}
		for _, result := range run.Results {
			delete(c.timers, result.Seq)
		}
		run.Script = nil
	}
	step.Drawn = c.drawn
	return step, over, err
}

func (c *scriptConn) nextBatch(results []Result) (batch []wire.Result, rest []Result, err error) {
	const overhead = 64
	for size := 0; len(results) > 0 && size < batchBytes; results = results[1:] {
		r := results[0]
		if r.Load != nil {
			c.time.pause()
			r.Value, err = r.Load()
			if c.time.resume(); err != nil {
				return nil, nil, interruption{err}
			}
		}
		batch = append(batch, wire.Result{Seq: r.Seq, Value: r.Value, Err: r.Err, Clock: r.Clock, Placeholder: r.Placeholder})
		if size += overhead + len(r.Value); r.Err != nil {
			size += len(r.Err.Message) + len(r.Err.Data)
		}
	}
	return batch, results, nil
}

// readUntilDone adds the worker's messages to step, up to its Done.
func (c *scriptConn) readUntilDone(ctx context.Context, p *process, step *Step) (over bool, err error) {
	for uncounted := 0; ; {
		if uncounted += p.in.NextSize(); uncounted > countedBytes {
			if err := c.waitForBudget(ctx, uncounted); err != nil {
				return false, err
			}
			uncounted = 0
		}
		message, err := p.in.Read()
		if errors.Is(err, wire.ErrMalformed) {
			return false, wire.Crash(err)
		} else if err != nil {
			return false, err
		}
		c.received = true
		if problem := c.check(message); problem != nil {
			return false, problem
		}
		switch m := message.(type) {
		case *wire.Query:
			if err := p.out.Send(c.lookup(m)); err != nil {
				return false, err
			}
		case *wire.Log:
			c.host.Emit(protocol.Event{Type: protocol.EventLog, Log: (*protocol.LogEntry)(m)})
		case *wire.Progress:
			c.host.Emit(protocol.Event{Type: protocol.EventProgress, Progress: (*protocol.Progress)(m)})
		case *wire.Call:
			step.Calls = append(step.Calls, Call{Seq: m.Seq, Op: Op(m.Op), Tool: m.Tool, Args: m.Args, Line: m.Line})
		case *wire.Compiled:
			step.Compiled = m.Data
		case *wire.Returned:
			step.Returned, step.Value = true, m.Value
		case *wire.Done:
			step.Cleared = append(step.Cleared, m.Cleared...)
			step.Unhandled, step.Failure, c.drawn = m.Unhandled, m.Failure, m.Drawn
			return m.Over || m.Failure != nil, nil
		default:
			return false, wire.Crash(fmt.Sprintf("the worker sent a %T unexpectedly", m))
		}
	}
}

// waitForBudget reserves bytes of the server's memory budget. The wait does not count as the script's time.
func (c *scriptConn) waitForBudget(ctx context.Context, bytes int) error {
	c.time.pause()
	defer c.time.resume()
	const copies = 3 // the bytes are copied on their way to the journal
	return budget.From(ctx).Wait(ctx, copies*int64(bytes))
}

func (c *scriptConn) lookup(query *wire.Query) *wire.Names {
	c.time.pause()
	names := c.host.Lookup(Query(*query))
	c.time.resume()
	if names.Found && names.Tool != "" {
		if c.tools == nil {
			c.tools = map[string]bool{}
		}
		c.tools[names.Tool] = true
	}
	return &wire.Names{
		Found: names.Found, Tool: names.Tool, Names: names.Names, Unavailable: names.Unavailable,
		Budget: int64(c.time.left()),
	}
}
