package sandbox

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/fermata/fermata/protocol"
	"github.com/fermata/fermata/sandbox/internal/wire"
)

const (
	// A worker that dies this soon after a Start, having sent nothing, was already dead, so Start tries another.
	alreadyDeadWithin = 50 * time.Millisecond
	// Memory estimates: the size of an empty VM, and the size of values per byte of their JSON.
	emptyVMBytes, bytesPerJSONByte = 128 << 10, 14
)

// A VM is a script in a worker. One goroutine at a time may use it.
type VM struct {
	pool   *Pool
	owner  string
	memory int64
	shared bool
	conn   scriptConn
	over   *Step // what any later Deliver returns, once the script can do nothing more

	scheduled chan error // says that a step may begin, or why it cannot

	// The pool's lock guards these.
	id   int
	slot *slot           // nil while it is queued, and once it is evicted
	ctx  context.Context // of its step
	size int64           // estimated bytes held, assuming that it keeps all its results
	took time.Duration   // total time of its steps; 0 before the first has ended
}

// Start waits for a worker, until ctx ends, and runs the script to its first wait.
// In the same step it then delivers results, which is how a script is replayed.
// The step fails with [protocol.CodeTimeout] if it takes longer than budget.
//
// The error is [ErrWorkerLost], the cause of ctx or, for a shared script, [ErrEvicted], unless the pool
// is closed or cannot start a process. Without an error, the caller must close the VM.
func (p *Pool) Start(ctx context.Context, script Script, results []Result, host Host, budget time.Duration) (*VM, Step, error) {
	if len(script.Source) > protocol.MaxSourceBytes {
		failure := protocol.Errorf(protocol.CodeTooLarge, "the script is longer than %d bytes", protocol.MaxSourceBytes)
		vm := &VM{over: &Step{Failure: failure.WithHint("Pass data in context, not in the script's text.")}}
		return vm, *vm.over, nil
	}
	for attempt := 0; ; attempt++ {
		vm := &VM{
			pool: p, owner: script.Owner, memory: cmp.Or(max(script.Memory, 0), defaultMemory), shared: script.Shared,
			conn: scriptConn{host: host}, scheduled: make(chan error, 1), size: emptyVMBytes + bytesPerJSONByte*int64(len(script.Context)),
		}
		vm.grow(results)
		if err := p.acquire(ctx, vm); err != nil {
			return nil, Step{}, err
		}
		began := time.Now()
		step, err := vm.step(ctx, toWire(&script), results, budget)
		if err == nil {
			return vm, step, nil
		}
		wasDead := !vm.conn.sent || !vm.conn.received && time.Since(began) < alreadyDeadWithin
		if !errors.Is(err, ErrWorkerLost) || !wasDead || attempt > p.options.MaxWorkers {
			return nil, Step{}, err
		}
	}
}

// Deliver hands results over one at a time, draining microtasks between them, and returns
// all that they led to as one Step. It stops at a Failure.
//
// The error is [ErrEvicted], [ErrWorkerLost] or the cause of ctx. After one, the VM is gone.
func (vm *VM) Deliver(ctx context.Context, results []Result, budget time.Duration) (Step, error) {
	if vm.over != nil {
		return *vm.over, nil
	}
	if !vm.schedule(results) {
		return Step{}, cmp.Or(context.Cause(ctx), ErrEvicted)
	}
	if err := vm.await(ctx); err != nil {
		return Step{}, err
	}
	return vm.step(ctx, nil, results, budget)
}

// Rest marks the VM as likely to wait long and cheap to replay. The pool keeps only the latest few such VMs.
func (vm *VM) Rest() {
	if vm.over != nil {
		return
	}
	p := vm.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if vm.slot == nil {
		return
	}
	if p.resting = append(without(p.resting, vm), vm); len(p.resting) > maxResting {
		p.evictLocked(p.resting[0])
	}
}

// Close frees the VM's place in its worker. It does not block, and may be called again or on nil, but not during a step.
func (vm *VM) Close() {
	if vm == nil || vm.over != nil {
		return
	}
	vm.pool.mu.Lock()
	defer vm.pool.mu.Unlock()
	vm.pool.queue.withdraw(vm)
	vm.pool.dropLocked(vm)
}

func (vm *VM) grow(results []Result) {
	for _, result := range results {
		if vm.size += bytesPerJSONByte * int64(len(result.Value)); result.Load != nil { // size unknown: assume large
			vm.size += bytesPerJSONByte * batchBytes
		}
	}
}

// schedule queues a step on the VM's worker. It reports false if the VM was evicted, or has just outgrown a shared worker.
func (vm *VM) schedule(results []Result) bool {
	p := vm.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	vm.grow(results)
	if s := vm.slot; s != nil && len(s.vms) > 1 && s.size() > vm.memory/4 {
		p.evictLocked(vm)
	}
	if vm.slot == nil {
		return false
	}
	p.resting = without(p.resting, vm)
	vm.slot.schedule(vm)
	return true
}

// await returns once the VM is its worker's current one. After an error, the VM is gone.
func (vm *VM) await(ctx context.Context) error {
	select {
	case err := <-vm.scheduled:
		return err
	case <-ctx.Done():
		vm.Close()
		return context.Cause(ctx)
	}
}

func (vm *VM) step(ctx context.Context, script *wire.Script, results []Result, budget time.Duration) (Step, error) {
	vm.conn.time.start(budget)
	s, run, err := vm.begin(ctx)
	if err != nil {
		return Step{}, err
	}
	run.Script = script
	step, over, err := vm.conn.step(ctx, s.process, run, results)
	step.Took = budget - vm.conn.time.left()
	_, isFailure := errors.AsType[*protocol.Error](err)
	if _, interrupted := errors.AsType[interruption](err); err != nil && !isFailure && !interrupted {
		err = s.process.exitCause()
	}
	switch err := vm.finish(s, step, over, err).(type) { //nolint:errorlint // a context's cause may wrap anything
	case nil:
	case *protocol.Error:
		step.Failure, over = err, true
	case interruption:
		return Step{}, err.error
	default:
		return Step{}, err
	}
	if over {
		vm.over = &Step{Unhandled: step.Unhandled, Failure: step.Failure, Drawn: step.Drawn}
	}
	return step, nil
}

// begin puts the step under the monitor's watch, and returns the start of its first message.
func (vm *VM) begin(ctx context.Context) (*slot, wire.Run, error) {
	p, cause := vm.pool, context.Cause(ctx)
	p.mu.Lock()
	defer p.mu.Unlock()
	s := vm.slot
	if cause != nil || s == nil {
		p.dropLocked(vm)
		return nil, wire.Run{}, cmp.Or(cause, errClosed)
	}
	run := wire.Run{VM: vm.id, Keep: make([]int, len(s.vms)), Held: s.size()}
	for i, held := range s.vms {
		run.Keep[i] = held.id
	}
	s.state, s.since, s.crowded, vm.ctx = running, time.Now(), len(s.vms) > 1, ctx
	p.wakeMonitorLocked()
	return s, run, nil
}

// finish removes or passes on the worker after a step. It returns the reason if the pool killed it, or else err.
func (vm *VM) finish(s *slot, step Step, over bool, err error) error {
	p := vm.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	vm.ctx, vm.took, err = nil, vm.took+max(step.Took, 1), cmp.Or(s.killReason, err)
	switch {
	case err != nil || step.Failure != nil && step.Failure.Code == protocol.CodeSandboxCrashed:
		p.removeLocked(s)
		p.warmLocked()
	case over:
		p.dropLocked(vm)
	default:
		p.releaseLocked(s)
	}
	if s.crowded && protocol.CodeOf(err) == protocol.CodeMemoryLimit {
		return ErrCrowded
	}
	return err
}

func toWire(script *Script) *wire.Script {
	draws := make([]wire.Draws, 0, len(script.Inherited)+1)
	for i := range script.Inherited {
		draws = append(draws, wire.Draws{Seed: script.Inherited[i].Seed[:], Count: script.Inherited[i].Count})
	}
	return &wire.Script{
		Source: script.Source, Compiled: script.Compiled, Context: script.Context, Clock: script.Clock,
		Draws: append(draws, wire.Draws{Seed: script.Seed[:]}),
	}
}
