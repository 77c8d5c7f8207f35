// Package webhook tells another system that an approval or an account link waits, or that an unattended run has failed.
//
// A notice goes in a bucket before its pause is committed, so no crash loses one. It is sent only
// if the store still has the callback as open a moment later, by one process of those that share
// the store, and at least once. Messages are signed as Standard Webhooks specifies.
package webhook

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	standard "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/fermata/fermata/callbacks"
	"github.com/fermata/fermata/internal/budget/wait"
	"github.com/fermata/fermata/internal/engine/history"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/outbound"
	"github.com/fermata/fermata/internal/store/kv"
	"github.com/fermata/fermata/protocol"
)

const (
	defaultDelay = 2 * time.Second
	planTimeout  = 12 * time.Second
	sendTimeout  = 15 * time.Second
	// Attempts are this far apart at first, and then twice as far each time.
	firstRetry, lastRetry = time.Second, time.Hour
	// commitTimeout is how long a notice waits for its pause to be committed.
	commitTimeout = 10 * time.Minute
	maxConcurrent = 8
)

// Options configure a [Sender].
type Options struct {
	URL       *url.URL
	Signer    *standard.Webhook // see [NewSigner]
	Delay     time.Duration     // for a live client to answer first; default 2s
	Arguments bool              // whether messages include a call's arguments
	TextOnly  bool              // whether they have no member but text; see [WantsTextOnly]
	Bucket    kv.Bucket
	Client    *outbound.Client
	Logger    *slog.Logger
	// PageURL returns the address of an execution's page, or "".
	PageURL func(executionID string) string
}

// An Engine has the executions that messages are about.
type Engine interface {
	// Outstanding returns an execution's user and, if any of the callbacks is still open, all that it
	// waits for a person to answer. It fails with NOT_FOUND if they are not committed.
	Outstanding(ctx context.Context, executionID string, callbackIDs []string) (user string, open []protocol.Callback, err error)
	Trace(ctx context.Context, caller protocol.Caller, id string) (*history.Trace, error)
	Plan(ctx context.Context, caller protocol.Caller, params protocol.PlanParams) (*protocol.Plan, error)
}

// A notice is the stored record of a message that has yet to be sent.
type notice struct {
	ExecutionID string   `json:"executionId"`
	Callbacks   []string `json:"callbacks"` // the first is the notice's id
	AskedAt     int64    `json:"askedAt"`
	Due         int64    `json:"due"`
	Attempts    int      `json:"attempts,omitzero"`
	// Trigger and Script, in place of Callbacks, are those of a run that has failed.
	Trigger journal.Trigger `json:"trigger,omitempty"`
	Script  string          `json:"script,omitempty"`
}

// A Sender is safe for concurrent use.
type Sender struct {
	options           Options
	notices           kv.Table[notice]
	delivered, failed atomic.Int64
}

// NewSigner reads a secret as Standard Webhooks writes it. Its error does not quote it.
func NewSigner(secret string) (*standard.Webhook, error) {
	const shortest = 32 // 24 bytes, in base64
	signer, err := standard.NewWebhook(secret)
	if err != nil || len(strings.TrimPrefix(secret, "whsec_")) < shortest {
		return nil, errors.New(`must be whsec_ and at least 24 random bytes in base64, as from: echo "whsec_$(openssl rand -base64 32)"`)
	}
	return signer, nil
}

// New returns a sender that stores notices, and sends none until [Sender.Run].
func New(options Options) *Sender {
	options.Delay = cmp.Or(options.Delay, defaultDelay)
	return &Sender{options: options, notices: kv.Table[notice]{Bucket: options.Bucket}}
}

// Asking returns once a notice of the callbacks is on disk.
func (s *Sender) Asking(executionID string, callbackIDs []string) error {
	return s.store(callbackIDs[0], &notice{ExecutionID: executionID, Callbacks: callbackIDs}, s.options.Delay)
}

// Failing returns once a notice of an unattended run's failure is on disk.
func (s *Sender) Failing(executionID string, by journal.Trigger, script string) error {
	return s.store(executionID, &notice{ExecutionID: executionID, Trigger: by, Script: script}, min(s.options.Delay, firstRetry))
}

func (s *Sender) store(id string, n *notice, delay time.Duration) error {
	now := time.Now()
	n.AskedAt, n.Due = now.UnixMilli(), now.Add(delay).UnixMilli()
	return s.notices.Put(context.Background(), id, n, kv.Any, time.Time{})
}

// Attempts counts this process's attempts, by outcome.
func (s *Sender) Attempts() map[string]int64 {
	return map[string]int64{"delivered": s.delivered.Load(), "failed": s.failed.Load()}
}

// Run sends the notices of every process as they fall due, until stop is called, which waits.
func (s *Sender) Run(engine Engine) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var senders sync.WaitGroup
	pending := newSchedule(ctx.Done())
	senders.Go(func() { s.follow(ctx, pending) })
	for range maxConcurrent {
		senders.Go(func() {
			for {
				select {
				case <-ctx.Done():
					return
				case id := <-pending.due:
					wait, err := s.attempt(ctx, id, engine)
					if err != nil {
						s.options.Logger.Debug("a webhook waits for the store", "callback", id, "error", err)
					}
					pending.reschedule(id, max(wait, firstRetry))
				}
			}
		})
	}
	return func() { cancel(); senders.Wait() }
}

// follow keeps the schedule in step with the bucket until ctx ends.
func (s *Sender) follow(ctx context.Context, pending *schedule) {
	for ctx.Err() == nil {
		if cache, err := kv.NewWatchCache(ctx, s.options.Bucket, pending.update); err == nil {
			<-ctx.Done()
			cache.Close()
		}
		wait.Sleep(ctx, firstRetry)
	}
}

// attempt tries to send a notice, and then deletes or postpones it. If the notice is not yet due,
// it returns the time that is left.
func (s *Sender) attempt(ctx context.Context, id string, engine Engine) (time.Duration, error) {
	n, _, err := s.notices.Get(ctx, id)
	if err != nil || n == nil {
		return 0, err
	}
	unlock, err := s.options.Bucket.Lock(ctx, n.ExecutionID) // one message may cover several notices of the execution
	if err != nil {
		return 0, err
	}
	defer unlock()
	n, version, err := s.notices.Get(ctx, id)
	if err != nil || n == nil {
		return 0, err
	}
	if left := time.Until(time.UnixMilli(n.Due)); left > 0 { // another process has postponed it
		return left, nil
	}
	body, open, err := s.messageFor(ctx, n, engine)
	switch uncommitted := protocol.CodeOf(err) == protocol.CodeNotFound; {
	case uncommitted && time.Since(time.UnixMilli(n.AskedAt)) < commitTimeout:
		n.postpone()
	case err != nil && !uncommitted:
		return 0, err
	case body == nil, s.deliver(ctx, id, n, body):
		n = nil
		s.dropOthers(context.WithoutCancel(ctx), id, open)
	case ctx.Err() != nil: // shutting down: leave it due for the next process
		return 0, nil
	default:
		n.postpone()
	}
	return 0, s.notices.Put(context.WithoutCancel(ctx), id, n, version, time.Time{})
}

// messageFor builds a notice's message, or returns no body if there is nothing left to report. It fails with NOT_FOUND
// until the pause or the failure is committed.
func (s *Sender) messageFor(ctx context.Context, n *notice, engine Engine) (body []byte, open []protocol.Callback, err error) {
	if n.Script == "" {
		user, open, err := engine.Outstanding(ctx, n.ExecutionID, n.Callbacks)
		if len(open) == 0 {
			return nil, nil, err
		}
		return s.compose(n, user, open, planOf(ctx, engine, user, open)), open, nil
	}
	run, err := engine.Trace(ctx, protocol.Caller{User: "admin", Permissions: []protocol.Permission{protocol.PermissionAdmin}}, n.ExecutionID)
	switch {
	case err != nil:
		return nil, nil, err
	case !run.Status.Ended():
		return nil, nil, history.NotFound(n.ExecutionID)
	case run.Status.Failed(): // after a crash, it may have ended otherwise
		body = s.composeFailure(n, run.Execution)
	}
	return body, nil, nil
}

// planOf returns nil unless there is a plan to offer. A message is worth sending without one.
func planOf(ctx context.Context, engine Engine, user string, open []protocol.Callback) *protocol.Plan {
	if !slices.ContainsFunc(open, callbacks.IsGate) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, planTimeout)
	defer cancel()
	viewer := protocol.Caller{User: user, Permissions: []protocol.Permission{protocol.PermissionExecute}}
	if plan, err := engine.Plan(ctx, viewer, protocol.PlanParams{ExecutionID: open[0].ExecutionID}); err == nil && callbacks.Offered(plan, open) {
		return plan
	}
	return nil
}

// dropOthers deletes the other notices that a message has just covered. If that fails, they are only sent again.
func (s *Sender) dropOthers(ctx context.Context, id string, told []protocol.Callback) {
	for _, callback := range told {
		if other, version, _ := s.notices.Get(ctx, callback.ID); other != nil && callback.ID != id {
			_ = s.notices.Put(ctx, callback.ID, nil, version, time.Time{})
		}
	}
}

func (n *notice) postpone() {
	const maxDoublings = 20 // enough to pass lastRetry, without overflowing
	n.Due = time.Now().Add(min(firstRetry<<min(n.Attempts, maxDoublings), lastRetry)).UnixMilli()
	n.Attempts++
}

func (s *Sender) deliver(ctx context.Context, id string, n *notice, body []byte) (delivered bool) {
	err := s.post(ctx, id, body)
	if err == nil {
		s.delivered.Add(1)
	} else if ctx.Err() == nil {
		s.failed.Add(1)
		s.options.Logger.Warn("a webhook was not delivered, and will be tried again",
			"execution", n.ExecutionID, "host", s.options.URL.Host, "error", outbound.Brief(err)) // a chat's path is its secret
	}
	return err == nil
}

func (s *Sender) post(ctx context.Context, id string, body []byte) error {
	now := time.Now()
	signature, err := s.options.Signer.Sign(id, now, body)
	if err != nil {
		return err
	}
	header := http.Header{"Content-Type": {"application/json"}}
	header.Set(standard.HeaderWebhookID, id)
	header.Set(standard.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	header.Set(standard.HeaderWebhookSignature, signature)
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	_, err = s.options.Client.Do(ctx, &outbound.Request{Method: http.MethodPost, URL: s.options.URL, Header: header, Body: body})
	return err
}
