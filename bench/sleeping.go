package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/fermata/fermata/client"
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

func measureSleeping(l *lab, o options, out io.Writer) (err error) {
	s := &sleeping{lab: l, options: o, sheet: l.newSheet(out)}
	defer s.sheet.end()
	if s.server, err = l.newInstance(); err != nil {
		return err
	}
	bare, bareCore, err := s.atRest()
	if err != nil {
		return err
	}
	if err := s.restartWith(func(int) time.Time { return time.Now().Add(-time.Hour) }); err != nil {
		return err
	}
	if _, err := s.launch(s.sleepers, `await api.shop.getCustomer({ id: 1 }); await atp.sleep(86400000);`); err != nil {
		return err
	}
	full, fullCore, err := s.atRest()
	if err != nil {
		return err
	}
	s.sheet.add("An idle server", fmt.Sprintf("%v, %.2f%% of a core", bare, 100*bareCore), "none")
	s.sheet.add("With sleeping executions and schedules", fmt.Sprintf("%v, %.2f%% of a core", full, 100*fullCore), "none")
	s.sheet.add(fmt.Sprintf("Memory that %d sleeping executions and %d schedules add", s.sleepers, s.schedules()),
		fmt.Sprintf("%.0f MB", float64(full.total()-bare.total())/1e6), judge("under 30 MB", full.total()-bare.total() < addedMemoryTarget))
	s.sheet.add("Processor time that they add", fmt.Sprintf("%.2f%% of a core", 100*(fullCore-bareCore)), judge("under 1%", fullCore-bareCore < addedCoreTarget))
	if err := s.waking(); err != nil {
		return err
	}
	if err := s.ticking("50 a second", 50); err != nil {
		return err
	}
	return s.ticking("all in the same second", s.schedules())
}

func (s *sleeping) schedules() int { return max(s.sleepers/10, 1) }

// atRest leaves the server alone, and then returns its memory and its share of a core.
func (s *sleeping) atRest() (footprint, float64, error) {
	used := func() time.Duration {
		server, workers := processorTimeOf(s.server.process.Pid)
		return server + workers
	}
	wait.Sleep(s.ctx, s.rest)
	began, before := time.Now(), used()
	wait.Sleep(s.ctx, s.rest)
	share := float64(used()-before) / float64(time.Since(began))
	memory, err := s.server.footprint()
	return memory, share, err
}

// restartWith gives the server daily schedules, each at the time of day that tick returns.
func (s *sleeping) restartWith(tick func(i int) time.Time) error {
	s.server.kill()
	path, scripts := s.server.flags[1], object{}
	for i := range s.schedules() {
		scripts[fmt.Sprint("s", i)] = object{"file": "late.js", "description": "Says how late it is.", "schedule": tick(i).UTC().Format("5 4 15 * * *")}
	}
	var config map[string]map[string]any
	text, err := os.ReadFile(path)
	if err == nil {
		err = codec.Unmarshal(text, &config)
	}
	if err != nil {
		return err
	}
	config["sources"]["desk"] = object{"scripts": scripts}
	for file, text := range map[string][]byte{path: codec.MustMarshal(config), filepath.Join(filepath.Dir(path), "late.js"): []byte(lateScript)} {
		if err := os.WriteFile(file, text, 0o600); err != nil {
			return err
		}
	}
	return s.server.start()
}

// launch starts n executions, and returns their ids once all sleep.
func (s *sleeping) launch(n int, code string) ([]string, error) {
	ids := make([]string, n)
	return ids, s.each(n, func(c *client.Client, i int) error {
		x, err := c.Execute(s.ctx, code, &protocol.ExecutionConfig{Wait: new(int64(10))})
		for err == nil && x.SleepsUntil == 0 {
			if x.Status.Ended() {
				return fmt.Errorf("status %s instead of a sleep: %s", x.Status, x.Error)
			}
			x, err = c.Wait(s.ctx, x.ID, 10*time.Millisecond)
		}
		if err == nil {
			ids[i] = x.ID
		}
		return err
	})
}

func (s *sleeping) each(n int, do func(c *client.Client, i int) error) error {
	c, err := client.New(s.server.url, client.Options{APIKey: secret})
	if err != nil {
		return err
	}
	defer c.Close()
	var all errgroup.Group
	all.SetLimit(pausingAtOnce)
	for i := range n {
		all.Go(func() error { return do(c, i) })
	}
	return all.Wait()
}

// waking has the server find sleeps that end, 50 a second, with no request about them.
func (s *sleeping) waking() error {
	first, ids := time.Now().Add(s.lead()), make([]string, 0, s.schedules()/5+1)
	for i := range cap(ids) {
		due := first.UnixMilli() + 20*int64(i)
		id, err := s.launch(1, fmt.Sprintf(`const context = { scheduledAt: new Date(%[1]d).toISOString() }; await atp.sleep(%[1]d - Date.now()); %s`, due, lateScript))
		if err != nil {
			return err
		}
		ids = append(ids, id...)
	}
	s.server.kill() // so that each is woken from disk
	if err := s.server.start(); err != nil {
		return err
	}
	wait.Sleep(s.ctx, time.Until(first)+time.Duration(len(ids))*20*time.Millisecond+latenessTarget)
	_, done, err := s.lateness(len(ids), func(_ *client.Client, i int) (string, error) { return ids[i], nil })
	if err == nil {
		s.addLateness("From the end of a sleep until its next call has returned, 50 a second", done, true)
	}
	return err
}

// lead is the time that setting up may take.
func (s *sleeping) lead() time.Duration {
	return 2*time.Second + time.Duration(s.schedules())*6*time.Millisecond
}

func (s *sleeping) ticking(label string, perSecond int) error {
	first := time.Now().Add(s.lead()).Truncate(time.Second)
	tick := func(i int) time.Time { return first.Add(time.Duration(i/perSecond) * time.Second) }
	if err := s.restartWith(tick); err != nil {
		return err
	}
	wait.Sleep(s.ctx, time.Until(tick(s.schedules()-1))+s.lead()/2)
	created, done, err := s.lateness(s.schedules(), func(c *client.Client, i int) (string, error) {
		page, err := c.List(s.ctx, protocol.ListParams{Script: fmt.Sprint("desk.s", i), Since: first.UnixMilli()})
		if err != nil {
			return "", err
		} else if len(page.Executions) != 1 {
			return "", fmt.Errorf("schedule %d made %d runs, want 1", i, len(page.Executions))
		}
		return page.Executions[0].ID, nil
	})
	if err != nil {
		return err
	}
	started := make([]time.Duration, len(created))
	for i := range created {
		started[i] = created[i].Sub(tick(i))
	}
	s.addLateness("From a tick until its run starts, "+label, started, true)
	s.addLateness("The same, until its first call has returned", done, false)
	return nil
}

// lateness returns when each of n executions of lateScript began, and its result.
func (s *sleeping) lateness(n int, find func(*client.Client, int) (id string, _ error)) (created []time.Time, done []time.Duration, _ error) {
	created, done = make([]time.Time, n), make([]time.Duration, n)
	return created, done, s.each(n, func(c *client.Client, i int) error {
		id, err := find(c, i)
		if err != nil {
			return err
		}
		x, err := c.Wait(s.ctx, id, time.Minute)
		result, err := resultOf(x, err)
		if err != nil {
			return err
		}
		ms, err := strconv.Atoi(string(result))
		created[i], done[i] = time.UnixMilli(x.CreatedAt), time.Duration(ms)*time.Millisecond
		return err
	})
}

func (s *sleeping) addLateness(measure string, times []time.Duration, judged bool) {
	slowest, target := slices.Max(times), "none"
	if judged {
		target = judge("slowest under 1000 ms", slowest < latenessTarget)
	}
	s.sheet.add(measure, fmt.Sprintf("%s ms (slowest %s)", milliseconds(median(times)), milliseconds(slowest)), target)
}
