package telemetry

import (
	"fmt"
	"io"
	"runtime"
	"strings"

	"github.com/VictoriaMetrics/metrics"

	"github.com/fermata/fermata/internal/engine/activity"
	"github.com/fermata/fermata/protocol"
	"github.com/fermata/fermata/sandbox"
)

// otherSources is the label of every source that a caller registered or declared.
const otherSources = "(other)"

// meters count what has happened since the process started.
type meters struct {
	configured func(source string) bool

	started, executions, duration, work *family
	calls, callDuration                 *family
	pauses, waits, replays              *family
}

func newMeters(configured func(string) bool) *meters {
	quick := []float64{.0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 120, 600}
	slow := []float64{.001, .01, .1, 1, 10, 60, 600, 3600, 6 * 3600, 24 * 3600, 7 * 24 * 3600}
	m := &meters{
		configured:   configured,
		started:      counter("executions_started_total", "Executions started."),
		executions:   counter("executions_total", "Executions ended.", "status"),
		duration:     histogram("execution_duration_seconds", "From an execution's start to its end, pauses included.", slow),
		work:         histogram("execution_work_seconds", "An execution's compute, timer and tool time, without its pauses.", quick),
		calls:        counter("tool_calls_total", "Tool calls ended.", "source", "status"),
		callDuration: histogram("tool_call_duration_seconds", "From a call's dispatch to its result.", quick, "source"),
		pauses:       counter("pauses_total", "Pauses committed.", "reason"),
		waits:        histogram("callback_wait_seconds", "From a callback to its answer.", slow, "type"),
		replays:      counter("replays_total", "Programs rebuilt from their journals."),
	}
	// Create these series at 0, or Prometheus's rate() would miss their first increment.
	m.started.series()
	m.replays.series()
	for _, status := range []protocol.Status{protocol.StatusSuccess, protocol.StatusError, protocol.StatusTimeout, protocol.StatusCancelled} {
		m.executions.series(string(status))
	}
	for _, reason := range []protocol.CallbackType{protocol.CallbackApproval, protocol.CallbackOAuth, protocol.CallbackLLM, protocol.CallbackEmbedding, protocol.CallbackTool} {
		m.pauses.series(string(reason))
	}
	return m
}

func (m *meters) executionEnded(a activity.Activity) {
	m.executions.count(a.Status)
	m.duration.observe(a.Ended.Sub(a.Began))
	m.work.observe(a.Worked)
}

func (m *meters) callEnded(a activity.Activity) {
	if a.Op != string(sandbox.OpTool) {
		return
	}
	source, _, _ := strings.Cut(a.Tool, ".")
	if !m.configured(source) {
		source = otherSources
	}
	m.calls.count(source, a.Status)
	if a.Worked > 0 {
		m.callDuration.observe(a.Worked, source)
	}
}

// A Reading holds the server's gauges at the time of a scrape.
type Reading struct {
	Resident             int // executions in memory
	Pool                 sandbox.Usage
	Memory, MemoryBudget int64                   // bytes that the server holds for users, and their limit
	Sources              []protocol.SourceStatus // the configured ones
	Webhook              map[string]int64        // attempts so far, by outcome
}

// WriteMetrics writes Prometheus's text format.
func (r *Recorder) WriteMetrics(w io.Writer, now Reading) {
	m := r.metrics
	for _, f := range []*family{m.started, m.executions, m.duration, m.work, m.calls, m.callDuration, m.pauses, m.waits, m.replays} {
		f.write(w)
	}
	gauge("executions_resident", "Executions in this process's memory.").set(int64(now.Resident)).write(w)
	gauge("memory_bytes", "Bytes held for requests, journals and results.").set(now.Memory).write(w)
	gauge("memory_budget_bytes", "The budget for those bytes.").set(now.MemoryBudget).write(w)
	gauge("pool_workers", "Sandbox processes.", "state").
		set(now.Pool.Idle, "idle").set(now.Pool.Running, "running").set(now.Pool.Waiting, "waiting").write(w)
	gauge("pool_max_workers", "The limit on sandbox processes.").set(now.Pool.MaxWorkers).write(w)
	gauge("pool_queued", "Scripts that wait for a worker.").set(now.Pool.Queued).write(w)
	gauge("pool_memory_bytes", "Memory of all workers, as last measured.").set(now.Pool.Memory).write(w)
	counter("pool_evictions_total", "Waiting scripts that lost their worker.").set(now.Pool.Evictions).write(w)

	up := gauge("source_up", "1 if a configured source has loaded, and 0 if it is loading or down.", "source")
	for _, source := range now.Sources {
		if up.set(0, source.Name); source.State == protocol.SourceReady || source.State == protocol.SourceUnlinked {
			up.set(1, source.Name)
		}
	}
	up.write(w)
	attempts := counter("webhook_attempts_total", "Attempts to deliver a webhook.", "outcome")
	for outcome, count := range now.Webhook {
		attempts.set(count, outcome)
	}
	attempts.write(w)
	metrics.WriteProcMetrics(w)
	fmt.Fprintf(w, "# HELP go_goroutines Goroutines that exist.\n# TYPE go_goroutines gauge\ngo_goroutines %d\n", runtime.NumGoroutine())
}
