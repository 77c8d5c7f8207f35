package cli

import (
	"context"
	"log/slog"
	"slices"
	"strings"
)

// A warningLog gives a server's warnings and errors to a person, as plain lines.
type warningLog struct {
	show  func(line string) // called from any goroutine
	attrs []slog.Attr
}

func (warningLog) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelWarn }

func (w warningLog) Handle(_ context.Context, record slog.Record) error {
	words := []string{record.Message}
	for _, attr := range slices.Concat(w.attrs, slices.Collect(record.Attrs)) {
		words = append(words, attr.String())
	}
	w.show(strings.Join(words, " "))
	return nil
}

func (w warningLog) WithAttrs(attrs []slog.Attr) slog.Handler {
	return warningLog{w.show, slices.Concat(w.attrs, attrs)}
}

func (w warningLog) WithGroup(string) slog.Handler { return w }
