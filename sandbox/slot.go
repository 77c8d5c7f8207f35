package sandbox

import (
	"slices"
	"time"
)

// A slot holds one worker and its VMs, which have one owner and run their steps one at a time.
// The pool's lock guards its fields, but the current VM may read process without it.
type slot struct {
	process  *process // nil until started
	state    state
	since    time.Time // when it became idle, running or waiting
	used     int64     // bytes, when last measured
	measured time.Time // during a step
	owner    string    // of the VMs

	vms     []*VM
	current *VM   // the VM using the worker, while claimed or running
	ready   []*VM // the VMs waiting to run a step, in order

	// These describe the running step.
	crowded    bool  // the worker holds other VMs too
	killReason error // why the pool killed it
}

type state int

const (
	warming state = iota // a spare that is starting
	idle
	claimed // for a step that is about to begin
	running
	waiting // holds VMs between steps
)

// schedule lets vm run a step, once those that were ready before it have.
func (s *slot) schedule(vm *VM) {
	s.ready = append(s.ready, vm)
	s.runNext()
}

func (s *slot) runNext() {
	if s.current == nil && len(s.ready) > 0 {
		s.state, s.current = claimed, s.ready[0]
		s.ready = without(s.ready, s.current)
		s.current.scheduled <- nil
	}
}

// size estimates the memory that the VMs hold.
func (s *slot) size() (bytes int64) {
	for _, vm := range s.vms {
		bytes += vm.size
	}
	return bytes
}

// admits reports whether vm may join the VMs of s. They fill only a small part of the memory limit, so that each has room to grow.
func (s *slot) admits(vm *VM) bool {
	return s.state == waiting && s.owner == vm.owner && vm.shared && s.vms[0].shared && s.process.memory == vm.memory &&
		len(s.vms) < maxVMs && s.used < vm.memory/4 && s.size()+vm.size < vm.memory/8 &&
		!s.starting() // one new script at a time, so that first steps do not delay the others
}

// starting reports whether a new VM waits for its first step.
func (s *slot) starting() bool {
	return slices.ContainsFunc(s.ready, func(vm *VM) bool { return vm.took == 0 })
}

// releaseLocked ends the current VM's use of the worker, if there is one, and passes the worker on.
func (p *Pool) releaseLocked(s *slot) {
	if s.process == nil {
		p.removeLocked(s)
		return
	}
	if s.state, s.current, s.since = waiting, nil, time.Now(); len(s.vms) == 0 {
		s.state = idle
	}
	p.dispatchLocked()
	s.runNext()
}

// dropLocked takes vm from its worker, unless it has none.
func (p *Pool) dropLocked(vm *VM) {
	if s := vm.slot; s != nil {
		if p.detachLocked(vm); s.current == vm || len(s.vms) == 0 {
			p.releaseLocked(s)
		}
	}
}

// detachLocked removes vm from its slot, without scheduling the next VM. The worker frees vm at its next step.
func (p *Pool) detachLocked(vm *VM) {
	s := vm.slot
	if slices.Contains(s.ready, vm) {
		vm.scheduled <- ErrEvicted
	}
	vm.slot, p.resting = nil, without(p.resting, vm)
	s.vms, s.ready = without(s.vms, vm), without(s.ready, vm)
}

func (p *Pool) evictLocked(vm *VM) {
	p.evictions++
	p.dropLocked(vm)
}

// emptyLocked evicts all the VMs of s, for its worker to be ended or given to another script.
func (p *Pool) emptyLocked(s *slot) {
	for _, vm := range slices.Clone(s.vms) {
		if p.detachLocked(vm); vm != s.current {
			p.evictions++
		}
	}
}

func without(vms []*VM, vm *VM) []*VM {
	return slices.DeleteFunc(vms, func(other *VM) bool { return other == vm })
}
