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
	table   *table
	measure func(l *lab, o options, out io.Writer)
}

const usualParts = "peers,waiting,interfaces"

var soakPart = part{section: "soak", measure: soak}

var parts = []part{
	{section: "peers", table: &table{
		title: "Fermata and its peers", allRows: workloads, compare: true,
		columns: compared,
	}},
	{section: "waiting", measure: waiting},
	{section: "variety", table: &table{
		title: "Other scripts", allRows: varietyWorkloads, compare: true,
		columns: compared,
	}},
	{section: "interfaces", table: &table{
		title: "Fermata's interfaces", allRows: smallWorkloads,
		columns: []*contender{fermataHTTP, fermataWebSocket, fermataStdio, fermataATP, fermataClient, fermataRemoteCLI, fermataCLI},
	}},
	{section: "hosts", table: &table{
		title: "MCP hosts, hosted agents and PostgreSQL", allRows: smallWorkloads,
		columns: []*contender{fermataHTTP, fermataMCP, fermataMCPStdio, fermataAgent, fermataPostgres},
	}},
	{section: "sources", table: &table{
		title: "Kinds of source", allRows: sourceWorkloads,
		columns: []*contender{fermataHTTP, viaGraphQL, viaMCP},
	}},
	{section: "tenfold", table: &table{
		title: "Ten times the size", allRows: tenfoldWorkloads,
		columns: []*contender{fermataHTTP, fermataWebSocket, fermataATP, fermataRemoteCLI, fermataMCP, fermataMCPStdio, fermataAgent, fermataPostgres},
	}},
	{section: "start", measure: coldStart},
	{section: "crowd", measure: crowd},
	{section: "overload", measure: overload},
	{section: "durability", measure: measureDurability},
	{section: "sleeping", measure: measureSleeping},
}

// plan returns what the options ask for. A mistake fails now, not after minutes of measuring.
func plan(o options) (planned []part) {
	for name, n := range map[string]int{"rounds": o.schedule.rounds, "paused": o.paused, "sleepers": o.sleepers, "crowd": o.crowd, "waiting": o.waiting, "flood": o.flood, "rate": o.rate} {
		if n < 1 {
			failf("-%s is %d; it must be at least 1", name, n)
		}
	}
	for _, p := range chosenParts(o) {
		if p.table != nil {
			if p.table = p.table.narrow(o); p.table == nil {
				continue
			}
			p.measure = p.table.measure
		}
		if p.section == "waiting" && len(o.among(compared)) == 0 {
			continue
		}
		if o.page != "" {
			_, _, err := p.find(o.page)
			check(err)
		}
		planned = append(planned, p)
	}
	if planned == nil {
		failf("these flags leave nothing to measure; see -help")
	}
	return planned
}

func chosenParts(o options) (chosen []part) {
	switch {
	case o.parts == "all":
		chosen = slices.Clone(parts)
	case o.parts != "" || o.soak <= 0:
		chosen = choose("parts", parts, cmp.Or(o.parts, usualParts))
	}
	if o.soak > 0 {
		chosen = append(chosen, soakPart)
	}
	return slices.DeleteFunc(chosen, func(p part) bool { return p.section == "interfaces" && !o.interfaces })
}

// run gives the part a lab of its own, so that no server of an earlier one shares its memory or
// its processor. There is a report unless the measuring itself failed.
func (p part) run(ctx context.Context, w *workspace, o options, stdout io.Writer) {
	l := w.newLab(ctx)
	defer l.close()
	var report strings.Builder
	err := try(func() { p.measure(l, o, &report) })
	if err == nil || errors.Is(err, errGrowth) {
		l.describe(&report, o.args)
		fmt.Fprintln(stdout, &report)
		if o.page != "" {
			err = errors.Join(err, p.write(o.page, report.String()))
		}
	}
	check(err)
}
