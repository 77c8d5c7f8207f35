package a2a

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/fermata/fermata/internal/agent"
	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/store/kv"
	"github.com/fermata/fermata/protocol"
)

const (
	maxIndexes = 16
	indexTTL   = 5 * time.Minute // how long the cache outlives the last large listing
)

// An index caches the tasks of an agent or a context from the last listing. An ended task never changes, so the next
// listing reads only the open tasks, and the tickets stored since.
type index struct {
	version int64     // of the bucket of tickets
	ended   []*row    // newest first; shared between listings, so never modified
	open    []*ticket // tasks that have not ended, or not begun
}

// indexes caches each recently used index that exceeds one page, by its tickets' key prefix.
type indexes struct {
	*lru.Cache[string, index]
	idle *time.Timer
}

func newIndexes() indexes {
	cache, _ := lru.New[string, index](maxIndexes) // fails only if the size is 0
	return indexes{cache, time.AfterFunc(indexTTL, cache.Purge)}
}

// rows returns the tasks of one context or of all, the latest status first.
func (h *handler) rows(ctx context.Context, contextID string) ([]*row, error) {
	prefix := h.prefix(contextID)
	last, _ := h.indexes.Get(prefix)
	added, version, err := h.ticketsSince(ctx, prefix, last.version)
	if err != nil {
		return nil, err
	}
	known, err := h.summarized(ctx, len(added))
	if err != nil {
		return nil, err
	}
	next, now := index{version: version}, time.Now()
	var ended, running []*row
	for _, t := range slices.Concat(last.open, added) {
		run := known[t.RunID]
		if run == nil {
			run, err = h.Agents.Run(ctx, h.caller, t.RunID)
		}
		switch {
		case run == nil && protocol.CodeOf(err) != protocol.CodeNotFound:
			return nil, err
		case run != nil && run.Status.Ended():
			ended = append(ended, h.row(t, run))
		case now.Before(h.expiry(t)):
			if next.open = append(next.open, t); run != nil {
				running = append(running, h.row(t, run))
			}
		}
	}
	oldest := now.Add(-h.Retention)
	next.ended = slices.DeleteFunc(merge(last.ended, ended), func(r *row) bool { return r.at.Before(oldest) || now.After(h.expiry(r.ticket)) })
	if len(next.ended) > maxPageSize {
		h.indexes.Add(prefix, next)
		h.indexes.idle.Reset(indexTTL)
	}
	return merge(next.ended, running), nil
}

// merge returns a new list of rows and more, newest first. rows must already be sorted.
func merge(rows, more []*row) []*row {
	latestFirst := func(a, b *row) int { return cmp.Compare(b.cursor, a.cursor) }
	merged := make([]*row, 0, len(rows)+len(more))
	slices.SortFunc(more, latestFirst)
	for _, r := range more {
		at, _ := slices.BinarySearchFunc(rows, r, latestFirst)
		merged, rows = append(append(merged, rows[:at]...), r), rows[at:]
	}
	return append(merged, rows...)
}

// ticketsSince returns the tickets that any process stored after a version, and the version that it has read up to.
func (h *handler) ticketsSince(ctx context.Context, prefix string, version int64) (tickets []*ticket, _ int64, err error) {
	var items []kv.Item
	if version == 0 {
		items, err = h.Tickets.List(ctx, prefix) // cheaper than Changes, which covers all agents
	} else {
		items, err = h.Tickets.Changes(ctx, version)
	}
	for _, item := range items {
		if version = max(version, item.Version); item.Body == nil || !strings.HasPrefix(item.ID, prefix) {
			continue
		}
		t := new(ticket)
		if err := codec.UnmarshalStored(item.Body, t); err != nil {
			return nil, 0, fmt.Errorf("the stored task %q is damaged: %w", item.ID, err)
		}
		tickets = append(tickets, t)
	}
	return tickets, version, err
}

// summarized returns the status of the agent's ended runs, by id, from one listing. For few tasks it returns nil, since
// reading their journals is then quicker than listing the agent's whole history.
func (h *handler) summarized(ctx context.Context, tasks int) (map[string]*agent.Run, error) {
	if tasks <= maxPageSize {
		return nil, nil
	}
	summaries, _, err := h.Agents.Runs(ctx, h.caller, h.agent.ID, 0, math.MaxInt32)
	runs := map[string]*agent.Run{}
	for _, summary := range summaries {
		if summary.Status.Ended() {
			runs[summary.ID] = &agent.Run{Status: summary.Status, EndedAt: summary.EndedAt}
		}
	}
	return runs, err
}
