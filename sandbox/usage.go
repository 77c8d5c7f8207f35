package sandbox

// Usage is a snapshot of a [Pool]'s load.
type Usage struct {
	Idle, Running, Waiting int64 // workers: with no script, in a step, and between steps
	MaxWorkers             int64
	Queued                 int64
	Memory                 int64 // bytes, as last measured
	Evictions              int64 // so far, of scripts between steps
}

// Usage returns the pool's current load.
func (p *Pool) Usage() Usage {
	_, queued := p.Queued("")
	p.mu.Lock()
	defer p.mu.Unlock()
	return Usage{
		Idle:       int64(p.countLocked(idle) + p.countLocked(warming)),
		Running:    int64(p.countLocked(running) + p.countLocked(claimed)),
		Waiting:    int64(p.countLocked(waiting)),
		MaxWorkers: int64(p.options.MaxWorkers),
		Queued:     int64(queued),
		Memory:     p.usedLocked(),
		Evictions:  p.evictions,
	}
}

func (p *Pool) usedLocked() (used int64) {
	for _, s := range p.slots {
		used += s.used
	}
	return used
}
