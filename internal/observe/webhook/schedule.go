package webhook

import (
	"sync"
	"time"
)

// A schedule hands out the id of each notice when it falls due.
type schedule struct {
	due     chan string
	stopped <-chan struct{}

	mu     sync.Mutex
	timers map[string]*time.Timer
}

func newSchedule(stopped <-chan struct{}) *schedule {
	return &schedule{due: make(chan string), stopped: stopped, timers: map[string]*time.Timer{}}
}

// update applies a change in the bucket. A nil notice has been deleted.
func (s *schedule) update(id string, n *notice) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if timer := s.timers[id]; timer != nil {
		timer.Stop()
		delete(s.timers, id)
	}
	if n == nil {
		return
	}
	s.timers[id] = time.AfterFunc(time.Until(time.UnixMilli(n.Due)), func() {
		select {
		case s.due <- id:
		case <-s.stopped:
		}
	})
}

// reschedule makes a notice fall due again, unless it has been deleted.
func (s *schedule) reschedule(id string, after time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if timer := s.timers[id]; timer != nil {
		timer.Reset(after)
	}
}
