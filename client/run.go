package client

import (
	"context"
	"crypto/rand"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fermata/fermata/internal/budget/wait"
	"github.com/fermata/fermata/protocol"
)

const (
	// Over HTTP the execution's id comes only with a reply, so the first request waits briefly.
	firstHTTPWait = 500 * time.Millisecond
	httpWait      = 25 * time.Second // shorter than proxies commonly allow
	// idGrace is how long an execute request continues after its context ends, to learn the id of the execution that it started.
	idGrace = time.Second
)

// A run is one Execute or Resume: it follows an execution across requests and connections.
// It has one request out at a time, so that it sees a tool call before any redelivery of it.
type run struct {
	client   *Client
	ctx      context.Context
	release  func()
	services protocol.ClientServices
	deadline time.Time // zero unless the caller set Wait
	tag      string
	userTag  string

	mu         sync.Mutex
	id         string
	identified chan struct{} // closed once id is set
	closed     bool
	ended      atomic.Bool // another request saw the execution end, so a paused reply is out of date

	// Only the caller's goroutine touches the rest.
	tasks     map[string]*task // by callback id, the tasks of open callbacks that resume has not answered yet
	sent      map[string]bool
	taskDone  wait.Notifier // a task has finished
	heldSince time.Time     // zero unless another connection has one of the tool calls
	cutShort  int           // consecutive "running" replies that came before the requested wait was over
}

func (c *Client) newRun(ctx context.Context, services protocol.ClientServices, waitMs *int64) *run {
	if c.options.Plan != nil {
		ctx = context.WithValue(ctx, reviewKey{}, &review{lock: make(chan struct{}, 1)})
	}
	ctx, cancel := context.WithCancelCause(ctx)
	unwatch := context.AfterFunc(c.ctx, func() { cancel(ErrClosed) })
	r := &run{
		client: c, ctx: ctx, services: services, tag: rand.Text(),
		identified: make(chan struct{}), sent: map[string]bool{}, taskDone: wait.NewNotifier(),
	}
	if waitMs != nil {
		r.deadline = time.Now().Add(time.Duration(*waitMs) * time.Millisecond)
	}
	r.release = func() { unwatch(); cancel(nil) }
	return r
}

// identify sets the execution's id. The id can change: a server that
// died before it stored an execution starts another for the same idempotency key.
func (r *run) identify(id string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed || id == "" {
		return
	}
	if r.id == "" {
		close(r.identified)
	}
	r.client.following.CompareAndDelete(r.id, r)
	r.client.following.Store(id, r)
	r.id = id
}

func (r *run) close() {
	r.release()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
	r.client.starting.Delete(r.tag)
	r.client.following.CompareAndDelete(r.id, r)
}

// executionID returns "" until the server has sent the id.
func (r *run) executionID() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.id
}

// start sends execute. It sends it again only if that cannot start a second execution.
func (r *run) start(config protocol.ExecutionConfig) (*protocol.Execution, error) {
	c := r.client
	config.Services = &r.services
	if c.live {
		r.userTag, config.Tag = config.Tag, r.tag
		c.starting.Store(r.tag, r)
	}
	ctx, release := r.untilIdentified()
	defer release()
	keyed, away := config.IdempotencyKey != "", false
	canRepeat := func(err error) bool {
		if isDisconnected(err) {
			away = true
			return keyed || isUnsent(err)
		}
		// Retry BUSY only after a disconnection, which suggests a restart and not an overload.
		return away && (protocol.CodeOf(err) == protocol.CodeBusy || keyed && isTransient(err))
	}
	x, err := retry(r.ctx, c, canRepeat, func() (*protocol.Execution, error) {
		config.Wait = r.wait(firstHTTPWait)
		return c.callForExecution(ctx, protocol.MethodExecute, config)
	})
	switch id := r.executionID(); {
	case err == nil:
		r.identify(x.ID)
		return x, nil
	case r.ctx.Err() != nil:
		return nil, context.Cause(r.ctx)
	case !isDisconnected(err) || isUnsent(err) || keyed:
		return nil, err
	case id == "":
		return nil, fmt.Errorf("%w: %w", err, protocol.Errorf(protocol.CodeOutcomeUnknown, "the script may have started").
			WithHint("Look for it with List. With an IdempotencyKey, Execute can safely try again."))
	case c.options.ReconnectFor < 0:
		return nil, err
	}
	if x, err = r.resume(nil, nil, false); protocol.CodeOf(err) == protocol.CodeNotFound {
		return nil, protocol.Errorf(protocol.CodeNotFound, "the server came back without this execution").
			WithHint("If it has the same store, the script had only read, and can be run again. With an IdempotencyKey, Execute does that itself.")
	}
	return x, err
}

// untilIdentified returns a context that ends with the run's, but no sooner than the
// execution's id is known or idGrace has passed.
func (r *run) untilIdentified() (context.Context, func()) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(r.ctx))
	unwatch := context.AfterFunc(r.ctx, func() {
		defer cancel()
		select {
		case <-r.identified:
		case <-ctx.Done():
		case <-time.After(idGrace):
		}
	})
	return ctx, func() { unwatch(); cancel() }
}

// resume sends answers, which are safe to repeat. Over HTTP it asks for a prompt reply while
// handlers are in progress, so that their answers need not wait behind this request.
func (r *run) resume(plan *protocol.PlanAnswer, answers []protocol.Answer, handlersRunning bool) (*protocol.Execution, error) {
	params := protocol.ResumeParams{ExecutionID: r.executionID(), Answers: answers, Plan: plan, Services: &r.services}
	for _, answer := range answers {
		r.sent[answer.ID] = true
	}
	return retry(r.ctx, r.client, isTransient, func() (*protocol.Execution, error) {
		params.Wait = r.wait(httpWait)
		if handlersRunning && !r.client.live {
			params.Wait = new(milliseconds(r.within(busyWait)))
		}
		asked := time.Now()
		x, err := r.client.callForExecution(r.ctx, protocol.MethodResume, params)
		if err == nil && x.Status == protocol.StatusRunning && (params.Wait == nil || time.Since(asked).Milliseconds() < *params.Wait/2) {
			r.cutShort++
		} else {
			r.cutShort = 0
		}
		return x, err
	})
}

// wait returns a request's wait param. A live connection needs none, unless the caller set one.
func (r *run) wait(overHTTP time.Duration) *int64 {
	switch {
	case !r.client.live:
		return new(milliseconds(r.within(overHTTP)))
	case !r.deadline.IsZero():
		return new(milliseconds(time.Until(r.deadline)))
	}
	return nil
}

// within shortens d to what is left of the caller's Wait.
func (r *run) within(d time.Duration) time.Duration {
	if r.deadline.IsZero() {
		return d
	}
	return min(d, time.Until(r.deadline))
}
