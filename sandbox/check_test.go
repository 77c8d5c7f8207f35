package sandbox

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/fermata/fermata/protocol"
	"github.com/fermata/fermata/sandbox/internal/wire"
)

func frames(messages ...wire.Message) []byte {
	var data bytes.Buffer
	out := wire.NewWriter(&data)
	for _, m := range messages {
		_ = out.Send(m)
	}
	return data.Bytes()
}

// hear runs a step against a worker that says exactly data.
func hear(data []byte) (Step, error) {
	p := &process{in: wire.NewReader(bytes.NewReader(data), 1<<20), out: wire.NewWriter(io.Discard)}
	conn := &scriptConn{host: &shop{}}
	conn.time.start(ample)
	step, _, err := conn.step(context.Background(), p, wire.Run{}, nil)
	return step, err
}

var lookUpEcho = &wire.Query{Source: "shop", Name: "echo"}

func echo(seq int, args string) *wire.Call {
	return &wire.Call{Seq: seq, Op: "tool", Tool: "shop.echo", Args: []byte(args)}
}

func TestServerValidatesEveryMessage(t *testing.T) {
	if step, err := hear(frames(lookUpEcho, echo(1, `{"a":"\ud800"}`), &wire.Done{})); err != nil || len(step.Calls) != 1 {
		t.Fatalf("a sound step gave %+v, %v", step, err)
	}
	for name, lies := range map[string][]wire.Message{
		"gap in Seq":          {echo(2, "{}")},
		"repeated Seq":        {echo(1, "{}"), echo(1, "{}")},
		"unknown op":          {&wire.Call{Seq: 1, Op: "shell", Args: []byte("[]")}},
		"unknown method":      {&wire.Call{Seq: 1, Op: "cache.drop", Args: []byte("[]")}},
		"the engine's own op": {&wire.Call{Seq: 1, Op: "run", Args: []byte("[]")}},
		"tool never named":    {&wire.Call{Seq: 1, Op: "tool", Tool: "shop.list", Args: []byte("{}")}},
		"no arguments":        {echo(1, "")},
		"not an object":       {echo(1, "[]")},
		"broken JSON":         {echo(1, "{")},
		"duplicate key":       {echo(1, `{"sum":1,"\u0073um":2}`)},
		"invalid UTF-8":       {echo(1, "{\"a\":\"\xff\"}")},
		"too deep":            {echo(1, `{"a":`+strings.Repeat("[", 512)+strings.Repeat("]", 512)+"}")},
		"oversized frame":     {&wire.Compiled{Data: make([]byte, 2<<20)}},
		"timer at a fraction": {&wire.Call{Seq: 1, Op: "timer", Args: []byte("1.5")}},
		"cleared tool call":   {echo(1, "{}"), &wire.Done{Cleared: []int{1}}},
		"two results":         {&wire.Returned{}, &wire.Returned{}},
		"over with no end":    {&wire.Done{Over: true}},
		"unknown level":       {&wire.Log{Level: "audit"}},
		"endless logs":        slices.Repeat([]wire.Message{&wire.Log{Level: "log"}}, 3*wire.MaxEvents),
		"endless lookups":     slices.Repeat([]wire.Message{lookUpEcho}, wire.MaxQueries),
		"fraction of NaN":     {&wire.Progress{Fraction: new(math.NaN())}},
		"long error":          {&wire.Done{Failure: &protocol.Error{Message: strings.Repeat("x", wire.MaxTextBytes+1)}}},
		"server's message":    {&wire.Run{}},
	} {
		_, err := hear(slices.Concat(frames(lookUpEcho), frames(lies...), frames(&wire.Done{})))
		if protocol.CodeOf(err) != protocol.CodeSandboxCrashed {
			t.Errorf("%s: got %v, want a crash", name, err)
		}
	}
}

func FuzzWorkerOutput(f *testing.F) {
	f.Add(frames(lookUpEcho, echo(1, `{"a":[1]}`), &wire.Log{Level: "log"}, &wire.Returned{Value: []byte("1")}, &wire.Done{}))
	f.Fuzz(func(t *testing.T, data []byte) {
		step, _ := hear(data)
		for i, call := range step.Calls {
			if call.Seq != i+1 || !json.Valid(call.Args) {
				t.Errorf("let through %+v", call)
			}
		}
	})
}
