package worker

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"

	"github.com/fermata/fermata/sandbox/internal/wire"
)

const (
	usualGCPercent = 400
	// A worker that many scripts share has less room for garbage, as their values are most of the server's memory.
	leastGCPercent, sharedGarbageBytes = 50, 16 << 20
	// Go first collects at 4 MiB per hundred percent.
	bytesPerGCPercent = (4 << 20) / 100
	// Values take about 12 times their JSON, and the script then needs room to work on them.
	heapPerJSONByte = 32
	// collectAfterBytes is how much allocation makes a collection worthwhile. It is well below what triggers one.
	collectAfterBytes = 6 << 20
	largeBytes        = 2 << 20 // of results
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

// expect makes room for the values of a large result.
func (h *heap) expect(run *wire.Run) {
	if len(run.Keep) > 1 { // collecting is no use until the heap has passed what the scripts are thought to hold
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
	// The room that an earlier one got would otherwise fill with garbage, which the pool counts as in use.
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

// collectAfter collects if so many bytes have been allocated since it last did.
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
