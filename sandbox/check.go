package sandbox

import (
	"slices"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fermata/fermata/protocol"
	"github.com/fermata/fermata/sandbox/internal/wire"
)

// maxStepArgsBytes bounds what one step can make the server hold.
const maxStepArgsBytes = 256 << 20

var logLevels = []string{"trace", "debug", "log", "info", "warn", "error", "fatal"}

// check validates and counts a worker's message. A script that escaped from its VM could send anything.
func (c *scriptConn) check(message wire.Message) *protocol.Error {
	var what string
	var ok bool
	switch m := message.(type) {
	case *wire.Query:
		c.queries++
		what, ok = "lookup", c.queries <= wire.MaxQueries && isText(m.Source, wire.MaxNameBytes) && isText(m.Name, wire.MaxNameBytes)
	case *wire.Log:
		what, ok = "log", slices.Contains(logLevels, m.Level) && c.events.add(m.Message)
	case *wire.Progress:
		what, ok = "progress report", (m.Fraction == nil || *m.Fraction >= 0 && *m.Fraction <= 1) && c.events.add(m.Message)
	case *wire.Call:
		if c.argsBytes += len(m.Args) + callOverhead; c.argsBytes > maxStepArgsBytes {
			return protocol.Errorf(protocol.CodeJournalLimit, "the script's calls hold more than %d MiB", maxStepArgsBytes>>20).
				WithHint("Make fewer calls, or pass them less.")
		}
		what, ok = "call", c.checkCall(m)
	case *wire.Returned:
		what, ok = "result", !c.returned && (m.Value == nil || isValue(m.Value))
		c.returned = true
	case *wire.Done:
		what, ok = "outcome", c.checkDone(m)
	default:
		return nil
	}
	if !ok {
		return wire.Crash("the worker sent an invalid " + what)
	}
	return nil
}

// callOverhead is about what the server spends on a call, besides its arguments.
const callOverhead = 256

func (c *scriptConn) checkCall(call *wire.Call) bool {
	c.calls++
	if call.Seq != c.calls || call.Line < 0 || !isValue(call.Args) || (call.Tool != "") != (Op(call.Op) == OpTool) {
		return false
	}
	switch Op(call.Op) {
	case OpTool:
		return call.Args[0] == '{' && c.tools[call.Tool]
	case OpTimer:
		if c.timers == nil {
			c.timers = map[int]bool{}
		}
		c.timers[call.Seq] = true
		_, _, err := parseTimer(call.Args)
		return err == nil
	case wire.OpEmbed, wire.OpEmbedQuery:
		return call.Args[0] == '{'
	}
	return wire.IsBuiltin(call.Op) && call.Args[0] == '['
}

func (c *scriptConn) checkDone(done *wire.Done) bool {
	for _, seq := range done.Cleared {
		if !c.timers[seq] {
			return false
		}
		delete(c.timers, seq)
	}
	return done.Drawn >= c.drawn && (!done.Over || c.returned || done.Failure != nil) &&
		checkProblem(done.Unhandled) && checkProblem(done.Failure)
}

// checkProblem validates an error. It drops invalid Data and does not fail, since an honest worker passes
// on whatever a tool returned.
func checkProblem(e *protocol.Error) bool {
	if e == nil {
		return true
	}
	if !isValue(e.Data) {
		e.Data = nil
	}
	return e.Line >= 0 && e.Column >= 0 &&
		!slices.ContainsFunc([]string{string(e.Code), e.Name, e.Message, e.Hint, e.Excerpt}, func(s string) bool {
			return !isText(s, wire.MaxTextBytes)
		})
}

// An eventCount checks a script's logs and progress reports against their combined limit.
type eventCount struct{ events, bytes int }

func (t *eventCount) add(message string) bool {
	const noticeBytes = 256
	t.events++
	t.bytes += len(message)
	return t.events <= 2*wire.MaxEvents+1 && t.bytes <= 2*wire.MaxEventBytes+noticeBytes && isText(message, wire.MaxTextBytes)
}

func isText(s string, limit int) bool { return len(s) <= limit && utf8.ValidString(s) }

// isValue reports whether data is acceptable JSON. It refuses duplicate keys, which an approver and a tool might read
// differently. AllowInvalidUTF8 is there only to accept an escaped lone surrogate.
func isValue(data []byte) bool {
	return protocol.CheckValue("", data) == nil && utf8.Valid(data) && jsontext.Value(data).IsValid(jsontext.AllowInvalidUTF8(true))
}
