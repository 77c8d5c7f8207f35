package client

import (
	"context"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/fermata/fermata/internal/budget/wait"
	"github.com/fermata/fermata/protocol"
)

// The size of the task cache. Eviction is safe: a redelivered write that is not cached is answered OUTCOME_UNKNOWN.
const (
	rememberedTasks = 16 << 10
	rememberedBytes = 32 << 20
)

// A task is one run of a handler. It belongs to the client, not to a connection or a request.
type task struct {
	callback protocol.Callback // without its payload
	runTag   string            // the tag of the run that started it, if any
	cancel   context.CancelFunc
	done     chan struct{}
	answer   *protocol.Answer // set before done is closed; nil if declined
}

func (t *task) finished() bool { return wait.Closed(t.done) }

func (t *task) size() int {
	switch {
	case t.answer == nil:
		return 0
	case t.answer.Error != nil:
		return len(t.answer.Error.Message) + len(t.answer.Error.Data)
	}
	return len(t.answer.Result)
}

// A taskCache holds the running tasks and the latest finished ones, so that a redelivered callback gets
// the same answer.
type taskCache struct {
	mu       sync.Mutex
	running  map[string]*task
	finished *simplelru.LRU[string, *task]
	bytes    int
}

func newTaskCache() *taskCache {
	m := &taskCache{running: map[string]*task{}}
	m.finished, _ = simplelru.NewLRU(rememberedTasks, func(_ string, t *task) { m.bytes -= t.size() }) // fails only on a bad size
	return m
}

func keyOf(callback protocol.Callback) string { return callback.ExecutionID + "/" + callback.ID }

// take returns the callback's task, and starts it if it is new. r may be nil.
func (c *Client) take(callback protocol.Callback, r *run) *task {
	values, tag := context.Background(), ""
	if r != nil {
		values, tag = context.WithoutCancel(r.ctx), r.tag
	}
	m, key := c.cache, keyOf(callback)
	m.mu.Lock()
	defer m.mu.Unlock()
	if t, ok := m.running[key]; ok {
		return t
	}
	if t, ok := m.finished.Get(key); ok {
		// A later Resume runs a declined callback again, unless it is a tool call, which another client may have run since.
		if t.answer != nil || t.runTag == tag || callback.Type == protocol.CallbackTool {
			return t
		}
	}
	ctx, cancel := context.WithCancel(values)
	t := &task{callback: protocol.Callback{ID: callback.ID, ExecutionID: callback.ExecutionID, Type: callback.Type}, runTag: tag, cancel: cancel, done: make(chan struct{})}
	m.running[key] = t
	go func() {
		defer m.finish(key, t)
		defer context.AfterFunc(c.ctx, cancel)()
		if c.ctx.Err() == nil {
			t.answer = c.answer(ctx, callback)
		}
	}()
	return t
}

func (m *taskCache) finish(key string, t *task) {
	m.mu.Lock()
	defer m.mu.Unlock()
	t.cancel()
	t.cancel = nil // lets go of the caller's context values
	defer close(t.done)
	if m.running[key] != t { // it was withdrawn
		return
	}
	delete(m.running, key)
	m.finished.Add(key, t)
	for m.bytes += t.size(); m.bytes > rememberedBytes; {
		m.finished.RemoveOldest()
	}
}

func (m *taskCache) holds(callback protocol.Callback) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.running[keyOf(callback)] != nil || m.finished.Contains(keyOf(callback))
}

// withdraw cancels a handler whose answer is no longer needed, unless it is an embedding's or a tool's. Stopping a tool
// halfway would leave its outcome unknown.
func (m *taskCache) withdraw(key string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if t := m.running[key]; t != nil && t.callback.Type != protocol.CallbackTool && t.callback.Type != protocol.CallbackEmbedding {
		t.cancel()
		delete(m.running, key) // if the callback comes again, its handler runs again
	}
}

// withdrawAll cancels the handlers of an execution that has ended.
func (m *taskCache) withdrawAll(executionID string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, t := range m.running {
		if t.callback.ExecutionID == executionID {
			t.cancel()
		}
	}
}
