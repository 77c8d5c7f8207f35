// Package cache keeps atp.cache in this process's memory, for `cache: memory`.
package cache

import (
	"context"
	"encoding/json"
	"math"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/fermata/fermata/internal/budget"
	"github.com/fermata/fermata/protocol"
)

const (
	itemOverhead = 128      // about what an item costs beyond its key and value
	smallValue   = 64 << 10 // a value up to this size is read without waiting for the memory budget
)

// A Memory is a protocol.CacheProvider that drops the least recently used items to stay
// within a number of bytes.
type Memory struct {
	mu    sync.Mutex
	items *simplelru.LRU[string, item]
	size  int
	free  int
}

type item struct {
	value   json.RawMessage
	expires time.Time
}

func (i item) cost(key string) int { return itemOverhead + len(key) + len(i.value) }

// NewMemory returns an empty cache of the given size.
func NewMemory(bytes int) *Memory {
	m := &Memory{size: bytes, free: bytes}
	m.items, _ = simplelru.NewLRU(math.MaxInt, func(key string, gone item) { m.free += gone.cost(key) }) // fails only if the size is 0
	return m
}

// Name is "memory".
func (*Memory) Name() string { return "memory" }

// Get returns nil if the key is absent or has expired. A large value is charged to ctx's
// [budget.Account], since its reader will copy it.
func (m *Memory) Get(ctx context.Context, key string) (json.RawMessage, error) {
	value := m.find(key)
	if len(value) > smallValue {
		if err := budget.From(ctx).Wait(ctx, int64(len(value))); err != nil {
			return nil, err
		}
	}
	return value, nil
}

func (m *Memory) find(key string) json.RawMessage {
	m.mu.Lock()
	defer m.mu.Unlock()
	found, _ := m.items.Get(key)
	if !time.Now().Before(found.expires) {
		m.items.Remove(key)
		return nil
	}
	return found.value
}

// Set keeps value for ttl, or until its room is needed.
func (m *Memory) Set(_ context.Context, key string, value json.RawMessage, ttl time.Duration) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	added := item{value, time.Now().Add(ttl)}
	if added.cost(key) > m.size {
		return protocol.Errorf(protocol.CodeTooLarge, "the value is %d bytes, and the whole cache holds %d", len(value), m.size).
			WithHint("Cache less.")
	}
	m.items.Remove(key)
	m.items.Add(key, added)
	for m.free -= added.cost(key); m.free < 0; {
		m.items.RemoveOldest()
	}
	return nil
}

// Delete removes a key.
func (m *Memory) Delete(_ context.Context, key string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.items.Remove(key)
	return nil
}

// Clear removes every key that starts with prefix.
func (m *Memory) Clear(_ context.Context, prefix string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, key := range m.items.Keys() {
		if strings.HasPrefix(key, prefix) {
			m.items.Remove(key)
		}
	}
	return nil
}
