package main

import (
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// freeMemoryAfterBursts returns a burst's memory once the process is quiet. Go would take minutes.
func freeMemoryAfterBursts() {
	const quiet = 2 << 20 // bytes allocated in one interval
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	var atLastFree, before uint64
	for range time.Tick(5 * time.Second) {
		metrics.Read(sample)
		now := sample[0].Value.Uint64()
		if now-before < quiet && now-atLastFree > 2*heapFloor {
			debug.FreeOSMemory()
			atLastFree = now
		}
		before = now
	}
}
