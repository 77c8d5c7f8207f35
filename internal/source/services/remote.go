package services

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/fermata/fermata/internal/store/relay"
	"github.com/fermata/fermata/protocol"
)

const (
	tasksService = "service tasks"
	// replyTimeout is how long another process may take to answer a request that does not involve the service itself.
	replyTimeout = 2 * time.Second
	// suspectTime is how long an instance is the last choice after its process failed to answer. It outlasts a lease.
	suspectTime = 15 * time.Second
)

// A remoteInstance is an instance that is connected to another process.
//
// A task is sent in two steps: the process is asked to reserve the instance, and gets the task
// only after it has. So a process that was already dead or frozen provably got nothing.
type remoteInstance struct {
	relay     *relay.Exchange
	node, id  string
	suspected atomic.Int64 // until when, in milliseconds since the epoch
}

// A reservation is the first message about a task, and the [Task] is the second.
type reservation struct{ Instance, Function string }

// A report is a reply from the instance's process. The first has Reserved set; if reserving fails, the stream just ends.
type report struct {
	Reserved bool            `json:"Seated,omitzero"`
	Event    *protocol.Event `json:",omitzero"`
	Unsent   bool            `json:",omitzero"`
	Error    *protocol.Error `json:",omitzero"`
	Result   json.RawMessage `json:",omitzero"`
}

func (i *remoteInstance) gone() bool { return false }

func (i *remoteInstance) suspect() bool { return i.suspected.Load() > time.Now().UnixMilli() }

func (i *remoteInstance) do(ctx context.Context, task Task, emit func(protocol.Event)) (json.RawMessage, error) {
	stream := i.relay.Dial(i.node, tasksService, reservation{i.id, task.Function})
	defer stream.Close()
	if !i.awaitReservation(ctx, stream) {
		return nil, errUnsent
	}
	stream.Send(task)
	for {
		var r report
		switch err := stream.Receive(ctx, &r); {
		case ctx.Err() != nil && err != nil:
			return nil, err
		case err != nil:
			return nil, outcomeUnknown(task.name(), "the server that the service is connected to went away")
		case r.Event != nil:
			emit(*r.Event)
		case r.Unsent:
			return nil, errUnsent
		case r.Error != nil:
			return nil, r.Error
		default:
			return r.Result, nil
		}
	}
}

func (i *remoteInstance) awaitReservation(ctx context.Context, stream *relay.Stream) bool {
	limited, cancel := context.WithTimeout(ctx, replyTimeout)
	defer cancel()
	switch err := stream.Receive(limited, new(report)); {
	case ctx.Err() != nil:
	case err == nil:
		i.suspected.Store(0)
		return true
	case errors.Is(err, relay.ErrEnded):
		time.Sleep(announceInterval) // give its process time to publish its new list
	default:
		i.suspected.Store(time.Now().Add(suspectTime).UnixMilli())
	}
	return false
}

// serveTask is the other end of [remoteInstance.do].
func (p *pool) serveTask(stream *relay.Stream) {
	ctx := stream.Context()
	var wanted reservation
	if stream.Receive(ctx, &wanted) != nil {
		return
	}
	m := p.reserve(wanted)
	if m == nil {
		return
	}
	defer p.change(func() { m.Tasks-- })
	stream.Send(report{Reserved: true})
	var task Task
	if stream.Receive(ctx, &task) != nil {
		return
	}
	result, err := m.worker.do(ctx, task, func(event protocol.Event) { stream.Send(report{Event: &event}) })
	switch failure, _ := errors.AsType[*protocol.Error](err); {
	case errors.Is(err, errUnsent):
		stream.Send(report{Unsent: true})
	case err == nil || failure != nil:
		stream.Send(report{Result: result, Error: failure})
	}
}

// reserve returns nil unless the instance is here, and takes the task.
func (p *pool) reserve(wanted reservation) *member {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, m := range p.members {
		if m.ID == wanted.Instance && m.takes(wanted.Function) {
			m.Tasks++
			return m
		}
	}
	return nil
}

// localInstances describes the instances that are connected to this process.
func (p *pool) localInstances() (list []instanceInfo) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, m := range p.members {
		list = append(list, m.instanceInfo)
	}
	slices.SortFunc(list, oldestFirst)
	return list
}

func oldestFirst(a, b instanceInfo) int {
	return cmp.Or(cmp.Compare(a.ConnectedAt, b.ConnectedAt), cmp.Compare(a.ID, b.ID))
}

// remoteInstances returns, by node, the instances that other processes last announced.
func (p *pool) remoteInstances() map[string][]instanceInfo {
	p.mu.Lock()
	defer p.mu.Unlock()
	lists := map[string][]instanceInfo{}
	for node, members := range p.remote {
		for _, m := range members {
			lists[node] = append(lists[node], m.instanceInfo)
		}
	}
	return lists
}

// setRemoteInstances replaces what the pool knows of another process's instances.
func (p *pool) setRemoteInstances(exchange *relay.Exchange, node string, list []instanceInfo) {
	p.change(func() {
		former, now := p.remote[node], map[string]*member{}
		for _, there := range list {
			m := former[there.ID]
			if delete(former, there.ID); m == nil {
				m = &member{worker: &remoteInstance{relay: exchange, node: node, id: there.ID}}
				p.byName[there.Address] = append(p.byName[there.Address], m)
			}
			there.Tasks = m.Tasks
			now[there.ID], m.instanceInfo = m, there
		}
		for _, m := range former {
			p.dropLocked(m)
		}
		if p.remote[node] = now; len(now) == 0 {
			delete(p.remote, node)
		}
	})
}
