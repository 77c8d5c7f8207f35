// Package telemetry turns what executions do into log lines, Prometheus metrics and
// OpenTelemetry spans.
//
// It is never shown an argument, a result or an error's message, so it can leak none. No caller
// can add a series to the metrics. Tracing costs nothing unless the environment asks for it.
package telemetry

import (
	"context"
	"log/slog"

	"github.com/fermata/fermata/internal/engine/activity"
	"github.com/fermata/fermata/protocol"
)

// Options configure a [Recorder]. All are required.
type Options struct {
	Logger *slog.Logger
	// Configured reports whether the operator named a source. Only such a name becomes a label.
	Configured func(source string) bool
}

// A Recorder implements [activity.Observer], except for Asking and Failing. It is safe for concurrent use.
type Recorder struct {
	logger  *slog.Logger
	metrics *meters
	tracer  *tracer // nil unless it traces
}

// New reads the OTEL_* variables. If they ask for what it cannot do, it warns and does not trace.
func New(options Options) *Recorder {
	tracer, err := newTracer(options.Logger)
	if err != nil {
		options.Logger.Warn("tracing is off", "error", err)
	}
	return &Recorder{logger: options.Logger, metrics: newMeters(options.Configured), tracer: tracer}
}

// Traces reports whether it makes spans.
func (r *Recorder) Traces() bool { return r.tracer != nil }

// Close sends the last spans.
func (r *Recorder) Close() {
	if r.Traces() {
		r.tracer.close()
	}
}

// Started records the start of an execution.
func (r *Recorder) Started(execution activity.Activity) {
	r.metrics.started.count()
	r.log(slog.LevelDebug, "an execution started", execution)
}

// Calling puts ctx inside the call's span, so that an upstream continues the trace.
func (r *Recorder) Calling(ctx context.Context, call activity.Activity) context.Context {
	if !r.Traces() {
		return ctx
	}
	return r.tracer.withSpan(ctx, call)
}

// Finished records the end of an execution, a call or a wait.
func (r *Recorder) Finished(a activity.Activity) {
	switch {
	case a.ID == "":
		r.metrics.executionEnded(a)
		r.log(infoIf(a.Status != string(protocol.StatusSuccess)), "an execution ended", a)
	case a.Awaits != "":
		r.metrics.waits.observe(a.Ended.Sub(a.Began), string(a.Awaits))
		r.log(infoIf(a.Awaits.NeedsPerson()), "a callback was answered", a)
	case a.Status == string(protocol.CallUnknown):
		r.metrics.callEnded(a)
		r.log(slog.LevelWarn, "a write's outcome is unknown", a)
	default:
		r.metrics.callEnded(a)
		r.log(infoIf(a.Tool != "" && a.Status == string(protocol.CallFailed)), "a call ended", a)
	}
	if r.Traces() {
		r.tracer.record(a)
	}
}

// Paused records a pause.
func (r *Recorder) Paused(executionID string, reason protocol.CallbackType) {
	r.metrics.pauses.count(string(reason))
	r.logger.Log(context.Background(), infoIf(reason.NeedsPerson()), "an execution paused", "execution", executionID, "reason", reason)
}

// Replaying records that a program is being rebuilt from its journal.
func (r *Recorder) Replaying(executionID string) {
	r.metrics.replays.count()
	r.logger.Debug("an execution is replayed", "execution", executionID)
}

func infoIf(notable bool) slog.Level {
	if notable {
		return slog.LevelInfo
	}
	return slog.LevelDebug
}

func (r *Recorder) log(level slog.Level, message string, a activity.Activity) {
	ctx := context.Background()
	if !r.logger.Enabled(ctx, level) {
		return
	}
	var attrs []slog.Attr
	for name, value := range attributes(a) {
		attrs = append(attrs, slog.String(name, value))
	}
	if !a.Ended.IsZero() {
		attrs = append(attrs, slog.Int64("ms", a.Ended.Sub(a.Began).Milliseconds()))
	}
	if r.Traces() {
		attrs = append(attrs, slog.String("trace", r.tracer.traceID(a)))
	}
	r.logger.LogAttrs(ctx, level, message, attrs...)
}
