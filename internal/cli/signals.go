package cli

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/fermata/fermata/internal/budget/wait"
	"github.com/fermata/fermata/protocol"
	"github.com/fermata/fermata/server"
)

// untilSignal returns a context that the first SIGINT or SIGTERM ends. The second ends the
// process at once, which the journal makes as safe as any other crash.
func (a *app) untilSignal(doing string) context.Context { return a.untilEither(doing, doing) }

// errTerminated is the cause of a context that SIGTERM ended.
var errTerminated = errors.New("terminated")

// untilEither is [app.untilSignal] for a command that treats the two signals differently.
func (a *app) untilEither(onInterrupt, onTerm string) context.Context {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		doing, cause := onInterrupt, context.Canceled
		if <-signals == syscall.SIGTERM {
			doing, cause = onTerm, errTerminated
		}
		a.note("fermata is %s; a second signal stops it at once", doing)
		cancel(cause)
		<-signals
		os.Exit(int(exitFailed))
	}()
	return ctx
}

// reportAfterSignal says where an execution stands. After SIGTERM it first lets it pause or end.
func (a *app) reportAfterSignal(c *connection, id string, cause error) error {
	var timeout time.Duration
	if errors.Is(cause, errTerminated) {
		timeout = server.DrainTimeout
	}
	x, err := c.settled(context.Background(), id, timeout)
	if err != nil {
		return err
	}
	return a.report(context.Background(), c, x)
}

// settled waits up to timeout for an execution to stop running, and returns it.
func (c *connection) settled(ctx context.Context, id string, timeout time.Duration) (*protocol.Execution, error) {
	const pollInterval = 20 * time.Millisecond // poll, since Wait would miss a pause that began just before it
	deadline := time.Now().Add(timeout)
	x, err := c.Get(ctx, id)
	for err == nil && x.Status == protocol.StatusRunning && x.SleepsUntil == 0 && time.Now().Before(deadline) {
		wait.Sleep(ctx, pollInterval)
		x, err = c.Get(ctx, id)
	}
	return x, err
}

// untilLongSleep returns a context that also ends once an execution sleeps for longer than a person would wait.
func (c *connection) untilLongSleep(ctx context.Context, id string) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer cancel()
		for wait.Sleep(ctx, noticeableWait) {
			if x, err := c.Get(ctx, id); err == nil && time.Until(time.UnixMilli(x.SleepsUntil)) > time.Minute {
				return
			}
		}
	}()
	return ctx, cancel
}
