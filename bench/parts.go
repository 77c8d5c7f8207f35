package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// A part is one benchmark, with its own section of the results page. It is either a table of times or has
// its own measure function.
type part struct {
	section
	table   *layout
	measure func(l *lab, o options, out io.Writer) error
}

const usualParts = "peers,waiting,interfaces"

var soakPart = part{section: "soak", measure: soak}

var parts = []part{
	{section: "peers", table: &layout{
		title: "Fermata and its peers", rows: workloads, compare: true,
		columns: compared,
	}},
	{section: "waiting", measure: waiting},
	{section: "variety", table: &layout{
		title: "Other scripts", rows: varietyWorkloads, compare: true,
		columns: compared,
	}},
	{section: "interfaces", table: &layout{
		title: "Fermata's interfaces", rows: smallWorkloads,
		columns: []*contender{fermataHTTP, fermataWebSocket, fermataStdio, fermataATP, fermataClient, fermataRemoteCLI, fermataCLI},
	}},
	{section: "hosts", table: &layout{
		title: "MCP hosts, hosted agents and PostgreSQL", rows: smallWorkloads,
		columns: []*contender{fermataHTTP, fermataMCP, fermataMCPStdio, fermataAgent, fermataPostgres},
	}},
	{section: "sources", table: &layout{
		title: "Kinds of source", rows: sourceWorkloads,
		columns: []*contender{fermataHTTP, viaGraphQL, viaMCP},
	}},
	{section: "tenfold", table: &layout{
		title: "Ten times the size", rows: tenfoldWorkloads,
		columns: []*contender{fermataHTTP, fermataWebSocket, fermataATP, fermataRemoteCLI, fermataMCP, fermataMCPStdio, fermataAgent, fermataPostgres},
	}},
	{section: "start", measure: coldStart},
	{section: "crowd", measure: crowd},
	{section: "overload", measure: overload},
	{section: "durability", measure: measureDurability},
	{section: "sleeping", measure: measureSleeping},
}

// A job is a part, narrowed by the options.
type job struct {
	section section
	measure func(l *lab, out io.Writer) error
}

// plan returns what the options ask for. A mistake fails now, not after minutes of measuring.
func plan(o options) (jobs []job, err error) {
	for name, n := range map[string]int{"rounds": o.schedule.rounds, "paused": o.paused, "sleepers": o.sleepers, "crowd": o.crowd, "waiting": o.waiting, "flood": o.flood, "rate": o.rate} {
		if n < 1 {
			return nil, fmt.Errorf("-%s is %d; it must be at least 1", name, n)
		}
	}
	chosen, err := chosenParts(o)
	if err != nil {
		return nil, fmt.Errorf("-parts: %w", err)
	}
	for _, p := range chosen {
		j := job{p.section, func(l *lab, out io.Writer) error { return p.measure(l, o, out) }}
		if p.table != nil {
			t, err := p.table.narrow(o)
			if err != nil {
				return nil, err
			} else if t == nil {
				continue
			}
			j.measure = t.measure
		}
		if among, _ := o.among(compared); p.section == "waiting" && len(among) == 0 {
			continue
		}
		if o.page != "" {
			if _, _, err := p.find(o.page); err != nil {
				return nil, err
			}
		}
		jobs = append(jobs, j)
	}
	if jobs == nil {
		return nil, errors.New("these flags leave nothing to measure; see -help")
	}
	return jobs, nil
}

func chosenParts(o options) (chosen []part, err error) {
	switch {
	case o.parts == "all":
		chosen = slices.Clone(parts)
	case o.parts != "" || o.soak <= 0:
		chosen, err = choose(parts, cmp.Or(o.parts, usualParts))
	}
	if o.soak > 0 {
		chosen = append(chosen, soakPart)
	}
	return slices.DeleteFunc(chosen, func(p part) bool { return p.section == "interfaces" && !o.interfaces }), err
}

// do gives the job a lab of its own, so that no server of an earlier one shares its memory or
// its processor. There is a report unless the measuring itself failed.
func (j job) do(ctx context.Context, w *workspace, args []string) (string, error) {
	l, err := w.newLab(ctx)
	if err != nil {
		return "", err
	}
	defer l.close()
	var report strings.Builder
	if err = j.measure(l, &report); err != nil && !errors.Is(err, errGrowth) {
		return "", err
	}
	l.describe(&report, args)
	return report.String(), err
}
