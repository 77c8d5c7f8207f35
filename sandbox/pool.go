package sandbox

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"

	"github.com/fermata/fermata/internal/budget/wait"
)

const (
	defaultMemory     = 512 << 20
	defaultMaxWorkers = 64
	maxVMs            = 64 // per worker; also the most VMs that one runaway script can evict
	maxResting        = 16
)

var errClosed = errors.New("sandbox: the pool is closed")

// Options bound a [Pool]. The zero value is ready to use.
type Options struct {
	MaxWorkers  int   // default 64
	TotalMemory int64 // bytes, of all workers; see [DefaultTotalMemory]
}

// A Pool lends worker processes to scripts. It is safe for concurrent use.
type Pool struct {
	options Options
	cores   int
	wake    wait.Notifier   // to the monitor
	ctx     context.Context // cancelled by Close, to interrupt workers that are starting
	end     context.CancelFunc
	tasks   sync.WaitGroup
	first   firstWorker

	mu      sync.Mutex
	slots   []*slot
	queue   queue
	resting []*VM // the one that has rested longest is first: see [VM.Rest]
	lastID  int
	memory  int64 // the latest script's memory limit, used to start spare workers
	active  bool  // a step has begun since the monitor last looked
	polling bool  // the monitor is checking every watchEvery
	closed  bool

	evictions int64
}

// NewPool returns a pool, and starts its first workers in the background.
func NewPool(options Options) *Pool {
	options.MaxWorkers = cmp.Or(max(options.MaxWorkers, 0), defaultMaxWorkers)
	options.TotalMemory = cmp.Or(max(options.TotalMemory, 0), DefaultTotalMemory())
	p := &Pool{options: options, cores: runtime.GOMAXPROCS(0), memory: defaultMemory, wake: wait.NewNotifier()}
	p.ctx, p.end = context.WithCancel(context.Background())
	p.queue.byOwner, p.first.started = map[string]*ownerQueue{}, make(chan struct{})
	p.mu.Lock()
	defer p.mu.Unlock()
	p.warmLocked()
	p.tasks.Go(p.monitor)
	return p
}

// Close kills every worker, and waits for them. Steps under way return an error.
func (p *Pool) Close() {
	defer p.tasks.Wait()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return
	}
	p.closed = true
	p.end()
	for p.queue.length > 0 {
		p.queue.take(p.queue.owners[0]).scheduled <- errClosed
	}
	for _, s := range slices.Clone(p.slots) {
		s.killReason = errClosed
		p.removeLocked(s)
	}
}

// acquire makes a new VM the current one of a worker.
func (p *Pool) acquire(ctx context.Context, vm *VM) error {
	p.enqueue(vm)
	if err := vm.await(ctx); err != nil {
		return err
	}
	p.mu.Lock()
	s := vm.slot
	p.mu.Unlock()
	if s != nil && s.process == nil {
		return p.fill(s, vm.memory)
	}
	return nil
}

func (p *Pool) enqueue(vm *VM) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		vm.scheduled <- errClosed
		return
	}
	p.lastID++
	vm.id, p.memory = p.lastID, vm.memory
	p.queue.add(vm)
	if p.dispatchLocked(); p.queue.length == 0 {
		p.warmLocked()
	}
}

// warmLocked starts a worker for the next script, if there is no spare and there is room.
func (p *Pool) warmLocked() {
	if p.countLocked(idle)+p.countLocked(warming) > 0 || p.closed || len(p.slots) >= p.targetWorkers() || p.overBudgetLocked() {
		return
	}
	s, memory := &slot{state: warming}, p.memory
	p.slots = append(p.slots, s)
	p.tasks.Go(func() {
		if p.fill(s, memory) == nil { // the next Start will get the same error, and report it
			p.mu.Lock()
			defer p.mu.Unlock()
			p.releaseLocked(s)
		}
	})
}

// fill starts a process for s. If that fails, it removes s from the pool.
func (p *Pool) fill(s *slot, memory int64) error {
	process, err := startProcess(p.ctx, memory)
	p.first.note(process, err)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		if err == nil {
			process.end()
		}
		return errClosed
	}
	if err != nil {
		p.removeLocked(s)
		return err
	}
	s.process = process
	return nil
}

// removeLocked ends the worker of s, and so evicts any VM that it holds.
func (p *Pool) removeLocked(s *slot) {
	i := slices.Index(p.slots, s)
	if i < 0 {
		return
	}
	p.slots = slices.Delete(p.slots, i, i+1)
	p.emptyLocked(s)
	if process := s.process; process != nil {
		p.tasks.Go(func() { process.end() })
	}
	p.dispatchLocked()
}

func (p *Pool) countLocked(state state) int {
	n := 0
	for _, s := range p.slots {
		if s.state == state {
			n++
		}
	}
	return n
}

// oldestNewestLocked returns the slots that have been in a state for the longest and the shortest time.
func (p *Pool) oldestNewestLocked(state state) (oldest, newest *slot) {
	for _, s := range p.slots {
		if s.state != state {
			continue
		}
		if oldest == nil || s.since.Before(oldest.since) {
			oldest = s
		}
		if newest == nil || s.since.After(newest.since) {
			newest = s
		}
	}
	return oldest, newest
}

func (p *Pool) overBudgetLocked() bool { return p.usedLocked() > p.options.TotalMemory }

// DefaultTotalMemory is half the machine's memory, and at least 1 GiB.
func DefaultTotalMemory() int64 { return max(machineMemory()/2, 1<<30) }
