package sandbox

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/fermata/fermata/protocol"
)

const waits = "return await api.shop.list()"

var seven = []Result{{Seq: 1, Value: []byte("7")}}

func start(t *testing.T, pool *Pool, source string) *VM {
	t.Helper()
	vm, step, err := pool.Start(t.Context(), Script{Source: source}, nil, &shop{}, ample)
	if err != nil || step.Failure != nil {
		t.Fatalf("starting %q: %v, %v", source, err, step.Failure)
	}
	t.Cleanup(vm.Close)
	return vm
}

// spin starts an endless script, and returns once it runs. Its error comes on the channel.
func spin(ctx context.Context, pool *Pool) <-chan error { return spinAfter(ctx, pool, "") }

func spinAfter(ctx context.Context, pool *Pool, setUp string) <-chan error {
	began, ended := make(chan struct{}), make(chan error, 1)
	go func() {
		_, _, err := pool.Start(ctx, Script{Source: setUp + "console.log(1); for (;;);"}, nil, &shop{onEmit: func() { close(began) }}, ample)
		ended <- err
	}()
	<-began
	return ended
}

// inState returns the processes of the slots that are in a state.
func inState(pool *Pool, state state) (processes []*process) {
	pool.mu.Lock()
	defer pool.mu.Unlock()
	for _, s := range pool.slots {
		if s.state == state {
			processes = append(processes, s.process)
		}
	}
	return processes
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(ample); !holds(); runtime.Gosched() {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func TestLongestWaitingScriptIsEvicted(t *testing.T) {
	pool := newPool(t, Options{MaxWorkers: 2})
	first, second := start(t, pool, waits), start(t, pool, waits)
	third := start(t, pool, waits)
	if _, err := first.Deliver(t.Context(), seven, ample); !errors.Is(err, ErrEvicted) {
		t.Errorf("the first script: %v, want ErrEvicted", err)
	}
	first.Close() // which must leave alone the worker that is now the third's
	for _, vm := range []*VM{second, third} {
		if step, err := vm.Deliver(t.Context(), seven, ample); string(step.Value) != "7" {
			t.Errorf("a later script: %s, %v", step.Value, err)
		}
	}
}

func TestRestingScriptsDoNotGrowThePool(t *testing.T) {
	pool := newPool(t, Options{})
	busy := start(t, pool, waits)
	for range 2 * maxResting {
		start(t, pool, waits).Rest()
	}
	if held := len(inState(pool, waiting)); held > pool.targetWorkers() {
		t.Errorf("%d workers hold a script, want at most %d", held, pool.targetWorkers())
	}
	if step, err := busy.Deliver(t.Context(), seven, ample); string(step.Value) != "7" {
		t.Errorf("the script that did not rest: %s, %v", step.Value, err)
	}
}

func TestScriptsShareNothing(t *testing.T) {
	pool := newPool(t, Options{MaxWorkers: 1})
	vandal := start(t, pool, `leak = 1; Object.prototype.leak = 2; Array.prototype.map = JSON.parse = console.log = null; /(secret)/.test("secret"); `+waits)
	worker := vandal.slot.process
	next := start(t, pool, `await api.shop.list(); return [typeof leak, typeof {}.leak, typeof [].map, typeof JSON.parse, typeof console.log].join()`)
	if next.slot.process != worker {
		t.Fatal("the scripts ran in different workers")
	}
	if step, err := next.Deliver(t.Context(), seven, ample); string(step.Value) != `"undefined,undefined,function,function,function"` {
		t.Errorf("the next script saw %s, %v", step.Value, err)
	}
}

func TestEndedScriptFreesItsWorker(t *testing.T) {
	pool := newPool(t, Options{MaxWorkers: 1})
	vm := start(t, pool, `clearTimeout(setTimeout(() => {})); Promise.reject(new Error("x")); return 1`)
	if len(inState(pool, idle)) != 1 {
		t.Error("the worker is still held")
	}
	if step, err := vm.Deliver(t.Context(), seven, ample); err != nil || step.Returned || step.Unhandled == nil {
		t.Errorf("a late result led to %+v, %v; want only the unhandled rejection", step, err)
	}
}

func TestStartsQueueUntilTheirContextEnds(t *testing.T) {
	pool := newPool(t, Options{MaxWorkers: 1})
	stopped := errors.New("stopped")
	spinning, stopSpinning := context.WithCancelCause(t.Context())
	spun := spin(spinning, pool)

	impatient, giveUp := context.WithCancelCause(t.Context())
	var queued sync.WaitGroup
	queued.Go(func() {
		if _, _, err := pool.Start(impatient, Script{Source: "1"}, nil, &shop{}, ample); !errors.Is(err, stopped) {
			t.Errorf("the impatient Start: %v", err)
		}
	})
	queued.Go(func() {
		if r := play(t, pool, Script{Source: "1"}, ample); r.Value != "1" {
			t.Errorf("the patient Start: %v", r.Problem)
		}
	})
	eventually(t, "both are queued", func() bool { return pool.Usage().Queued == 2 })
	giveUp(stopped)
	eventually(t, "one has left", func() bool { return pool.Usage().Queued == 1 })

	cause := protocol.Errorf(protocol.CodeCancelled, "cancelled")
	stopSpinning(cause)
	if err := <-spun; !errors.Is(err, cause) {
		t.Errorf("the endless script: %v, want its context's cause", err)
	}
	queued.Wait()
}

func TestRunawaysLeaveRoomForANeighbour(t *testing.T) {
	pool := NewPool(Options{})
	var spun []<-chan error
	for range 4 {
		spun = append(spun, spin(t.Context(), pool))
	}
	if r := play(t, pool, Script{Source: waits}, ample); r.Value != "{}" {
		t.Errorf("the neighbour: %v", r.Problem)
	}
	pool.Close()
	for _, ended := range spun {
		if err := <-ended; !errors.Is(err, errClosed) {
			t.Errorf("a step that Close cut short: %v", err)
		}
	}
	if _, _, err := pool.Start(t.Context(), Script{Source: "1"}, nil, &shop{}, ample); !errors.Is(err, errClosed) {
		t.Errorf("Start after Close: %v", err)
	}
}

func TestKilledWorkerIsNotTheScriptsFault(t *testing.T) {
	pool := newPool(t, Options{MaxWorkers: 1})
	spun := spin(t.Context(), pool)
	inState(pool, running)[0].kill()
	if err := <-spun; !errors.Is(err, ErrWorkerLost) {
		t.Errorf("killed while running: %v", err)
	}

	vm := start(t, pool, waits)
	inState(pool, waiting)[0].kill()
	if _, err := vm.Deliver(t.Context(), seven, ample); !errors.Is(err, ErrWorkerLost) {
		t.Errorf("killed while waiting: %v", err)
	}

	start(t, pool, "1")
	inState(pool, idle)[0].end()
	start(t, pool, "1")
}

func TestSurplusWorkersRetire(t *testing.T) {
	pool := newPool(t, Options{})
	var held []*VM
	for range 5 {
		held = append(held, start(t, pool, waits))
	}
	eventually(t, "no spare is starting", func() bool { return len(inState(pool, warming)) == 0 })
	for _, vm := range held[1:] {
		vm.Close()
	}
	pool.sweep(time.Now().Add(time.Hour))
	if idle, waiting := len(inState(pool, idle)), len(inState(pool, waiting)); idle != 1 || waiting != 1 {
		t.Errorf("%d idle and %d waiting workers are left, want one of each", idle, waiting)
	}
}

func TestManyScriptsShareFewWorkers(t *testing.T) {
	pool := newPool(t, Options{MaxWorkers: 3})
	var scripts sync.WaitGroup
	for n := range 40 {
		scripts.Go(func() {
			script := Script{Source: fmt.Sprintf("let sum = %d; for (let i = 0; i < 5; i++) sum += await api.shop.list(); sum", n), Shared: n%4 > 0}
			var journal []Result
			vm, step, err := pool.Start(t.Context(), script, nil, &shop{}, ample)
			for errors.Is(err, ErrEvicted) || err == nil && !step.Returned && step.Failure == nil {
				if err != nil {
					vm, step, err = pool.Start(t.Context(), script, journal, &shop{}, ample)
					continue
				}
				journal = append(journal, Result{Seq: len(journal) + 1, Value: []byte("100")})
				step, err = vm.Deliver(t.Context(), journal[len(journal)-1:], ample)
			}
			if string(step.Value) != strconv.Itoa(n+500) {
				t.Errorf("script %d gave %s, %v, %v", n, step.Value, step.Failure, err)
			}
		})
	}
	scripts.Wait()
}

func TestLongReplayComesInBatches(t *testing.T) {
	var journal []Result
	for seq := range 8 {
		journal = append(journal, Result{Seq: seq + 1, Value: orders(batchBytes / 3)})
	}
	script := Script{Source: "for (let i = 0; i < 8; i++) await api.shop.list(); 1"}
	_, step, err := newPool(t, Options{}).Start(t.Context(), script, journal, &shop{}, ample)
	if string(step.Value) != "1" || len(step.Calls) != 8 || step.Compiled == nil {
		t.Errorf("got %s after %d calls: %v, %v", step.Value, len(step.Calls), step.Failure, err)
	}
}

func TestSpentBudgetIsATimeout(t *testing.T) {
	step, err := start(t, newPool(t, Options{}), waits).Deliver(t.Context(), seven, 0)
	if err != nil || step.Failure == nil || step.Failure.Code != protocol.CodeTimeout {
		t.Errorf("got %+v, %v", step, err)
	}
}

func TestRandomValuesComeFromTheSeeds(t *testing.T) {
	pool := newPool(t, Options{})
	draw := func(seed byte, inherited ...Draws) []string {
		r := play(t, pool, Script{Source: "for (let i = 0; i < 3; i++) console.log(Math.random())", Seed: Seed{seed}, Inherited: inherited}, ample)
		if r.Drawn != 3 {
			t.Errorf("Drawn = %d, want 3", r.Drawn)
		}
		return r.Logs
	}
	one, two := draw(1), draw(2)
	if got, want := draw(2, Draws{Seed{9}, 0}, Draws{Seed{1}, 2}), []string{one[0], one[1], two[0]}; one[0] == two[0] || !slices.Equal(got, want) {
		t.Errorf("inherited values = %q, want %q", got, want)
	}
}

func TestLookupsAreFewAndRemembered(t *testing.T) {
	host := &shop{}
	source := `for (const _ of [1, 2]) { await api.shop; api.shop.list; api.shop.nope; JSON.stringify(api.crm); api[""] }`
	if _, _, err := newPool(t, Options{}).Start(t.Context(), Script{Source: source}, nil, host, ample); err != nil {
		t.Fatal(err)
	}
	want := []Query{{Source: "shop"}, {Source: "shop", Name: "list"}, {Source: "shop", Name: "nope"}, {Source: "crm"}, {Source: "crm", List: true}}
	if !slices.Equal(host.queries, want) {
		t.Errorf("queries = %v, want %v", host.queries, want)
	}
}
