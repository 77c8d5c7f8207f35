package sandbox

import (
	"slices"
	"time"
)

// briefStep is the running time under which a step is expected to end soon.
const briefStep = 50 * time.Millisecond

// A queue holds the new VMs that wait for a worker, by owner and in order of arrival.
type queue struct {
	owners  []*ownerQueue // the one served longest ago is first
	byOwner map[string]*ownerQueue
	length  int
}

type ownerQueue struct {
	owner string
	vms   []*VM // never empty
}

func (q *queue) add(vm *VM) {
	l := q.byOwner[vm.owner]
	if l == nil {
		l = &ownerQueue{owner: vm.owner}
		q.owners, q.byOwner[vm.owner] = append(q.owners, l), l
	}
	l.vms = append(l.vms, vm)
	q.length++
}

// take removes the first VM of l, and moves l to the back.
func (q *queue) take(l *ownerQueue) *VM {
	vm := l.vms[0]
	l.vms = l.vms[1:]
	q.length--
	if q.drop(l); len(l.vms) > 0 {
		q.owners, q.byOwner[l.owner] = append(q.owners, l), l
	}
	return vm
}

// withdraw removes vm, if it is there.
func (q *queue) withdraw(vm *VM) {
	l := q.byOwner[vm.owner]
	if l == nil || vm.took > 0 || !slices.Contains(l.vms, vm) {
		return
	}
	l.vms = without(l.vms, vm)
	if q.length--; len(l.vms) == 0 {
		q.drop(l)
	}
}

func (q *queue) drop(l *ownerQueue) {
	i := slices.Index(q.owners, l)
	q.owners = slices.Delete(q.owners, i, i+1)
	delete(q.byOwner, l.owner)
}

// Queued counts the Starts that wait for a worker to come free: those of an owner, and all.
func (p *Pool) Queued(owner string) (own, all int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	all = max(0, p.queue.length-p.countLocked(warming))
	if l := p.queue.byOwner[owner]; l != nil {
		own = min(len(l.vms), all)
	}
	return own, all
}

// share is the most workers that one owner may hold. The rest are kept for others, who would
// otherwise wait behind endless loops until those time out.
func (p *Pool) share() int { return p.options.MaxWorkers - p.options.MaxWorkers/8 }

// targetWorkers is enough workers to keep every core busy while some wait for a call.
func (p *Pool) targetWorkers() int { return min(2*p.cores+1, p.options.MaxWorkers) }

// An ownerLoad is how much of the pool one owner is using.
type ownerLoad struct {
	workers int
	// fillsCores is set if the owner's short steps already keep every core busy. More workers would finish
	// nothing sooner, and would take CPU from the server and other owners. If the steps turn out to be long,
	// the monitor dispatches again.
	fillsCores bool
}

// briefLocked scales briefStep by the running steps per core, so that overload does not start yet more workers.
func (p *Pool) briefLocked() time.Duration {
	return briefStep * time.Duration(max(p.countLocked(running)/p.cores, 1))
}

func (p *Pool) loadLocked(owner string) (load ownerLoad) {
	brief, since := 0, time.Now().Add(-p.briefLocked())
	for _, s := range p.slots {
		if s.state == idle || s.state == warming || s.owner != owner {
			continue
		}
		if load.workers++; s.state == claimed || s.state == running && s.since.After(since) || s.state == waiting && s.starting() {
			brief++
		}
	}
	load.fillsCores = brief > p.cores // one more than the cores, as a worker idles while the server reads its last step
	return load
}

// nextOwnerLocked returns the queue of the owner with the fewest workers; owners that fill the cores come
// last. Unlike round robin, this is fair to short scripts that compete with long ones.
func (p *Pool) nextOwnerLocked() (next *ownerQueue, least ownerLoad) {
	for _, l := range p.queue.owners {
		load := p.loadLocked(l.owner)
		if next == nil || least.fillsCores && !load.fillsCores || least.fillsCores == load.fillsCores && load.workers < least.workers {
			next, least = l, load
		}
		if least.workers == 0 {
			break
		}
	}
	return next, least
}

// dispatchLocked gives slots to as many queued VMs as it can.
func (p *Pool) dispatchLocked() {
	for p.queue.length > 0 {
		l, load := p.nextOwnerLocked()
		s := p.findLocked(l.vms[0], load)
		if s == nil {
			return
		}
		vm := p.queue.take(l)
		// Replace the process if its limit differs, or if an earlier script's garbage could push this one over the limit.
		if old := s.process; old != nil && len(s.vms) == 0 && (old.memory != vm.memory || s.used > vm.memory/2) {
			s.process, s.used = nil, 0
			p.tasks.Go(func() { old.end() })
		}
		vm.slot, s.owner, s.vms = s, vm.owner, append(s.vms, vm)
		s.schedule(vm)
	}
}

// findLocked picks a slot for vm, or returns nil if vm must wait. An owner's scripts get one worker per core, and then
// share those. Otherwise it prefers the most recently used idle worker, then a new one, then the one that has waited
// longest. An owner at its limit of workers can only reuse its own.
func (p *Pool) findLocked(vm *VM, load ownerLoad) *slot {
	if p.overBudgetLocked() && p.countLocked(running)+p.countLocked(claimed) > 0 {
		return nil
	}
	_, spare := p.oldestNewestLocked(idle)
	if spare == nil || load.workers >= min(p.cores, p.share()) {
		if s := p.roomiestLocked(vm); s != nil {
			return s
		}
	}
	switch {
	case load.fillsCores:
		return nil
	case load.workers >= p.share():
		return p.reclaimLocked(func(s *slot) bool { return s.owner == vm.owner })
	case spare != nil:
		return spare
	case p.queue.length <= p.countLocked(warming):
		return nil
	case len(p.slots) >= p.options.MaxWorkers:
		return p.reclaimLocked(func(*slot) bool { return true })
	}
	if len(p.slots) >= p.targetWorkers() {
		if s := p.reclaimLocked(p.cheapLocked); s != nil {
			return s
		}
	}
	p.slots = append(p.slots, &slot{})
	return p.slots[len(p.slots)-1]
}

// roomiestLocked returns the slot with the fewest VMs that admits vm, if there is one.
func (p *Pool) roomiestLocked(vm *VM) (best *slot) {
	for _, s := range p.slots {
		if (best == nil || len(s.vms) < len(best.vms)) && s.admits(vm) {
			best = s
		}
	}
	return best
}

// cheapLocked reports whether all the VMs of s rest, and so are cheaper to replay than a new process is to start.
func (p *Pool) cheapLocked(s *slot) bool {
	return !slices.ContainsFunc(s.vms, func(vm *VM) bool { return !slices.Contains(p.resting, vm) })
}

// reclaimLocked empties and returns the eligible slot that has waited longest, if there is one.
func (p *Pool) reclaimLocked(eligible func(*slot) bool) (oldest *slot) {
	for _, s := range p.slots {
		if s.state == waiting && eligible(s) && (oldest == nil || s.since.Before(oldest.since)) {
			oldest = s
		}
	}
	if oldest != nil {
		p.emptyLocked(oldest)
	}
	return oldest
}
