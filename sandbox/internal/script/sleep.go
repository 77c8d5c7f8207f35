package script

import (
	"fmt"
	"math"
	"time"

	"github.com/dop251/goja"

	"github.com/fermata/fermata/protocol"
	"github.com/fermata/fermata/sandbox/internal/wire"
)

const (
	// maxSleep, in milliseconds, only keeps the sum from overflowing. The server has the real limit.
	maxSleep = 1 << 47
	// A sleep this long is reported as progress, or whoever waits would take it for a hang.
	reportedSleep = 10_000
)

// sleep is atp.sleep.
func (r *Runtime) sleep(call goja.FunctionCall) goja.Value {
	p, ms := r.deferred(), call.Argument(0).ToFloat()
	if math.IsNaN(ms) {
		return p.refuse(protocol.Errorf(protocol.CodeInvalidArguments, "atp.sleep takes a number of milliseconds").
			WithHint("For an hour, use await atp.sleep(3600_000)."))
	}
	due := r.clock + int64(min(max(ms, 0), maxSleep))
	if ms >= reportedSleep {
		if message := "Sleeping until " + time.UnixMilli(due).UTC().Format(time.RFC3339); r.reports.take(message) {
			r.server.Send(&wire.Progress{Message: message})
		}
	}
	return p.ask(wire.Call{Op: wire.OpTimer, Args: fmt.Appendf(nil, "[%d]", due)}, p.fulfill)
}
