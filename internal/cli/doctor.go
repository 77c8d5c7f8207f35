package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/fermata/fermata/client"
	"github.com/fermata/fermata/internal/model"
	"github.com/fermata/fermata/internal/text/terminal"
	"github.com/fermata/fermata/protocol"
	"github.com/fermata/fermata/server"
)

// A finding is the outcome of one of the doctor's checks.
type finding struct {
	Name   string `json:"name"`
	Status string `json:"status"`
	Detail string `json:"detail"`
}

const (
	healthy = "ok"
	warning = "warn"
	failing = "fail"
)

func (a *app) doctorCommand() *cobra.Command {
	var askModels bool
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check the config, the store, the secret, sources, issuers, models and the sandbox's guards",
		Args:  takes(0, 0),
		RunE: func(*cobra.Command, []string) error {
			findings := slices.CompactFunc(slices.Concat(
				[]finding{{"version", healthy, buildVersion().String()}},
				a.checkDataFolder(), a.checkConfig(askModels), checkGuards(),
			), sameFailure)
			var text strings.Builder
			for _, f := range findings {
				fmt.Fprintf(&text, "%-4s  %-20s %s\n", f.Status, f.Name, terminal.Indent(f.Detail, strings.Repeat(" ", 27)))
			}
			if err := a.print(map[string]any{"checks": findings}, text.String()); err != nil {
				return err
			}
			if slices.ContainsFunc(findings, func(f finding) bool { return f.Status == failing }) {
				return exitFailed
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&askModels, "models", false, "also try each model, with a tool call, which its vendor charges for")
	return cmd
}

// sameFailure reports whether the config check failed for the same reason as the check next to it, so one can be dropped.
func sameFailure(a, b finding) bool {
	return a.Status == failing && a.Detail == b.Detail && (a.Name == "config" || b.Name == "config")
}

func (a *app) checkDataFolder() []finding {
	const name = "data folder"
	config, err := a.serverConfig("")
	dir := config.DataDir
	_, missing := os.Stat(filepath.Join(dir, "fermata.db"))
	if err == nil {
		_, err = tryServer(config, func(*server.Server) []finding { return nil })
	}
	if err != nil && config.Store != "" {
		return []finding{{"store", failing, err.Error()}}
	} else if err != nil {
		return []finding{{name, failing, err.Error()}}
	}
	findings := []finding{{name, healthy, dir}}
	if missing != nil && config.Store == "" { // say so, or a mistyped path could be taken for a restored backup
		findings[0].Detail += ", which had no store; an empty one is made"
	}
	if info, err := os.Stat(dir); err == nil && info.Mode().Perm()&0o077 != 0 && runtime.GOOS != "windows" {
		findings = append(findings, finding{name, warning, fmt.Sprintf("other users may look into it; run: chmod 700 %s", terminal.ShellQuote(dir))})
	}
	running, err := runningServers(dir)
	if err != nil {
		return append(findings, finding{"server", failing, err.Error()})
	}
	for _, p := range running {
		findings = append(findings, finding{"server", healthy, fmt.Sprintf("running at %s, with %s", p.URL, cmp.Or(p.Config, "no config"))})
		findings = append(findings, a.checkRunningSources(p)...)
	}
	return findings
}

// checkRunningSources finds what a trial server cannot, such as a process that has frozen since it started.
func (a *app) checkRunningSources(running serverRecord) (findings []finding) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	var page *protocol.ToolPage
	c, err := a.connectLocal(running, toManage, client.Options{})
	if err == nil {
		defer c.Close()
		page, err = c.ListTools(ctx, protocol.ToolListParams{Limit: 1})
	}
	if err != nil {
		return []finding{{"server", warning, "its sources were not checked: " + err.Error()}}
	}
	for _, source := range page.Sources {
		if source.State == protocol.SourceDown {
			findings = append(findings, finding{"source " + terminal.Line(source.Name), failing, "down in the server at " + running.URL + ": " + source.Error})
		}
	}
	return findings
}

func (a *app) checkConfig(askModels bool) []finding {
	var found []finding
	config, err := a.serverConfig(a.configPath())
	if err == nil {
		found, err = tryServer(config, func(srv *server.Server) []finding { return checkServer(srv, askModels) })
	}
	if err != nil {
		return []finding{{"config", failing, err.Error()}}
	}
	findings := []finding{{"config", healthy, cmp.Or(a.configPath(), "none, so scripts have only their client's tools")}}
	if config.Webhook != nil && config.PublicURL == "" {
		findings = append(findings, finding{"webhook", warning, "its links may open only on this machine; set publicUrl"})
	}
	return append(findings, found...)
}

func checkServer(srv *server.Server, askModels bool) (findings []finding) {
	ctx := context.Background()
	for _, source := range srv.Sources(ctx) {
		found := finding{"source " + terminal.Line(source.Name), healthy, fmt.Sprint("tools: ", source.Tools)}
		if source.State == protocol.SourceUnlinked {
			found.Detail = "it answers, and each user links an account"
		} else if source.State != protocol.SourceReady {
			found.Status, found.Detail = failing, source.Error
		}
		findings = append(findings, found)
	}
	for _, check := range slices.Concat(srv.CheckStore(ctx), srv.CheckItems(ctx), srv.CheckIssuers(ctx), srv.CheckModels(ctx, askModels)) {
		found := finding{terminal.Line(check.Name), healthy, check.Detail}
		if errors.Is(check.Err, model.ErrNoToolCall) {
			found.Status, found.Detail = warning, check.Err.Error()
		} else if check.Err != nil {
			found.Status, found.Detail = failing, check.Err.Error()
		}
		findings = append(findings, found)
	}
	for _, mistake := range srv.CheckScripts(ctx) {
		findings = append(findings, finding{"saved script", failing, mistake.Error()})
	}
	return findings
}

func checkGuards() []finding {
	guards, err := server.Guards()
	if err != nil {
		return []finding{{"sandbox", failing, err.Error()}}
	}
	var findings []finding
	for _, guard := range guards {
		status := healthy
		if !guard.Active {
			status = warning
		}
		findings = append(findings, finding{"guard " + guard.Name, status, guard.Detail})
	}
	return findings
}

// tryServer starts a server and stops it again. It returns the warnings that it logged, and then what examine found.
func tryServer(config server.Config, examine func(*server.Server) []finding) ([]finding, error) {
	var mu sync.Mutex
	var warnings []finding
	config.Model.SearchByWords = true // make no paid embedding calls
	config.Logger = slog.New(warningLog{show: func(line string) {
		mu.Lock()
		defer mu.Unlock()
		warnings = append(warnings, finding{"config", warning, line})
	}})
	srv, err := server.New(config)
	if err != nil {
		return nil, err
	}
	found := examine(srv)
	err = drain(srv)
	return append(warnings, found...), err
}

func (a *app) configCommand() *cobra.Command {
	return group("config", "Describe the config file; to check one, use doctor", &cobra.Command{
		Use:     "schema",
		Short:   "Print the JSON Schema of the config file, for an editor",
		Example: `  fermata config schema > fermata.schema.json`,
		Args:    takes(0, 0),
		RunE:    func(*cobra.Command, []string) error { return a.printJSON(server.ConfigSchema()) },
	})
}
