package client

import (
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/jsonrpc"
	"github.com/fermata/fermata/protocol"
)

const (
	// A reply lists every open callback, so it may be far larger than a request.
	maxReplyBytes = 512 << 20
	envelopeBytes = 128
	firstBackoff  = 15 * time.Millisecond
	maxBackoff    = 1500 * time.Millisecond
)

// ErrConnection matches the error of a request that did not reach the server, or whose reply was lost.
var ErrConnection = errors.New("no connection to the server")

// A transport carries requests to the server.
type transport interface {
	// call makes one attempt. A network failure is a *transportError.
	call(ctx context.Context, method string, params []byte, result any) error
	close()
}

type transportError struct {
	cause  error
	unsent bool // the request provably did not arrive
}

func (e *transportError) Error() string   { return ErrConnection.Error() + ": " + e.cause.Error() }
func (e *transportError) Unwrap() []error { return []error{ErrConnection, e.cause} }

func isDisconnected(err error) bool { return errors.Is(err, ErrConnection) }

func isUnsent(err error) bool {
	e, ok := errors.AsType[*transportError](err)
	return ok && e.unsent
}

// isTransient reports whether err is of the kind that a restart causes.
func isTransient(err error) bool {
	code := protocol.CodeOf(err)
	return isDisconnected(err) || code == protocol.CodeBusy || code == protocol.CodeStoreUnavailable
}

// call makes one request, which ends early if the client is closed.
func call[Result any](ctx context.Context, c *Client, method string, params any) (*Result, error) {
	encoded, err := codec.Marshal(params)
	if err != nil {
		return nil, protocol.Errorf(protocol.CodeInvalidParams, "the params of %s are not JSON: %v", method, err)
	}
	if len(encoded)+envelopeBytes > protocol.MaxMessageBytes {
		return nil, jsonrpc.TooLarge(protocol.MaxMessageBytes)
	}
	if c.ctx.Err() != nil {
		return nil, context.Cause(c.ctx)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.ctx, cancel)()
	var result Result
	err = c.transport.call(ctx, method, encoded, &result)
	if !isUnsent(err) {
		c.reached.Store(true)
	}
	if err != nil {
		return nil, err
	}
	return &result, nil
}

// read makes a request that is safe to repeat, and retries it after a lost connection.
func read[Result any](ctx context.Context, c *Client, method string, params any) (*Result, error) {
	return callWithRetry[Result](ctx, c, isDisconnected, method, params)
}

func callWithRetry[Result any](ctx context.Context, c *Client, canRepeat func(error) bool, method string, params any) (*Result, error) {
	return retry(ctx, c, canRepeat, func() (*Result, error) { return call[Result](ctx, c, method, params) })
}

// retry repeats an attempt, with backoff, for as long as canRepeat and ReconnectFor allow.
// A server that was never reached is taken for a wrong address, and fails at once.
func retry[Result any](ctx context.Context, c *Client, canRepeat func(error) bool, attempt func() (*Result, error)) (*Result, error) {
	var failingSince time.Time
	waits := backoff.ExponentialBackOff{InitialInterval: firstBackoff, MaxInterval: maxBackoff, Multiplier: 2, RandomizationFactor: 0.3}
	for c.stopped(ctx) == nil {
		began := time.Now()
		result, err := attempt()
		if err == nil {
			return result, nil
		}
		// A live request that ran for a while before it failed marks a new outage.
		if failingSince.IsZero() || c.live && !isUnsent(err) && time.Since(began) > maxBackoff {
			failingSince = time.Now()
			waits.Reset()
		}
		left := c.options.ReconnectFor - time.Since(failingSince)
		wait, repeats := waits.NextBackOff(), c.reached.Load() && canRepeat(err)
		if refusal := protocol.AsError(err, ""); refusal.Code == protocol.CodeRateLimited { // the request was not run, so it is safe to repeat
			wait, repeats = wait+refusal.RetryAfter(), true
		}
		if c.stopped(ctx) == nil && (left <= 0 || !repeats) {
			return nil, err
		}
		select {
		case <-time.After(min(left, wait)):
		case <-ctx.Done():
		case <-c.ctx.Done():
		}
	}
	return nil, c.stopped(ctx)
}

func (c *Client) stopped(ctx context.Context) error {
	if c.ctx.Err() != nil {
		return context.Cause(c.ctx)
	}
	return context.Cause(ctx)
}
