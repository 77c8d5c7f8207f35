package cli

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fermata/fermata/server"
)

// logFlags override the config file. Nil is a flag that was not given.
type logFlags struct {
	level *slog.Level
	json  *bool
}

func (a *app) addLogFlags(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().Func("log-level", "the least `level` to log: debug, info, warn or error (default the config's, or info)", func(value string) error {
		if a.log.level = new(slog.Level); a.log.level.UnmarshalText([]byte(value)) != nil {
			return errors.New("use debug, info, warn or error")
		}
		return nil
	})
	cmd.Flags().Func("log-format", "the log's `format`: text or json (default the config's, or text)", func(value string) error {
		if a.log.json = new(strings.EqualFold(value, "json")); !*a.log.json && !strings.EqualFold(value, "text") {
			return errors.New("use text or json")
		}
		return nil
	})
	return cmd
}

// serviceLogger returns the server's logger. If that writes JSON, notes go through it too, so that every line parses.
func (a *app) serviceLogger(log server.Log) *slog.Logger {
	if a.log.level != nil {
		log.Level = *a.log.level
	}
	if a.log.json != nil {
		log.JSON = *a.log.json
	}
	if log.JSON {
		a.notes = server.Log{JSON: true}.Logger(a.stderr)
	}
	log.JSON = log.JSON || a.json && a.log.json == nil
	return log.Logger(a.stderr)
}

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
