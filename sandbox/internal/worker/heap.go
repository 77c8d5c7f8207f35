package worker

import (
	"runtime"
	"runtime/debug"

	"github.com/fermata/fermata/sandbox/internal/wire"
)

const (
	usualGCPercent = 200
	// Go first collects at 4 MiB per hundred percent.
	bytesPerGCPercent = (4 << 20) / 100
	// Values take about 13 times their JSON, and the script then needs room to work on them.
	heapPerJSONByte = 32
)

// heap tunes the collector, so that it does not mark a large result again and again while
// that is being built. The soft memory limit still applies.
type heap struct{ percent int }

func (h *heap) expect(run *wire.Run) {
	size := 0
	if run.Script != nil {
		h.tidy() // after a script that was dropped while it waited
		size = len(run.Script.Context)
	}
	for _, result := range run.Results {
		size += len(result.Value)
	}
	if percent := size * heapPerJSONByte / bytesPerGCPercent; percent > max(h.percent, usualGCPercent) {
		h.percent = percent
		debug.SetGCPercent(percent)
	}
}

// tidy collects after a large script, when nothing is live and nobody waits.
func (h *heap) tidy() {
	if h.percent > 0 {
		h.percent = 0
		runtime.GC()
		debug.SetGCPercent(usualGCPercent)
	}
}
