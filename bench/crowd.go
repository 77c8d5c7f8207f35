package main

import (
	"fmt"
	"io"
	"strconv"
	"time"
)

const (
	crowdTimeTarget   = 5 * time.Second
	crowdMemoryTarget = 1500e6 // bytes
)

// slowCalls adds five counts to the number of its run. Each count is its item's id.
var slowCalls = workload{
	name: "slow", requests: 5,
	source: `let stock = $N;
for (let id = 1; id <= 5; id++) stock += await api.depot.countStock({ id });
return stock;`,
	want: func(n int) string { return strconv.Itoa(n + 15) },
}

// crowd sends a server that has just started many slow scripts at once, each on its own connection.
func crowd(l *lab, o options, out io.Writer) {
	w := slowCalls
	w.clients = o.crowd
	var times, ofServer, ofWorkers []time.Duration
	var peak footprint
	for range o.schedule.rounds {
		s := l.newInstance("depot")
		c := &cell{contender: fermataHTTP.name, run: s.admin().run}
		f := peakDuring(s.process.Pid, func() error { return l.checker.runFor(l.ctx, w, c, 0) })
		times, peak = append(times, c.elapsed), larger(peak, f)
		server, workers := processorTimeOf(s.process.Pid)
		ofServer, ofWorkers = append(ofServer, server), append(ofWorkers, workers)
		s.kill()
	}
	table := l.newSheet(out)
	table.addTime(fmt.Sprintf("Until the last of %d scripts has ended", o.crowd), times, crowdTimeTarget)
	table.addMemory("Peak memory meanwhile", peak, crowdMemoryTarget)
	table.add("Processor time", fmt.Sprintf("%s ms in the server, %s ms in workers", milliseconds(median(ofServer)), milliseconds(median(ofWorkers))), "none")
	table.end()
}
