package worker

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"

	"github.com/fermata/fermata/sandbox/internal/wire"
)

const (
	usualGCPercent = 400
	// A shared worker is allowed less garbage, since its scripts' values are most of the server's memory.
	leastGCPercent, sharedGarbageBytes = 50, 16 << 20
	// Go's first collection comes at a heap of 4 MiB × GOGC/100.
	bytesPerGCPercent = (4 << 20) / 100
	// Values take about 12 times their JSON, and the script then needs room to work on them.
	heapPerJSONByte = 32
	// collectAfterBytes is how much allocation makes a forced collection worthwhile. It is well below Go's own trigger.
	collectAfterBytes = 6 << 20
	// largeBytes is the size of a step's results from which earlier garbage is collected before they are parsed.
	largeBytes = 2 << 20
)

// heap keeps the collector away from running scripts, which it would slow with its write barriers
// and by marking values that are about to die. The soft memory limit still applies.
type heap struct {
	percent         int
	allocated, live [1]metrics.Sample
	collectedAt     uint64 // bytes allocated
}

func newHeap() *heap {
	h := &heap{allocated: [1]metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}, live: [1]metrics.Sample{{Name: "/gc/heap/live:bytes"}}}
	h.setPercent(usualGCPercent)
	return h
}

// expect raises the GC threshold to fit the values that run's results will allocate.
func (h *heap) expect(run *wire.Run) {
	if len(run.Keep) > 1 { // shared worker: collect only once the heap exceeds the scripts' estimated size
		live := int64(max(h.liveBytes(), 100*bytesPerGCPercent))
		h.setPercent(max(int(100*(run.Held+sharedGarbageBytes-live)/live), leastGCPercent))
		return
	}
	size := 0
	if run.Script != nil {
		size = len(run.Script.Context)
	}
	for _, result := range run.Results {
		size += len(result.Value)
	}
	// Collect first, or the headroom from an earlier large result fills with garbage, which the pool counts as in use.
	if size > largeBytes && h.percent > usualGCPercent {
		h.collectAfter(h.liveBytes())
	}
	h.setPercent(max(h.percent, size*heapPerJSONByte/bytesPerGCPercent))
}

func (h *heap) liveBytes() uint64 {
	metrics.Read(h.live[:])
	return h.live[0].Value.Uint64()
}

// collect runs the collector if it is due. Between scripts, or early in one, little is live, so it is cheap.
func (h *heap) collect() {
	h.collectAfter(0)
	h.setPercent(usualGCPercent)
}

// collectAfter collects if more than bytes, and more than collectAfterBytes, were allocated since it last collected.
func (h *heap) collectAfter(bytes uint64) {
	metrics.Read(h.allocated[:])
	if allocated := h.allocated[0].Value.Uint64(); allocated-h.collectedAt > max(bytes, collectAfterBytes) {
		h.collectedAt = allocated
		runtime.GC()
	}
}

func (h *heap) setPercent(percent int) {
	if percent != h.percent {
		h.percent = percent
		debug.SetGCPercent(percent)
	}
}
