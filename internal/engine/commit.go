package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/state"
	"github.com/fermata/fermata/protocol"
)

const (
	retryInterval = 250 * time.Millisecond
	// maxEarlyWake is how early the stored WakeAt may be. Tolerating a small difference saves an index update.
	maxEarlyWake = time.Second
)

// commits is the state with which an execution stores each entry before its effects become visible.
type commits struct {
	record       journal.Record // as last stored; Length is 0 before the first commit
	committed    bool           // this owner has committed, so record also has the fields that a load omits
	unsaved      []journal.Entry
	unsavedBytes int
	takenSignals []string // ids of the stored signals that the next commit consumes

	// outbox holds the visible effects that must wait for the next commit.
	outbox []func()
	// dirty says that unsaved holds an answer or a write's result, which a crash should not lose.
	// Its commit waits until the script has reacted, so that one commit serves both.
	dirty bool

	listings []chan struct{} // List requests, each closed once the current status is stored

	// unconfirmed is a commit that may or may not have succeeded. It is retried unchanged before any other.
	unconfirmed *journal.Commit

	retryAt time.Time
	lost    bool // another process owns the execution now, or its first commit failed
}

func (x *execution) stored() bool { return x.record.Length > 0 }

// commitIfNeeded commits if needed, and then empties the outbox. It returns false if the store or the lease prevents that.
func (x *execution) commitIfNeeded(status protocol.Status, leaving bool, now time.Time) bool {
	// A success that was never stored has only read, so a crash could undo nothing that anyone saw.
	if status == protocol.StatusSuccess && !x.stored() && x.unconfirmed == nil && len(x.outbox) == 0 {
		x.sendReplies(nil)
		x.saveHistory()
		return true
	}
	// If this node stalled past its lease, another may own the execution, so even a reply from memory could be wrong.
	if err := x.leased(); errors.Is(err, journal.ErrFenced) || err != nil && x.owesReply() {
		x.commitFailed(err, now)
		return false
	}
	mustSave := leaving || !x.retryAt.IsZero() || len(x.outbox) > 0 || x.owesReply() || x.waits(status) ||
		x.dirty && !x.computing() || x.mustSpill()
	if !mustSave {
		x.evictResults(status)
		return true
	}
	if now.Before(x.retryAt) && !x.owesReply() {
		return false
	}
	if leaving || x.unconfirmed != nil || len(x.unsaved) > 0 || len(x.takenSignals) > 0 || x.record.Status != status {
		if err := x.save(leaving); err != nil {
			x.commitFailed(err, now)
			return false
		}
		x.evictResults(status)
	}
	if err := x.leased(); err != nil && !leaving { // the lease may have lapsed since the commit
		x.commitFailed(err, now)
		return false
	}
	x.retryAt = time.Time{}
	for _, send := range x.outbox {
		send()
	}
	x.outbox = nil
	x.tellWatchers(status == protocol.StatusPaused)
	x.announcePause(status)
	x.sendReplies(nil)
	return true
}

// leased returns nil while no other process can have taken the execution.
func (x *execution) leased() error {
	if !x.stored() {
		return nil
	}
	return x.engine.options.Store.Leased(x.record.Owner)
}

// serveListings stores the current status if a List request is waiting for it, and then releases those requests.
func (x *execution) serveListings(status protocol.Status) {
	if len(x.listings) > 0 && x.record.Status != status {
		_ = x.save(false) // the listing is then out of date, which is no reason to stop a script
	}
	x.listed.Store(x.record.Status == status)
	for _, listing := range x.listings {
		close(listing)
	}
	x.listings = nil
}

// saveHistory stores a finished read-only execution, without its calls' result values. The reply has already been sent.
func (x *execution) saveHistory() {
	for i := range x.unsaved {
		if e := &x.unsaved[i]; e.Result != nil && e.Result.Value != nil && e.Call != "" {
			omitted := *e.Result // copy, since a trace may share the original
			omitted.Value, omitted.Omitted, e.Result = nil, true, &omitted
		}
	}
	commit := x.nextCommit(true)
	commit.Unhurried = true
	if err := x.engine.options.Store.Commit(context.Background(), commit); err != nil {
		x.engine.options.Logger.Warn("an execution is missing from the history", "execution", x.ID, "error", err)
	}
}

// save puts the whole journal so far on disk. release also gives up ownership.
func (x *execution) save(release bool) error {
	if earlier := x.unconfirmed; earlier != nil {
		if err := x.commit(*earlier); err != nil {
			return err
		}
		if earlier.Release && release && len(x.unsaved) == 0 {
			return nil
		}
	}
	if err := x.activity.Committing(x.unsaved); err != nil {
		return err
	}
	commit := x.nextCommit(release)
	commit.Unhurried = release && len(commit.Entries) == 0 && !x.owesReply() // an idle execution leaving memory
	return x.commit(commit)
}

// commit stores commit.Entries, which are a prefix of x.unsaved, and removes them from x.unsaved.
func (x *execution) commit(commit journal.Commit) error {
	err := x.engine.options.Store.Commit(context.Background(), commit)
	if errors.Is(err, journal.ErrUnconfirmed) {
		again := commit
		again.Again, x.unconfirmed = true, &again
	}
	if err != nil {
		return err
	}
	x.record, x.committed, x.unconfirmed = commit.Record, true, nil
	x.record.Length += len(commit.Entries)
	x.unsaved, x.takenSignals = slices.Clone(x.unsaved[len(commit.Entries):]), slices.Clone(x.takenSignals[len(commit.Read):])
	if len(x.unsaved) == 0 {
		x.unsaved, x.unsavedBytes, x.dirty = nil, 0, false
	}
	return nil
}

func (x *execution) nextCommit(release bool) journal.Commit {
	for _, r := range x.Runs {
		x.writeProgress(x.program(r))
	}
	record, status := x.record, x.status()
	if !x.stored() {
		record.Owner = x.engine.options.Store.Node()
	}
	record.Status, record.Detail, record.OutcomeUnknown = status, x.Detail(status), x.OutcomeUnknown
	record.PauseReason, record.WakeAt, record.NeedsPerson, record.Writes = "", 0, state.NeedPerson(x.Open), x.Writes()
	if len(x.unsaved) > 0 {
		record.UpdatedAt = time.Now().UnixMilli()
	}
	if status == protocol.StatusPaused {
		record.PauseReason = x.Open[0].Type
		if x.Start.Pausable { // otherwise WakeAt stays 0, so that it is adopted at once if this process dies
			record.WakeAt = x.NextDue()
		}
	} else if x.waits(status) {
		record.WakeAt = x.NextDue()
	}
	routine := !release && x.committed && sameInIndexes(x.record, record)
	if routine {
		record.WakeAt = x.record.WakeAt
	}
	return journal.Commit{Record: record, Entries: x.unsaved, Read: x.takenSignals, Routine: routine, Release: release}
}

// sameInIndexes reports whether next matches stored in the fields that listings and the sweep filter on.
func sameInIndexes(stored, next journal.Record) bool {
	early := next.WakeAt - stored.WakeAt
	return !next.Status.Ended() && next.Status == stored.Status && next.PauseReason == stored.PauseReason &&
		next.NeedsPerson == stored.NeedsPerson && next.OutcomeUnknown == stored.OutcomeUnknown && early >= 0 && early < maxEarlyWake.Milliseconds()
}

func (x *execution) commitFailed(err error, now time.Time) {
	if errors.Is(err, journal.ErrFenced) {
		x.lost = true // its waiters will look for it again
		return
	}
	if x.retryAt.IsZero() {
		x.engine.options.Logger.Error("cannot commit", "execution", x.ID, "error", err)
	}
	x.retryAt = now.Add(retryInterval)
	failure := journal.Unavailable(err)
	if x.stored() {
		failure = failure.WithHint("Execution %s is held, and carries on when the store is back. Do not start it again: send resume, with the same answers if any.", x.ID)
	} else {
		// The execution was never stored, so it has sent only reads. Drop it, or the client's retry would run it twice.
		x.lost = true
		if x.unconfirmed != nil { // if it was stored, the sweep finds it
			failure = failure.WithHint("Execution %s may have been stored, and then carries on. Send resume once the store is back, and start it again only after NOT_FOUND.", x.ID)
		}
	}
	if x.stored() || x.unconfirmed != nil {
		failure.Data = []byte(`{"executionId":"` + x.ID + `"}`)
	}
	x.sendReplies(failure)
}
