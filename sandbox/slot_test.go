package sandbox

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/fermata/fermata/protocol"
)

func share(t *testing.T, pool *Pool, script Script, host *shop) *VM {
	t.Helper()
	script.Shared = true
	vm, step, err := pool.Start(t.Context(), script, nil, host, ample)
	if err != nil || step.Failure != nil {
		t.Fatalf("starting %q: %v, %v", script.Source, err, step.Failure)
	}
	t.Cleanup(vm.Close)
	return vm
}

func expectSeven(t *testing.T, vm *VM) {
	t.Helper()
	if step, err := vm.Deliver(t.Context(), seven, ample); string(step.Value) != "7" {
		t.Errorf("a waiting script gave %s, %v, %v", step.Value, step.Failure, err)
	}
}

func TestWaitingScriptsShareWorkersAndNothingElse(t *testing.T) {
	pool := newPool(t, Options{MaxWorkers: 4})
	var vms []*VM
	for n := range 3 * maxVMs {
		source := "const seen = [typeof mine, {}.mine]; Object.prototype.mine = " + strconv.Itoa(n) + "; return [...seen, await api.shop.list(), mine]"
		vms = append(vms, share(t, pool, Script{Source: source}, &shop{}))
	}
	for n, vm := range vms {
		if step, err := vm.Deliver(t.Context(), seven, ample); string(step.Value) != `["undefined",null,7,`+strconv.Itoa(n)+"]" {
			t.Fatalf("script %d gave %s, %v", n, step.Value, err)
		}
	}
}

func TestOnlyLikeScriptsShare(t *testing.T) {
	for name, other := range map[string]Script{
		"another owner's":        {Source: waits, Shared: true, Owner: "bob"},
		"one that runs alone":    {Source: waits},
		"one with another limit": {Source: waits, Shared: true, Memory: 256 << 20},
		"a large one":            {Source: waits, Shared: true, Context: []byte(`{"orders":` + string(orders(6<<20)) + "}")},
	} {
		pool := newPool(t, Options{MaxWorkers: 1})
		first := share(t, pool, Script{Source: waits}, &shop{})
		second, _, err := pool.Start(t.Context(), other, nil, &shop{}, ample)
		if err != nil {
			t.Fatal(err)
		}
		share(t, pool, Script{Source: waits}, &shop{})
		for _, vm := range []*VM{first, second} {
			if _, err := vm.Deliver(t.Context(), seven, ample); !errors.Is(err, ErrEvicted) {
				t.Errorf("%s shared a worker: %v", name, err)
			}
		}
	}
}

func TestScriptThatOutgrowsASharedWorkerLeavesIt(t *testing.T) {
	pool := newPool(t, Options{MaxWorkers: 1})
	small, large := share(t, pool, Script{Source: waits}, &shop{}), share(t, pool, Script{Source: waits}, &shop{})
	if _, err := large.Deliver(t.Context(), []Result{{Seq: 1, Value: orders(12 << 20)}}, ample); !errors.Is(err, ErrEvicted) {
		t.Errorf("the large script: %v, want ErrEvicted", err)
	}
	expectSeven(t, small)
}

func TestRunawayCostsItsNeighboursOnlyAReplay(t *testing.T) {
	for runaway, want := range map[string]protocol.Code{
		"for (;;);":                           protocol.CodeTimeout,
		"/(a*)*(?=b)/.test('a'.repeat(99))":   protocol.CodeTimeout, // which only a kill ends
		"(function again() { again(); 0 })()": protocol.CodeStackOverflow,
	} {
		pool := newPool(t, Options{MaxWorkers: 1})
		began, ended := make(chan struct{}), make(chan Step)
		vm := share(t, pool, Script{Source: "await api.shop.list(); console.log(1); " + runaway}, &shop{onEmit: func() { close(began) }})
		neighbour := share(t, pool, Script{Source: waits}, &shop{})
		go func() {
			step, _ := vm.Deliver(t.Context(), seven, 300*time.Millisecond)
			ended <- step
		}()
		<-began
		// Its budget is less than the runaway's, so the wait must not be charged to it.
		if step, err := neighbour.Deliver(t.Context(), seven, 250*time.Millisecond); string(step.Value) != "7" && !errors.Is(err, ErrEvicted) {
			t.Errorf("beside %s: %v, %v", runaway, step.Failure, err)
		}
		if step := <-ended; protocol.CodeOf(step.Failure) != want {
			t.Errorf("%s ended with %v, want %s", runaway, step.Failure, want)
		}
	}
}

func TestNeighbourDoesNotWaitForALongStep(t *testing.T) {
	pool := newPool(t, Options{MaxWorkers: 1})
	began, ended := make(chan struct{}), make(chan error)
	vm := share(t, pool, Script{Source: "await api.shop.list(); console.log(1); for (;;);"}, &shop{onEmit: func() { close(began) }})
	neighbour := share(t, pool, Script{Source: waits}, &shop{})
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		_, err := vm.Deliver(ctx, seven, ample)
		ended <- err
	}()
	<-began
	if _, err := neighbour.Deliver(t.Context(), seven, ample); !errors.Is(err, ErrEvicted) {
		t.Errorf("the neighbour: %v, want ErrEvicted", err)
	}
	if cancel(); !errors.Is(<-ended, context.Canceled) {
		t.Error("the long step ended before it was cancelled")
	}
}

func TestCancelledScriptLeavesItsNeighbours(t *testing.T) {
	pool := newPool(t, Options{MaxWorkers: 1})
	vm, neighbour := share(t, pool, Script{Source: waits}, &shop{}), share(t, pool, Script{Source: waits}, &shop{})
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := vm.Deliver(ctx, seven, ample); !errors.Is(err, context.Canceled) {
		t.Errorf("the cancelled script: %v", err)
	}
	expectSeven(t, neighbour)
}
