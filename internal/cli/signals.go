package cli

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

// untilSignal returns a context that the first SIGINT or SIGTERM ends. The second ends the
// process at once, which the journal makes as safe as any other crash.
func (a *app) untilSignal(doing string) context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-signals
		a.note("fermata is %s; a second signal stops it at once", doing)
		cancel()
		<-signals
		os.Exit(int(exitFailed))
	}()
	return ctx
}
