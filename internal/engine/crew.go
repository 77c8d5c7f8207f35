package engine

import "sync/atomic"

// maxIdleCrew is enough for one execution's calls at work, twice over.
const maxIdleCrew = 2 * maxAtWork

// A crew runs functions on goroutines that it keeps. Each call needs several, and a new
// one would spend a good part of the call growing its stack.
type crew struct {
	jobs      chan func() // unbuffered: only an idle goroutine receives
	dismissed <-chan struct{}
	idle      atomic.Int32
}

func (c *crew) run(job func()) {
	select {
	case c.jobs <- job:
	default:
		go c.work(job)
	}
}

func (c *crew) work(job func()) {
	for job != nil {
		job()
		job = c.next()
	}
}

// next returns nil if the goroutine is not needed.
func (c *crew) next() (job func()) {
	defer c.idle.Add(-1)
	if c.idle.Add(1) <= maxIdleCrew {
		select {
		case job = <-c.jobs:
		case <-c.dismissed:
		}
	}
	return job
}
