package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/fermata/fermata/internal/budget/wait"
	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/protocol"
)

const (
	addedMemoryTarget = 30e6 // bytes
	addedCoreTarget   = 0.01
	latenessTarget    = time.Second
	// lateScript gives the milliseconds from its due time until its first call has returned.
	lateScript = `await api.shop.getCustomer({ id: 1 }); return Date.now() - Date.parse(context.scheduledAt);`
)

// A sleeping run measures what sleeping executions and schedules cost, and how late they start.
type sleeping struct {
	*lab
	options
	server *instance
	sheet  sheet
}

func measureSleeping(l *lab, o options, out io.Writer) {
	s := &sleeping{lab: l, options: o, server: l.newInstance(), sheet: l.newSheet(out)}
	bare, bareCore := s.atRest()
	s.restartWith(func(int) time.Time { return time.Now().Add(-time.Hour) })
	s.launch(s.sleepers, `await api.shop.getCustomer({ id: 1 }); await atp.sleep(86400000);`)
	full, fullCore := s.atRest()
	s.sheet.add("An idle server", fmt.Sprintf("%v, %.2f%% of a core", bare, 100*bareCore), "none")
	s.sheet.add("With sleeping executions and schedules", fmt.Sprintf("%v, %.2f%% of a core", full, 100*fullCore), "none")
	s.sheet.add(fmt.Sprintf("Memory that %d sleeping executions and %d schedules add", s.sleepers, s.schedules()),
		fmt.Sprintf("%.0f MB", float64(full.total()-bare.total())/1e6), judge("under 30 MB", full.total()-bare.total() < addedMemoryTarget))
	s.sheet.add("Processor time that they add", fmt.Sprintf("%.2f%% of a core", 100*(fullCore-bareCore)), judge("under 1%", fullCore-bareCore < addedCoreTarget))
	s.waking()
	s.ticking("50 a second", 50)
	s.ticking("all in the same second", s.schedules())
	s.sheet.end()
}

func (s *sleeping) schedules() int { return max(s.sleepers/10, 1) }

// atRest leaves the server alone, and then returns its memory and its share of a core.
func (s *sleeping) atRest() (footprint, float64) {
	used := func() time.Duration {
		server, workers := processorTimeOf(s.server.process.Pid)
		return server + workers
	}
	wait.Sleep(s.ctx, s.rest)
	began, before := time.Now(), used()
	wait.Sleep(s.ctx, s.rest)
	share := float64(used()-before) / float64(time.Since(began))
	return s.server.footprint(), share
}

// restartWith gives the server daily schedules, each at the time of day that tick returns.
func (s *sleeping) restartWith(tick func(i int) time.Time) {
	s.server.kill()
	path, scripts := s.server.flags[1], object{}
	for i := range s.schedules() {
		scripts[fmt.Sprint("s", i)] = object{"file": "late.js", "description": "Says how late it is.", "schedule": tick(i).UTC().Format("5 4 15 * * *")}
	}
	var config map[string]map[string]any
	check(codec.Unmarshal(must(os.ReadFile(path)), &config))
	config["sources"]["desk"] = object{"scripts": scripts}
	check(os.WriteFile(path, codec.MustMarshal(config), 0o600))
	check(os.WriteFile(filepath.Join(filepath.Dir(path), "late.js"), []byte(lateScript), 0o600))
	s.server.start()
}

// launch starts n executions, and returns their ids once all sleep.
func (s *sleeping) launch(n int, code string) []string {
	c := s.server.connect()
	defer c.Close()
	ids := make([]string, n)
	check(inParallel(s.ctx, n, func(ctx context.Context, i int) error {
		x, err := c.Execute(ctx, code, &protocol.ExecutionConfig{Wait: new(int64(10))})
		for err == nil && x.SleepsUntil == 0 {
			if x.Status.Ended() {
				return fmt.Errorf("status %s instead of a sleep: %s", x.Status, x.Error)
			}
			x, err = c.Wait(ctx, x.ID, 10*time.Millisecond)
		}
		if err == nil {
			ids[i] = x.ID
		}
		return err
	}))
	return ids
}

// waking has the server find sleeps that end, 50 a second, with no request about them.
func (s *sleeping) waking() {
	first, ids := time.Now().Add(s.lead()), make([]string, s.schedules()/5+1)
	for i := range ids {
		due := first.UnixMilli() + 20*int64(i)
		ids[i] = s.launch(1, fmt.Sprintf(`const context = { scheduledAt: new Date(%[1]d).toISOString() }; await atp.sleep(%[1]d - Date.now()); %s`, due, lateScript))[0]
	}
	s.server.kill() // so that each is woken from disk
	s.server.start()
	wait.Sleep(s.ctx, time.Until(first)+time.Duration(len(ids))*20*time.Millisecond+latenessTarget)
	c := s.server.connect()
	defer c.Close()
	var done []time.Duration
	for _, id := range ids {
		done = append(done, lateness(must(c.Wait(s.ctx, id, time.Minute))))
	}
	s.addLateness("From the end of a sleep until its next call has returned, 50 a second", done, true)
}

// lead is the time that setting up may take.
func (s *sleeping) lead() time.Duration {
	return 2*time.Second + time.Duration(s.schedules())*6*time.Millisecond
}

func (s *sleeping) ticking(label string, perSecond int) {
	first := time.Now().Add(s.lead()).Truncate(time.Second)
	tick := func(i int) time.Time { return first.Add(time.Duration(i/perSecond) * time.Second) }
	s.restartWith(tick)
	wait.Sleep(s.ctx, time.Until(tick(s.schedules()-1))+s.lead()/2)
	c := s.server.connect()
	defer c.Close()
	var started, done []time.Duration
	for i := range s.schedules() {
		runs := must(c.List(s.ctx, protocol.ListParams{Script: fmt.Sprint("desk.s", i), Since: first.UnixMilli()})).Executions
		if len(runs) != 1 {
			failf("schedule %d made %d runs, want 1", i, len(runs))
		}
		x := must(c.Wait(s.ctx, runs[0].ID, time.Minute))
		started, done = append(started, time.UnixMilli(x.CreatedAt).Sub(tick(i))), append(done, lateness(x))
	}
	s.addLateness("From a tick until its run starts, "+label, started, true)
	s.addLateness("The same, until its first call has returned", done, false)
}

// lateness is the result of an execution of lateScript.
func lateness(x *protocol.Execution) time.Duration {
	result := must(resultOf(x, nil))
	return time.Duration(must(strconv.Atoi(string(result)))) * time.Millisecond
}

func (s *sleeping) addLateness(measure string, times []time.Duration, judged bool) {
	slowest, target := slices.Max(times), "none"
	if judged {
		target = judge("slowest under 1000 ms", slowest < latenessTarget)
	}
	s.sheet.add(measure, fmt.Sprintf("%s ms (slowest %s)", milliseconds(median(times)), milliseconds(slowest)), target)
}
