package sandbox

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/fermata/fermata/protocol"
	"github.com/fermata/fermata/sandbox/internal/wire"
)

// hostileSources attack the parsers, which may also cope with them.
func hostileSources() []txtar.File {
	nest := func(open, middle, shut string, n int) []byte {
		return []byte("for (;;); " + strings.Repeat(open, n) + middle + strings.Repeat(shut, n))
	}
	const anyLimit = "TIMEOUT,MEMORY_LIMIT,STACK_OVERFLOW,SYNTAX_ERROR "
	return []txtar.File{
		{Name: anyLimit + "arrow defaults", Data: nest("(p = ", "0", ") => 0", 60)},
		{Name: anyLimit + "conditional arrows", Data: nest("a ? (b): c => ", "0", "", 60)},
		{Name: anyLimit + "type arguments", Data: nest("f<(", "T", ")>(0)", 8000)},
		{Name: anyLimit + "brackets", Data: nest("[", "", "]", 500_000)},
		{Name: anyLimit + "operators", Data: nest("1 + ", "1", "", 250_000)},
		{Name: anyLimit + "optional calls", Data: nest("", "api", "?.()", 200_000)},
		{Name: "TOO_LARGE text", Data: nest(" ", "", "", protocol.MaxSourceBytes)},
	}
}

func TestRunawaysEndWithTheirCause(t *testing.T) {
	pool := newPool(t, Options{})
	for _, file := range append(readArchive(t, "testdata/runaways.txtar"), hostileSources()...) {
		codes, name, _ := strings.Cut(file.Name, " ")
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			script, budget := Script{Source: string(file.Data), Memory: 64 << 20}, ample
			if strings.HasPrefix(codes, "TIMEOUT") {
				budget = 150 * time.Millisecond
			} else if codes != "MEMORY_LIMIT" {
				script.Memory = 256 << 20
			}
			r := play(t, pool, script, budget)
			if r.Problem == nil || !slices.Contains(strings.Split(codes, ","), string(r.Problem.Code)) || r.Problem.Hint == "" {
				t.Errorf("ended with %q and %#v, want %s with a hint", r.Value, r.Problem, codes)
			}
			if next := play(t, pool, Script{Source: "api.shop.echo({ok: 1})", Memory: script.Memory}, ample); next.Value != `{"ok":1}` {
				t.Errorf("the next script gave %q, %v", next.Value, next.Problem)
			}
		})
	}
}

func TestLogsOutliveAKill(t *testing.T) {
	r := play(t, newPool(t, Options{}), Script{Source: `console.log("last words"); "ab".repeat(2 ** 32)`, Memory: 64 << 20}, ample)
	if protocol.CodeOf(r.Problem) != protocol.CodeMemoryLimit || !slices.Equal(r.Logs, []string{"log: last words"}) {
		t.Errorf("got %v with logs %q", r.Problem, r.Logs)
	}
}

func TestLogsAreBounded(t *testing.T) {
	pool := newPool(t, Options{})
	for width, lines := range map[int]int{1: wire.MaxEvents, 1 << 20: wire.MaxEventBytes / wire.MaxTextBytes} {
		source := fmt.Sprintf(`const s = "é".repeat(%d); for (let i = 0; i < 3000; i++) console.log(s); 1`, width)
		r := play(t, pool, Script{Source: source}, ample)
		if r.Value != "1" || len(r.Logs) != lines+1 || !strings.HasPrefix(r.Logs[lines], "warn: Further logs are dropped") {
			t.Errorf("width %d: got %q, %v and %d lines, want %d and a notice", width, r.Value, r.Problem, len(r.Logs), lines)
		}
	}
}

func TestCallsInOneStepAreBounded(t *testing.T) {
	r := play(t, newPool(t, Options{}), Script{Source: "for (;;) try { api.shop.list() } catch {}"}, ample)
	if r.Problem == nil || r.Problem.Code != protocol.CodeCallLimit || r.Problem.Line != 1 || len(r.Calls) != wire.MaxStepCalls {
		t.Errorf("got %#v after %d calls", r.Problem, len(r.Calls))
	}
}

func TestLargestResultFitsInDefaultMemory(t *testing.T) {
	results := []Result{{Seq: 1, Value: orders(protocol.MaxValueBytes)}}
	_, step, err := newPool(t, Options{}).Start(t.Context(), Script{Source: "api.shop.list()"}, results, &shop{}, ample)
	if string(step.Value) != string(results[0].Value) {
		t.Errorf("got %d bytes back, want the %d sent: %v, %v", len(step.Value), len(results[0].Value), step.Failure, err)
	}
}

func TestLookupsCostNoBudget(t *testing.T) {
	const budget = 300 * time.Millisecond
	slowSource := &shop{onLookup: sync.OnceFunc(func() { time.Sleep(budget + 2*killGrace) })}
	script := Script{Source: "api.shop.list(); console.log('found'); for (;;);"}
	_, step, err := newPool(t, Options{}).Start(t.Context(), script, nil, slowSource, budget)
	if err != nil || protocol.CodeOf(step.Failure) != protocol.CodeTimeout || len(slowSource.logs) != 1 {
		t.Errorf("got %v, %v and logs %q, want a timeout only after the log", step.Failure, err, slowSource.logs)
	}
}
