package terminal

import (
	"bytes"
	"fmt"
	"io"
	"sync"

	"github.com/fermata/fermata/protocol"
)

const briefArguments = 100 // characters

// A Feed prints an execution's calls and logs as they happen. It is safe for concurrent use.
type Feed struct {
	mu        sync.Mutex
	out       io.Writer
	questions int // how many are open; while any is, output waits in held
	held      bytes.Buffer
}

// NewFeed returns a feed that prints to out.
func NewFeed(out io.Writer) *Feed { return &Feed{out: out} }

// Show prints a log, progress or call event, and ignores others.
func (f *Feed) Show(event protocol.Event) {
	line := eventLine(event)
	if line == "" {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.held.WriteString(line + "\n")
	f.flushLocked()
}

// Hold keeps lines back until release is called, so that a script cannot write over a question.
func (f *Feed) Hold() (release func()) {
	f.addQuestions(1)
	return func() { f.addQuestions(-1) }
}

func (f *Feed) addQuestions(n int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.questions += n
	f.flushLocked()
}

func (f *Feed) flushLocked() {
	if f.questions == 0 {
		_, _ = f.held.WriteTo(f.out) // a failure to print must not stop the run
		f.held.Reset()
	}
}

func eventLine(event protocol.Event) string {
	switch {
	case event.Log != nil:
		return LogLine(*event.Log)
	case event.Progress != nil && event.Progress.Fraction != nil:
		return fmt.Sprintf("[%.0f%%] %s", *event.Progress.Fraction*100, Line(event.Progress.Message))
	case event.Progress != nil:
		return "[progress] " + Line(event.Progress.Message)
	case event.Call != nil:
		return CallLine(*event.Call)
	}
	return ""
}

// LogLine formats what a script logged.
func LogLine(entry protocol.LogEntry) string {
	return "[" + Line(entry.Level) + "] " + Indent(entry.Message, "  | ")
}

// CallLine formats a tool call as it stands.
func CallLine(call protocol.CallSummary) string {
	what := Line(call.Tool)
	if len(call.Arguments) > 0 {
		what += " " + Shorten(string(call.Arguments), briefArguments)
	}
	switch call.Status {
	case protocol.CallPending:
		return "→ " + what
	case protocol.CallSucceeded:
		if call.Reused {
			return "✓ " + what + " (reused)"
		}
		return fmt.Sprintf("✓ %s (%d ms)", what, call.Duration)
	case protocol.CallUnknown:
		return "? " + what + ": outcome unknown; it may have taken effect"
	case protocol.CallFailed:
		return "✗ " + what + ": " + Line(call.Error)
	default:
		return "✗ " + what + ": " + Line(string(call.Status))
	}
}
