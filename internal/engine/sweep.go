package engine

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/protocol"
)

// adoptionsAtOnce lets the claims on a dead node's executions share their commits.
const adoptionsAtOnce = 16

// sweep adopts the executions that need an owner, notifies resident ones of stored signals, and prunes old ones.
func (e *Engine) sweep(ctx context.Context) {
	store := e.options.Store
	defer store.Listen(journal.TopicDue, func(id string) {
		if !e.notifyOfSignals(id) {
			e.sweepNow.Notify()
		}
	})()
	retention := e.options.Limits.Retention
	pruneEvery := min(max(retention/2, time.Second), time.Hour)
	pruneAt := time.Now().Add(min(pruneEvery, time.Minute))
	for failing, node := false, store.Node(); ; {
		if renamed := store.Node(); renamed != node {
			e.options.Logger.Warn("this node's lease lapsed, so it gives up its executions and joins again", "was", node, "node", renamed)
			node = renamed
			e.wakeAll()
		}
		next, err := e.adoptDue(ctx)
		if now := time.Now(); !e.options.Passive && now.After(pruneAt) {
			pruneAt = now.Add(pruneEvery)
			err = errors.Join(err, store.Prune(ctx, now.Add(-retention)))
		}
		if err != nil && !failing && ctx.Err() == nil {
			e.options.Logger.Error("cannot look after stored executions", "error", err)
		}
		failing = err != nil
		select {
		case <-e.sweepNow:
		case <-time.After(time.Until(next)):
		case <-ctx.Done():
			return
		}
	}
}

// adoptDue adopts the executions that need an owner now. It returns when to run again if no notification comes.
func (e *Engine) adoptDue(ctx context.Context) (next time.Time, err error) {
	now := time.Now()
	next = now.Add(time.Hour)
	due, err := e.options.Store.Due(ctx, now)
	rand.Shuffle(len(due), func(i, j int) { due[i], due[j] = due[j], due[i] }) // so that surviving nodes share the work
	e.crashes.Survey(ctx, due)
	var adoptions errgroup.Group
	adoptions.SetLimit(adoptionsAtOnce)
	for _, record := range due {
		var later time.Time
		switch {
		case record.HasSignals && e.notifyOfSignals(record.ID), e.findResident(record.ID) != nil, e.crashes.Defers(record.ID):
		case record.Owned || e.options.Passive || e.draining.Load() || !e.fingerprint().Admits(record.Config):
		case !record.HasSignals && record.WakeAt > now.UnixMilli():
			later = time.UnixMilli(record.WakeAt)
		case e.overloaded(record.User):
			later = now.Add(retryInterval)
		default:
			adoptions.Go(func() error {
				if _, err := e.locate(ctx, record.ID, protocol.Caller{User: record.User}, toSweep); err != nil {
					return fmt.Errorf("execution %s: %w", record.ID, err)
				}
				return nil
			})
		}
		if !later.IsZero() && later.Before(next) {
			next = later
		}
	}
	return next, errors.Join(err, adoptions.Wait())
}
