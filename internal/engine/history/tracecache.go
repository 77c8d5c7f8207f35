package history

import (
	"sync"
	"time"

	"github.com/fermata/fermata/internal/engine/journal"
)

const (
	// A journal that weighs less than this is read again in about a millisecond.
	minCachedJournal = 256 << 10
	maxCachedWeight  = 64 << 20
	cachedTraceLife  = 5 * time.Minute
)

// traceCache holds the traces of large journals for a while. A page that refreshes itself
// would otherwise read every result again each second, only to leave it out. The zero value is ready.
type traceCache struct {
	mu     sync.Mutex
	byID   map[string]*cachedTrace
	weight int
}

type cachedTrace struct {
	*Trace
	length, weight int // the journal's entry count, and the trace's size in bytes
	expiry         *time.Timer
}

// describes reports whether the trace is still current. Journals only grow, so length and status are enough to tell.
func (t *cachedTrace) describes(record journal.Record) bool {
	return record.Length == t.length && record.Status == t.Status
}

func (k *traceCache) get(id string) *cachedTrace {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.byID[id]
}

// offer keeps the trace of a stored journal, if that saves much and there is room.
func (k *traceCache) offer(trace *Trace, entries []journal.Entry) {
	kept, results := &cachedTrace{Trace: trace, length: len(entries)}, 0
	for i := range entries {
		if e := &entries[i]; e.Result != nil && e.Call != "" && e.Size() > maxTracedResult {
			results += len(e.Result.Value)
		}
		kept.weight += entries[i].Size()
	}
	worthKeeping := kept.weight >= minCachedJournal
	kept.weight -= results

	k.mu.Lock()
	defer k.mu.Unlock()
	k.dropLocked(trace.ID)
	if !worthKeeping || k.weight+kept.weight > maxCachedWeight {
		return
	}
	if k.byID == nil {
		k.byID = map[string]*cachedTrace{}
	}
	k.byID[trace.ID], k.weight = kept, k.weight+kept.weight
	kept.expiry = time.AfterFunc(cachedTraceLife, func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		k.dropLocked(trace.ID)
	})
}

func (k *traceCache) dropLocked(id string) {
	if old := k.byID[id]; old != nil {
		old.expiry.Stop()
		k.weight -= old.weight
		delete(k.byID, id)
	}
}
