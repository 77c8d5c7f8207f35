package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A table times some workloads on some contenders.
type table struct {
	title   string
	allRows func() []workload
	rows    []workload // those that the options leave
	columns []*contender
	compare bool                   // adds the ratio to the fastest peer, and its target
	cells   []map[*contender]*cell // by row; a contender that cannot run it is absent
}

// narrow returns the table that the options leave, or nil if that is empty.
func (t table) narrow(o options) *table {
	rows := choose("workloads", allWorkloads(), o.workloads)
	t.rows = slices.DeleteFunc(t.allRows(), func(w workload) bool {
		return !slices.ContainsFunc(rows, func(chosen workload) bool { return chosen.name == w.name })
	})
	if t.columns = o.among(t.columns); len(t.rows) == 0 || len(t.columns) == 0 {
		return nil
	}
	return &t
}

func (t *table) measure(l *lab, o options, out io.Writer) {
	if !t.compare { // such a table has many cells, and no target depends on them
		o.schedule.time /= 4
	}
	for _, w := range t.rows {
		row := map[*contender]*cell{}
		var cells []*cell
		for _, c := range t.columns {
			if c.canRun(w) {
				row[c] = &cell{contender: c.name, run: l.runner(c, w.github)}
				cells = append(cells, row[c])
			}
		}
		fmt.Fprintln(l.progress, "timing", w.title)
		check(l.checker.measure(l.ctx, w, cells, o.schedule))
		t.cells = append(t.cells, row)
	}
	t.render(out)
}

// render writes the table as Markdown.
func (t *table) render(out io.Writer) {
	header := []string{"Workload"}
	for _, c := range t.columns {
		header = append(header, c.title)
	}
	if t.compare {
		header = append(header, "Ratio", "Target")
	}
	fmt.Fprintf(out, "### %s\n\nMilliseconds, p50 / p99.\n\n", t.title)
	writeRow(out, header)
	writeRow(out, append([]string{"---"}, slices.Repeat([]string{"--:"}, len(header)-1)...))

	for i, w := range t.rows {
		fields := []string{w.title}
		for _, c := range t.columns {
			fields = append(fields, figures(w, t.cells[i][c]))
		}
		if t.compare {
			fields = append(fields, verdict(w, t.cells[i])...)
		}
		writeRow(out, fields)
	}
	fmt.Fprintln(out)
}

func writeRow(out io.Writer, fields []string) {
	fmt.Fprintf(out, "| %s |\n", strings.Join(fields, " | "))
}

func figures(w workload, c *cell) string {
	if c == nil {
		return "not run"
	}
	if w.clients > 1 {
		return fmt.Sprintf("%s a script (%s)", milliseconds(c.cost(w)), c)
	}
	return c.String()
}

// verdict gives the fastest peer's cost over ours, and how that stands to the target.
func verdict(w workload, row map[*contender]*cell) []string {
	var peers []time.Duration
	for contender, c := range row {
		if contender.peer {
			peers = append(peers, c.cost(w))
		}
	}
	ours := row[fermataHTTP]
	if ours == nil || len(peers) == 0 {
		return []string{"", ""}
	}
	ratio := float64(slices.Min(peers)) / float64(ours.cost(w))
	target := "none"
	if w.target != 0 {
		target = judge(fmt.Sprintf("%gx", w.target), ratio >= w.target)
	}
	return []string{threeDigits(ratio) + "x", target}
}

func judge(target string, met bool) string {
	if met {
		return target + ", met"
	}
	return target + ", **missed**"
}

func milliseconds(d time.Duration) string { return threeDigits(d.Seconds() * 1000) }

// threeDigits formats x with three significant digits, or all of its whole part.
func threeDigits(x float64) string {
	decimals := 2 - math.Floor(math.Log10(x))
	return strconv.FormatFloat(x, 'f', int(min(max(decimals, 0), 3)), 64)
}
