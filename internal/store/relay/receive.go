package relay

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/fermata/fermata/internal/budget/wait"
	"github.com/fermata/fermata/internal/codec"
)

const (
	// A transport without notifications is polled every pollInterval, for pollTime after any traffic.
	pollInterval = 4 * time.Millisecond
	pollTime     = 500 * time.Millisecond
	tidyInterval = time.Minute
)

// A receiver is the state of the goroutine in receiveAll.
type receiver struct {
	*Exchange
	latest    map[string]int64 // by sender, the number of the last batch dispatched
	opened    []Batch          // dispatched, but not yet deleted from the store
	pollUntil time.Time
}

func (e *Exchange) receiveAll(ctx context.Context) {
	r, batches, nodes := &receiver{Exchange: e, latest: map[string]int64{}}, wait.NewNotifier(), wait.NewNotifier()
	stop, prompt := e.transport.OnBatches(batches.Notify)
	defer stop()
	defer e.transport.OnNodes(nodes.Notify)()
	tidy := time.NewTicker(tidyInterval)
	defer tidy.Stop()
	discarding := make(chan struct{}, 1) // holds a token while a deletion is under way
	defer func() {
		if discarding <- struct{}{}; len(r.opened) > 0 {
			_ = e.transport.DiscardBatches(r.opened) // on failure, another process deletes them as undeliverable
		}
	}()

	r.tidy(ctx) // a short-lived command may exit before the first tick
	for err := r.collect(ctx); ; {
		var again <-chan time.Time
		if err != nil {
			again = time.After(retryDelay)
		} else if !prompt && time.Now().Before(r.pollUntil) {
			again = time.After(pollInterval)
		}
		var mayDiscard chan struct{}
		if len(r.opened) > 0 {
			mayDiscard = discarding
		}
		select {
		case <-batches:
			err = r.collect(ctx)
		case <-again:
			err = r.collect(ctx)
		case <-nodes:
			r.dropDead(ctx)
		case <-e.traffic:
			r.pollUntil = time.Now().Add(pollTime)
		case mayDiscard <- struct{}{}:
			go func(opened []Batch) {
				_ = e.transport.DiscardBatches(opened) // on failure, they are collected and discarded again
				<-discarding
			}(r.opened)
			r.opened = nil
		case <-tidy.C:
			r.tidy(ctx)
		case <-ctx.Done():
			return
		}
	}
}

func (r *receiver) tidy(ctx context.Context) {
	_ = r.transport.DiscardUndeliverable(context.WithoutCancel(ctx)) // on failure, the next tidy retries
	maps.DeleteFunc(r.latest, func(node string, _ int64) bool { return r.isDead(ctx, node) })
}

func (r *receiver) collect(ctx context.Context) error {
	self := r.transport.Node()
	batches, err := r.transport.Batches(ctx, self)
	if err != nil || len(batches) == 0 {
		return err
	}
	if err := r.transport.Leased(self); err != nil { // the senders may have given up on this node
		return err
	}
	for _, b := range batches {
		if b.Number > r.latest[b.From] {
			r.latest[b.From], r.pollUntil = b.Number, time.Now().Add(pollTime)
			for encoded := range bytes.Lines(b.Body) {
				r.dispatch(b, encoded)
			}
		}
		b.Body = nil
		r.opened = append(r.opened, b)
	}
	return nil
}

func (e *Exchange) dispatch(b Batch, encoded []byte) {
	var f frame[json.RawMessage]
	if codec.UnmarshalStored(encoded, &f) != nil {
		return // cannot happen: a node encoded it
	}
	switch s := e.streamFor(b, f); {
	case s == nil:
	case f.Closes:
		s.drop()
	default:
		s.deliver(f.Message)
	}
}

// streamFor returns nil for a stream that has been closed here.
func (e *Exchange) streamFor(b Batch, f frame[json.RawMessage]) *Stream {
	e.mu.Lock()
	defer e.mu.Unlock()
	key := streamKey{b.From, f.Stream}
	if f.Opens != "" && e.streams != nil {
		s, serve := e.newStream(b.To, key), e.handlers[f.Opens]
		e.streams[key] = s
		e.serving.Go(func() {
			defer s.Close()
			if serve != nil {
				serve(s)
			}
		})
	}
	return e.streams[key]
}

// dropDead ends the streams of dead nodes, this one's former names included, after delivering what they had sent.
func (r *receiver) dropDead(ctx context.Context) {
	r.mu.Lock()
	streams := slices.Collect(maps.Values(r.streams))
	r.mu.Unlock()
	self, dead := r.transport.Node(), map[string]bool{}
	streams = slices.DeleteFunc(streams, func(s *Stream) bool {
		if _, known := dead[s.remote]; !known {
			dead[s.remote] = r.isDead(ctx, s.remote)
		}
		return s.local == self && !dead[s.remote]
	})
	if len(streams) > 0 && r.collect(ctx) == nil {
		for _, s := range streams {
			s.drop()
		}
	}
}

func (e *Exchange) isDead(ctx context.Context, node string) bool {
	alive, err := e.transport.Alive(ctx, node)
	return !alive && err == nil
}
