package services

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/fermata/fermata/internal/budget/wait"
	"github.com/fermata/fermata/protocol"
)

const maxTasksPerInstance = 1024

// A worker is an instance of a service, connected to this process or to another.
type worker interface {
	// do fails with errUnsent if the instance provably did not get the task.
	do(ctx context.Context, task Task, emit func(protocol.Event)) (json.RawMessage, error)
	gone() bool
	// suspect reports that the instance's process recently failed to answer, which makes the instance the last choice.
	suspect() bool
}

// An Address identifies a service. It includes the owner, so a later owner of the same name gets a different Address.
type Address struct{ Owner, Service string }

// A Task is one call of a service's function.
type Task struct {
	Address
	Function                          string
	Params                            json.RawMessage
	User, ExecutionID, IdempotencyKey string
	// Queue, if set, is [protocol.Invocation.Queue], for a task that has to wait for an instance.
	Queue func(ctx context.Context, wait func() error) error `json:"-"`
}

func (t Task) name() string { return t.Service + "." + t.Function }

// The statuses that an instance gives itself. Any other counts as online.
const (
	statusOnline       = "online"
	statusBusy         = "busy"
	statusError        = "error"
	statusInitializing = "initializing"
	statusOffline      = "offline"
)

// statusRank orders the statuses, best first. An instance ranked unavailable or worse gets no task.
var statusRank = map[string]int{statusBusy: 1, statusError: 2, statusInitializing: unavailable, statusOffline: unavailable + 1}

const unavailable = 3

// A pool picks an instance of a service and sends it a task.
type pool struct {
	localChanged wait.Notifier // notified when this process's instances change

	mu      sync.Mutex
	members map[*instance]*member         // of this process
	remote  map[string]map[string]*member // by node and id
	byName  map[Address][]*member         // local and remote
	picks   int
	changed chan struct{} // nil unless a task waits; closed when one might find an instance
}

// A member is what the pool knows of an instance. For a remote one, Tasks counts only those from this process.
type member struct {
	instanceInfo
	worker   worker
	lastPick int
}

func (m *member) takes(function string) bool {
	return statusRank[m.Status] < unavailable && m.Tasks < maxTasksPerInstance && !m.worker.gone() && (m.Open || slices.Contains(m.Functions, function))
}

func newPool() *pool {
	return &pool{localChanged: wait.NewNotifier(), members: map[*instance]*member{}, remote: map[string]map[string]*member{}, byName: map[Address][]*member{}}
}

// Dispatch sends a task and returns the service's raw result, passing notifications to emit. It tries another instance
// only if the last certainly did not get the task. It fails with TOOL_UNREACHABLE if no instance got the task, and with
// OUTCOME_UNKNOWN if the instance went away.
func (p *pool) Dispatch(ctx context.Context, task Task, emit func(protocol.Event)) (json.RawMessage, error) {
	limited, cancel := context.WithTimeout(ctx, connectWait)
	defer cancel()
	for {
		m, err := p.acquire(ctx, limited, task)
		var result json.RawMessage
		if err == nil {
			result, err = m.worker.do(ctx, task, emit)
		}
		if m != nil {
			p.change(func() { m.Tasks-- })
		}
		if !errors.Is(err, errUnsent) {
			return result, err
		}
	}
}

// acquire reserves an instance, waiting until limited ends. The caller must release a non-nil m, even if err is set.
func (p *pool) acquire(ctx, limited context.Context, task Task) (m *member, err error) {
	if limited.Err() == nil {
		if m, _ = p.pick(task); m != nil {
			return m, nil
		}
	}
	wait := func() error {
		for limited.Err() == nil {
			var changed <-chan struct{}
			if m, changed = p.pick(task); m != nil {
				return nil
			}
			select {
			case <-changed:
			case <-limited.Done():
			}
		}
		return protocol.Errorf(protocol.CodeToolUnreachable, "%s was not sent: %s", task.name(), p.whyUnsent(task)).
			WithHint("Check that the service is running, and call it again.")
	}
	if task.Queue == nil {
		err = wait()
	} else {
		err = task.Queue(ctx, wait)
	}
	return m, err
}

// pick prefers the best status, then the fewest tasks, then the instance least recently used.
func (p *pool) pick(task Task) (best *member, changed <-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, m := range p.byName[task.Address] {
		if m.takes(task.Function) && (best == nil || byReadiness(m, best) < 0) {
			best = m
		}
	}
	if best != nil {
		p.picks++
		best.Tasks, best.lastPick = best.Tasks+1, p.picks
	} else if p.changed == nil {
		p.changed = make(chan struct{})
	}
	return best, p.changed
}

func byReadiness(a, b *member) int {
	if suspected := a.worker.suspect(); suspected && !b.worker.suspect() {
		return 1
	} else if !suspected && b.worker.suspect() {
		return -1
	}
	return cmp.Or(byStatus(a.ServiceInstance, b.ServiceInstance), a.lastPick-b.lastPick)
}

func byStatus(a, b protocol.ServiceInstance) int {
	return cmp.Or(statusRank[a.Status]-statusRank[b.Status], a.Tasks-b.Tasks)
}

func (p *pool) whyUnsent(task Task) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	members := p.byName[task.Address]
	if len(members) == 0 {
		return "the service is not connected"
	}
	switch best := slices.MinFunc(members, byReadiness); {
	case best.worker.suspect():
		return "the server that the service is connected to does not respond"
	case statusRank[best.Status] >= unavailable:
		return "the service says that it is " + best.Status
	default:
		return fmt.Sprintf("none of the service's %d instances has that function and room for a task", len(members))
	}
}

// change runs f under the lock, and has waiting tasks look again.
func (p *pool) change(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if f(); p.changed != nil {
		close(p.changed)
		p.changed = nil
	}
}

// add adds an instance, or notes that it has other functions now.
func (p *pool) add(i *instance, as *registration) {
	p.change(func() {
		m := p.members[i]
		if m == nil {
			m = &member{worker: i, instanceInfo: instanceInfo{ID: rand.Text(), Address: as.address()}}
			m.Status, m.ConnectedAt = statusOnline, time.Now().UnixMilli()
			p.members[i], p.byName[m.Address] = m, append(p.byName[m.Address], m)
		}
		m.Open, m.Functions = as.Open, as.describe().Functions
	})
	p.localChanged.Notify()
}

func (p *pool) setStatus(i *instance, status, message string) {
	p.change(func() { p.members[i].Status, p.members[i].Message = status, message })
	p.localChanged.Notify()
}

func (p *pool) leave(i *instance) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if m := p.members[i]; m != nil {
		delete(p.members, i)
		p.dropLocked(m)
		p.localChanged.Notify()
	}
}

func (p *pool) dropLocked(m *member) {
	p.byName[m.Address] = slices.DeleteFunc(p.byName[m.Address], func(other *member) bool { return other == m })
	if len(p.byName[m.Address]) == 0 {
		delete(p.byName, m.Address)
	}
}

// disconnect ends a service's connections to this process.
func (p *pool) disconnect(address Address) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, m := range p.byName[address] {
		if i, here := m.worker.(*instance); here {
			i.end()
		}
	}
}

// statusOf returns a service's status, which is the best status among its instances.
func statusOf(instances []protocol.ServiceInstance) string {
	if len(instances) == 0 {
		return statusOffline
	}
	return slices.MinFunc(instances, byStatus).Status
}
