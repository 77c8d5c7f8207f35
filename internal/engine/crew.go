package engine

import "sync/atomic"

// maxIdleCrew is enough for one execution's calls at work, twice over.
const maxIdleCrew = 2 * maxAtWork

// A job returns the one that its goroutine should do next, or nil.
type job func() job

// A crew does jobs on goroutines that it keeps, as a new one would spend a good part of
// a call growing its stack.
type crew struct {
	jobs      chan job // unbuffered: only an idle goroutine receives
	dismissed <-chan struct{}
	idle      atomic.Int32
}

// run does not wait, and ignores nil.
func (c *crew) run(j job) {
	if j == nil {
		return
	}
	select {
	case c.jobs <- j:
	default:
		go c.work(j)
	}
}

func (c *crew) work(j job) {
	for j != nil {
		if j = j(); j == nil {
			j = c.next()
		}
	}
}

// next returns nil if the goroutine is not needed.
func (c *crew) next() (j job) {
	defer c.idle.Add(-1)
	if c.idle.Add(1) <= maxIdleCrew {
		select {
		case j = <-c.jobs:
		case <-c.dismissed:
		}
	}
	return j
}
