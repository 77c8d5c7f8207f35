// Package shape learns what a tool returns from the results that it has given.
//
// It keeps types and the names of fields, never a value, and separately for each user. All the
// work is done in the background, and samples are dropped rather than waited for.
package shape

import (
	"bytes"
	"context"
	"encoding/json"
	"log/slog"
	"strconv"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/fermata/fermata/internal/budget/wait"
	"github.com/fermata/fermata/internal/codec"
)

const (
	maxSampleBytes = 1 << 20 // only the start of a larger result is read
	maxQueuedBytes = 16 << 20
	maxQueued      = 256
	maxQueuedAlike = 8 // for one user and tool, so that a loop leaves room for others
	maxTracked     = 4096

	// After stableAfter samples in a row that change nothing, only one result in sampleEvery is sampled.
	stableAfter = 16
	sampleEvery = 64

	storeTimeout = 2 * time.Second
	renewEvery   = 24 * time.Hour // a stored shape expires unless it is saved again
)

// A Store keeps shapes. It is safe for concurrent use.
type Store interface {
	SaveShape(ctx context.Context, key string, data []byte) error
	// LoadShape returns nil if there is none.
	LoadShape(ctx context.Context, key string) ([]byte, error)
}

// A Learner observes results. It is safe for concurrent use.
type Learner struct {
	store       Store
	tracked     *lru.Cache[owner, *progress]
	queue       chan sample
	queuedBytes atomic.Int64
	stop        func()
	closed      chan struct{}
}

type owner struct{ user, tool string }

func (o owner) key() string { return strconv.Quote(o.user) + strconv.Quote(o.tool) }

// progress counts the samples of one user's calls of one tool. The shape itself is in the store.
type progress struct {
	owner
	results, queued, unchanged atomic.Int64
	saved                      time.Time // used only by the worker
}

// A sample is a result to learn from, or else a marker whose channel the worker closes on reaching it.
type sample struct {
	progress *progress
	text     string
	reached  chan struct{}
}

// NewLearner starts a learner, which must be closed before its store.
func NewLearner(store Store) *Learner {
	l := &Learner{store: store, queue: make(chan sample, maxQueued), closed: make(chan struct{})}
	l.tracked, _ = lru.New[owner, *progress](maxTracked) // fails only for a size below 1
	l.stop = wait.Spawn(l.work)
	return l
}

// Observe offers a result of a tool. It does not wait, and does not keep result.
func (l *Learner) Observe(user, tool string, result json.RawMessage) {
	s, known := l.tracked.Get(owner{user, tool})
	if !known {
		s = &progress{owner: owner{user, tool}}
		l.tracked.Add(s.owner, s)
	}
	skipped := s.results.Add(1)%sampleEvery != 0 && s.unchanged.Load() >= stableAfter
	if len(result) == 0 || skipped || s.queued.Load() >= maxQueuedAlike || l.queuedBytes.Load() >= maxQueuedBytes {
		return
	}
	next := sample{progress: s, text: string(result[:min(len(result), maxSampleBytes)])}
	l.account(next, 1)
	select {
	case l.queue <- next:
	default:
		l.account(next, -1)
	}
}

func (l *Learner) account(s sample, count int64) {
	s.progress.queued.Add(count)
	l.queuedBytes.Add(count * int64(len(s.text)))
}

// Schema returns the JSON Schema of what a tool has returned to a user, or nil if that is not known.
func (l *Learner) Schema(user, tool string) json.RawMessage {
	ctx, cancel := context.WithTimeout(context.Background(), storeTimeout)
	defer cancel()
	if s, known := l.tracked.Peek(owner{user, tool}); known && s.queued.Load() > 0 {
		l.catchUp(ctx)
	}
	known, _, err := l.load(ctx, owner{user, tool})
	if err != nil || known == nil {
		return nil
	}
	return codec.MustMarshal(known.schema())
}

// catchUp waits for the samples that are queued, so that a description right after a call has its shape.
func (l *Learner) catchUp(ctx context.Context) {
	marker := sample{reached: make(chan struct{})}
	for queue := l.queue; ; queue = nil {
		select {
		case queue <- marker:
			continue
		case <-marker.reached:
		case <-l.closed:
		case <-ctx.Done():
		}
		return
	}
}

// Close learns from what is queued, and stops.
func (l *Learner) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), storeTimeout)
	defer cancel()
	l.catchUp(ctx)
	l.stop()
}

func (l *Learner) work(ctx context.Context) {
	defer close(l.closed)
	for {
		select {
		case <-ctx.Done():
			return
		case next := <-l.queue:
			if next.reached != nil {
				close(next.reached)
				continue
			}
			if err := l.learn(next); err != nil {
				slog.Debug("the shape of a result was not learned", "tool", next.progress.tool, "error", err)
			}
			l.account(next, -1)
		}
	}
}

// learn starts from the stored shape each time, since other processes may add to it.
func (l *Learner) learn(from sample) error {
	ctx, cancel := context.WithTimeout(context.Background(), storeTimeout)
	defer cancel()
	s := from.progress
	known, stored, err := l.load(ctx, s.owner)
	if err != nil {
		return err
	}
	merged := codec.MustMarshal(merge(known, infer(from.text)).trimmed())
	if !bytes.Equal(merged, stored) {
		s.unchanged.Store(0)
	} else if s.unchanged.Add(1); time.Since(s.saved) < renewEvery {
		return nil
	}
	s.saved = time.Now()
	return l.store.SaveShape(ctx, s.key(), merged)
}

// load treats a shape that it cannot read as none, so that it is learned afresh.
func (l *Learner) load(ctx context.Context, o owner) (known *shape, stored []byte, err error) {
	if stored, err = l.store.LoadShape(ctx, o.key()); err == nil && codec.Unmarshal(stored, &known) != nil {
		known = nil
	}
	return known, stored, err
}
