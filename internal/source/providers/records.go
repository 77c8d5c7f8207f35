package providers

import (
	"cmp"
	"context"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/fermata/fermata/internal/store/kv"
	"github.com/fermata/fermata/protocol"
)

const (
	// flushDelay is how long changes to a track record stay in memory. A crash loses them, but no call waits for the disk.
	flushDelay = 2 * time.Second
	// maxUnstored bounds the changes that wait for a store that is down.
	maxUnstored = 100_000
	// flushWidth is how many writes run at once, so that they share a commit.
	flushWidth = 32
)

// records keeps the track records of all agents, in step with the other processes.
type records struct {
	table      kv.Table[record]
	watchCache *kv.WatchCache[record]
	logger     *slog.Logger

	flushing sync.Mutex

	mu     sync.Mutex
	tracks map[string]*track
	dirty  map[*track]bool
	timer  *time.Timer // nil unless a flush is due
	closed bool
}

// A track is one agent's stored record, plus the changes that are not stored yet. They are kept as functions, so that they
// can be applied on top of other processes' changes.
type track struct {
	id string
	// These are atomic, so that a search can read them for every agent without locking.
	meritBits atomic.Uint64
	until     atomic.Int64

	mu       sync.Mutex
	current  record
	unstored []func(*record)
}

func (t *track) merit() float64                 { return math.Float64frombits(t.meritBits.Load()) }
func (t *track) quarantined(now time.Time) bool { return now.UnixMilli() < t.until.Load() }

func (t *track) health() protocol.ProviderHealth {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.current.health(time.Now())
}

func (t *track) changeLocked(changes ...func(*record)) {
	for _, change := range changes {
		change(&t.current)
	}
	t.meritBits.Store(math.Float64bits(t.current.summary().merit()))
	t.until.Store(t.current.Until)
}

func openRecords(ctx context.Context, on kv.Bucket, logger *slog.Logger) (_ *records, err error) {
	r := &records{table: kv.Table[record]{Bucket: on}, logger: logger, tracks: map[string]*track{}, dirty: map[*track]bool{}}
	r.watchCache, err = kv.NewWatchCache(ctx, on, func(id string, stored *record) {
		if stored == nil {
			r.forget(id)
			return
		}
		t := r.track(id)
		t.mu.Lock()
		defer t.mu.Unlock()
		t.current = *stored
		t.changeLocked(t.unstored...)
	})
	if err != nil {
		return nil, err
	}
	return r, nil
}

func (r *records) track(id string) *track {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.tracks[id] == nil {
		r.tracks[id] = &track{id: id}
	}
	return r.tracks[id]
}

func (r *records) forget(id string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.dirty, r.tracks[id])
	delete(r.tracks, id)
}

// note applies a change in memory at once, and schedules it to be stored.
func (r *records) note(t *track, change func(*record)) {
	t.mu.Lock()
	if t.changeLocked(change); len(t.unstored) < maxUnstored {
		t.unstored = append(t.unstored, change)
	}
	t.mu.Unlock()
	r.schedule(t)
}

func (r *records) schedule(t *track) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed || r.tracks[t.id] != t { // a call may outlive its agent
		return
	}
	if r.dirty[t] = true; r.timer == nil {
		r.timer = time.AfterFunc(flushDelay, r.flush)
	}
}

// store returns once a change is on disk.
func (r *records) store(ctx context.Context, t *track, change func(*record)) error {
	return r.watchCache.Update(ctx, t.id, changing(change))
}

func changing(changes ...func(*record)) func(*record) (*record, error) {
	return func(stored *record) (*record, error) {
		stored = cmp.Or(stored, new(record))
		for _, change := range changes {
			change(stored)
		}
		return stored, nil
	}
}

func (r *records) flush() {
	r.flushing.Lock()
	defer r.flushing.Unlock()
	r.mu.Lock()
	dirty := r.dirty
	r.dirty, r.timer = map[*track]bool{}, nil
	r.mu.Unlock()

	var writes errgroup.Group
	writes.SetLimit(flushWidth)
	for t := range dirty {
		writes.Go(func() error { return r.flushTrack(t) })
	}
	if err := writes.Wait(); err != nil {
		r.logger.Warn("the track records of provider agents cannot be stored yet", "error", err)
	}
}

func (r *records) flushTrack(t *track) error {
	t.mu.Lock()
	changes := t.unstored
	t.unstored = nil
	t.mu.Unlock()
	err := r.table.Update(context.Background(), t.id, changing(changes...))
	if err != nil {
		t.mu.Lock()
		t.unstored = append(changes, t.unstored...)
		t.unstored = t.unstored[:min(len(t.unstored), maxUnstored)]
		t.mu.Unlock()
		r.schedule(t)
	}
	return err
}

func (r *records) close() {
	r.mu.Lock()
	if r.closed = true; r.timer != nil {
		r.timer.Stop()
	}
	r.mu.Unlock()
	r.flush()
	r.watchCache.Close()
}
