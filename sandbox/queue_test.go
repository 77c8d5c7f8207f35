package sandbox

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
)

// hold keeps a worker running for an owner, without using the processor, until it is let go.
// The channel is closed once it has the worker.
func hold(t *testing.T, pool *Pool, owner string) (began <-chan struct{}, letGo func()) {
	ownerLoad, released := make(chan struct{}), make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() {
		host := &shop{onEmit: func() { close(ownerLoad); <-released }}
		vm, _, err := pool.Start(context.Background(), Script{Source: "console.log(1)", Owner: owner}, nil, host, ample)
		if vm.Close(); err != nil {
			t.Errorf("a script of %s: %v", owner, err)
		}
	})
	letGo = sync.OnceFunc(func() { close(released) })
	t.Cleanup(running.Wait)
	context.AfterFunc(t.Context(), letGo)
	return ownerLoad, letGo
}

func awaitQueued(t *testing.T, pool *Pool, owner string, want int) {
	t.Helper()
	eventually(t, "a script of "+owner+" is queued", func() bool {
		own, _ := pool.Queued(owner)
		return own == want
	})
}

func TestOwnersTakeTurns(t *testing.T) {
	pool := newPool(t, Options{MaxWorkers: 1})
	began, letGo := hold(t, pool, "flood")
	<-began

	owners := []string{"flood", "flood", "flood", "flood", "ann", "ann", "bob"}
	served, queued := make(chan int, len(owners)), map[string]int{}
	var scripts sync.WaitGroup
	for i, owner := range owners {
		scripts.Go(func() {
			if _, _, err := pool.Start(t.Context(), Script{Source: "console.log(1)", Owner: owner}, nil, &shop{onEmit: func() { served <- i }}, ample); err != nil {
				t.Error(err)
			}
		})
		queued[owner]++
		awaitQueued(t, pool, owner, queued[owner])
	}
	letGo()
	scripts.Wait()
	close(served)
	var order []int
	for i := range served {
		order = append(order, i)
	}
	if want := []int{0, 4, 6, 1, 5, 2, 3}; !slices.Equal(order, want) {
		t.Errorf("the scripts ran in the order %v, want %v", order, want)
	}
}

func TestAFreeWorkerGoesToTheOwnerWithFewest(t *testing.T) {
	pool := newPool(t, Options{MaxWorkers: 2})
	slow, _ := hold(t, pool, "flood")
	quick, letGo := hold(t, pool, "ann")
	<-slow
	<-quick
	flood, _ := hold(t, pool, "flood")
	awaitQueued(t, pool, "flood", 1)
	ann, _ := hold(t, pool, "ann")
	awaitQueued(t, pool, "ann", 1)
	letGo()
	select {
	case <-ann:
	case <-flood:
		t.Error("the owner that held a worker got the other too")
	}
}

func TestOneOwnerCannotHoldEveryWorker(t *testing.T) {
	pool := newPool(t, Options{MaxWorkers: 8})
	for range 7 {
		began, _ := hold(t, pool, "flood")
		<-began
	}
	eighth, _ := hold(t, pool, "flood")
	awaitQueued(t, pool, "flood", 1)

	ann := start(t, pool, waits)
	if step, err := ann.Deliver(t.Context(), seven, ample); errors.Is(err, ErrEvicted) || string(step.Value) != "7" {
		t.Errorf("the other owner's script: %s, %v", step.Value, err)
	}
	select {
	case <-eighth:
		t.Error("one owner has all the workers")
	default:
	}
}

func TestAnOwnerWithItsShareEvictsOnlyItsOwn(t *testing.T) {
	pool := newPool(t, Options{MaxWorkers: 8})
	ann := start(t, pool, waits)
	for range 20 {
		if _, _, err := pool.Start(t.Context(), Script{Source: waits, Owner: "flood"}, nil, &shop{}, ample); err != nil {
			t.Fatal(err)
		}
	}
	if step, err := ann.Deliver(t.Context(), seven, ample); string(step.Value) != "7" {
		t.Errorf("the script that waited longest: %s, %v", step.Value, err)
	}
}

// The pool has no processes here, and its claimed slots stand for steps that never cease to be brief.
func TestAnOwnerThatFillsTheCoresHoldsUpNoOther(t *testing.T) {
	pool := &Pool{options: Options{MaxWorkers: 64, TotalMemory: 1}, cores: 2, queue: queue{byOwner: map[string]*ownerQueue{}}}
	for range 10 {
		pool.slots = append(pool.slots, &slot{state: waiting, owner: "ann", vms: []*VM{{}}})
	}
	for range 100 {
		pool.queue.add(&VM{owner: "flood", scheduled: make(chan error, 1)})
	}
	pool.dispatchLocked()
	pool.slots = append(pool.slots, &slot{state: idle}, &slot{state: idle})
	pool.queue.add(&VM{owner: "ann", scheduled: make(chan error, 1)})
	pool.dispatchLocked()
	if flood, ann := pool.loadLocked("flood").workers, pool.loadLocked("ann").workers; flood != 3 || ann != 11 {
		t.Errorf("the flood holds %d workers and the other owner %d, want 3 and 11", flood, ann)
	}
}
