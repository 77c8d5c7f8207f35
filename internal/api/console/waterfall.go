package console

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/fermata/fermata/internal/engine/history"
	"github.com/fermata/fermata/protocol"
)

const (
	spansAPage        = 100
	maxShownArguments = 2 << 10 // bytes; longer arguments are behind a link
	maxIndent         = 4
	thinnestBar       = 0.6 // percent
)

// A Waterfall is a page of an execution's calls, on one time line.
type Waterfall struct {
	Rows               []Row
	First, Last, Total int
	Earlier, Later     string
	Shortened          bool // a wait is drawn shorter than it was
	// Trouble is the call that went wrong, if any, and TroubleAt the address of its page.
	Trouble   *history.Span
	TroubleAt string
}

// A Row is one call.
type Row struct {
	*history.Span
	Indent int
	Bar    Bar
	Waits  []Bar
	Open   bool
	// Whole is the address that shows its arguments and its result, if this page does not.
	Whole         string
	LongArguments bool
}

// A Bar has the attributes of an SVG rectangle, since the Content-Security-Policy allows no inline style.
type Bar struct{ X, Width string }

// focus returns the index of the call that the reader most likely wants, or -1: the call named in the URL, or else the
// last with an unknown outcome or, if the script failed, the last that failed or was denied.
func (v *view) focus(trace *history.Trace) int {
	if id := v.query("call"); id != "" {
		return slices.IndexFunc(trace.Spans, func(span *history.Span) bool { return span.ID == id })
	}
	failed := trace.Status == protocol.StatusError
	for i, span := range slices.Backward(trace.Spans) {
		if span.Status == protocol.CallUnknown || failed && (span.Status == protocol.CallFailed || span.Status == protocol.CallDenied) {
			return i
		}
	}
	return -1
}

func (v *view) waterfall(trace *history.Trace, now int64) Waterfall {
	focus := v.focus(trace)
	from, unnamed := strconv.Atoi(v.query("from"))
	switch {
	case unnamed == nil:
	case focus >= 0:
		from = focus - focus%spansAPage
	case trace.Status != protocol.StatusSuccess: // show the last page, where the script is now or stopped
		from = (len(trace.Spans) - 1) / spansAPage * spansAPage
	}
	from = min(max(from, 0), max(len(trace.Spans)-1, 0))
	to := min(from+spansAPage, len(trace.Spans))
	w := Waterfall{First: from + 1, Last: to, Total: len(trace.Spans)}
	if from > 0 {
		w.Earlier = v.hereWith("from", strconv.Itoa(max(from-spansAPage, 0)))
	}
	if to < w.Total {
		w.Later = v.hereWith("from", strconv.Itoa(to))
	}
	if focus >= 0 && v.query("call") == "" {
		w.Trouble, w.TroubleAt = trace.Spans[focus], v.hereWith("from", "")
	}
	spans := trace.Spans[from:to]
	line := newTimeLine(spans, cmp.Or(trace.EndedAt, now))
	for i, span := range spans {
		row := Row{Span: span, Indent: min(span.Depth, maxIndent), Bar: line.bar(span.StartedAt, span.EndedAt), Open: from+i == focus}
		for _, pause := range span.Pauses {
			row.Waits = append(row.Waits, line.bar(pause.OpenedAt, pause.ClosedAt))
		}
		if span.ID != v.query("call") {
			row.Whole, row.LongArguments = v.hereWith("call", span.ID), len(span.Arguments) > maxShownArguments
		} else if span.LongResult > 0 {
			if whole, _ := v.Engine.Result(v.ctx(), v.caller, trace.ID, span.ID); whole != nil { // on failure, the next refresh tries again
				row.Span = new(*span)
				row.Result, row.ErrorInfo, row.LongResult = whole.Value, whole.Err, 0
			}
		}
		w.Rows = append(w.Rows, row)
	}
	w.Shortened = line.shortened
	return w
}

// A timeLine maps times to positions on the waterfall. It shortens long waits, or an overnight pause would leave no room
// for the calls around it.
type timeLine struct {
	places    map[int64]float64
	length    float64
	end       int64 // the end time used for calls that have not ended
	shortened bool
}

func newTimeLine(spans []*history.Span, end int64) timeLine {
	opened := map[int64]int{} // by time, the change in the number of open waits
	mark := func(from, to int64, waits int) {
		opened[from] += waits
		opened[cmp.Or(to, end)] -= waits
	}
	for _, span := range spans {
		mark(span.StartedAt, span.EndedAt, 0)
		for _, pause := range span.Pauses {
			mark(pause.OpenedAt, pause.ClosedAt, 1)
		}
	}
	moments := slices.Sorted(maps.Keys(opened))
	waiting, working := make([]bool, len(moments)), int64(0)
	for i, open := 1, 0; i < len(moments); i++ {
		open += opened[moments[i-1]]
		if waiting[i] = open > 0; !waiting[i] {
			working += moments[i] - moments[i-1]
		}
	}
	line, longestWait := timeLine{places: map[int64]float64{}, end: end}, max(working/2, 10)
	for i := 1; i < len(moments); i++ {
		gap := moments[i] - moments[i-1]
		if waiting[i] && gap > longestWait {
			gap, line.shortened = longestWait, true
		}
		line.length += float64(gap)
		line.places[moments[i]] = line.length
	}
	return line
}

func (l timeLine) bar(from, to int64) Bar {
	scale := (100 - thinnestBar) / max(l.length, 1)
	x := l.places[from] * scale
	return Bar{fmt.Sprintf("%.1f%%", x), fmt.Sprintf("%.1f%%", max(l.places[cmp.Or(to, l.end)]*scale-x, thinnestBar))}
}
