package main

import (
	"fmt"
	"io"
	"slices"
	"time"
)

const (
	waitingTimeTarget   = 2     // the fastest peer's time over ours
	waitingMemoryTarget = 500e6 // bytes
	warmUp              = 500 * time.Millisecond
)

// holding keeps orders while it makes slow calls, each of which needs the result of the last.
func holding(orders []order, calls int, delay time.Duration) workload {
	id := 1
	for range calls {
		id = customerByID(id).Points + 1
	}
	return workload{
		name: "holding", requests: 1 + calls,
		source: fetching(orders) + fmt.Sprintf(`let id = 1;
for (let i = 0; i < %d; i++) id = (await api.shop.getCustomer({ id, delay: %d })).points + 1;
return [$N, id, orders[id %% orders.length].total];`, calls, delay.Milliseconds()),
		want: runAnd(id, orders[id%len(orders)].Total),
	}
}

// waiting sends each contender many such scripts at once. Each round has new servers, one at a time.
func waiting(l *lab, o options, out io.Writer) {
	w := holding(firstOrders(500), 20, o.delay)
	w.clients = o.waiting
	contenders := o.among(compared)
	times, peaks := map[*contender][]time.Duration{}, map[*contender]footprint{}
	for range min(o.schedule.rounds, 3) {
		for _, c := range contenders {
			took, peak := l.burst(c, w)
			times[c], peaks[c] = append(times[c], took), larger(peaks[c], peak)
		}
	}
	table, ofPeers := l.newSheet(out), []time.Duration{}
	for _, c := range contenders {
		result, target := fmt.Sprintf("%s ms, %.0f MB", milliseconds(median(times[c])), float64(peaks[c].total())/1e6), "none"
		if c.peer {
			ofPeers = append(ofPeers, median(times[c]))
		} else {
			target = judge(fmt.Sprintf("under %d MB", int64(waitingMemoryTarget/1e6)), peaks[c].total() < waitingMemoryTarget)
		}
		table.add(c.title, result, target)
	}
	if ours := times[fermataHTTP]; ours != nil && len(ofPeers) > 0 {
		ratio := float64(slices.Min(ofPeers)) / float64(median(ours))
		table.add("Ratio", threeDigits(ratio)+"x", judge(fmt.Sprint(waitingTimeTarget, "x"), ratio >= waitingTimeTarget))
	}
	table.end()
}

// burst starts a server, warms it up, and returns the time until each client's script has ended.
func (l *lab) burst(c *contender, w workload) (time.Duration, footprint) {
	own := l.newLab(l.ctx)
	defer own.close()
	run := own.runner(c, false)
	l.addVersions(own.versions...)
	check(own.checker.runFor(own.ctx, usualReport(), &cell{contender: c.name, run: run}, warmUp))
	timed := &cell{contender: c.name, run: run}
	peak := peakDuring(own.newest.Pid, func() error { return own.checker.runFor(own.ctx, w, timed, 0) })
	return timed.elapsed, peak
}
