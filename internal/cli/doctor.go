package cli

import (
	"cmp"
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"slices"
	"sync"

	"github.com/spf13/cobra"

	"github.com/fermata/fermata/internal/terminal"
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
	return &cobra.Command{
		Use:   "doctor",
		Short: "Check the config, the data folder and the sandbox's guards",
		Args:  takes(0, 0),
		RunE: func(*cobra.Command, []string) error {
			findings := slices.Concat(
				[]finding{{"version", healthy, buildVersion().String()}},
				a.checkDataFolder(), a.checkConfig(), checkGuards(),
			)
			if err := a.printFindings(findings); err != nil {
				return err
			}
			if slices.ContainsFunc(findings, func(f finding) bool { return f.Status == failing }) {
				return exitFailed
			}
			return nil
		},
	}
}

func (a *app) printFindings(findings []finding) error {
	if a.json {
		return a.printJSON(map[string]any{"checks": findings})
	}
	for _, f := range findings {
		if _, err := fmt.Fprintf(a.stdout, "%-4s  %-20s %s\n", f.Status, f.Name, terminal.Indent(f.Detail, fmt.Sprintf("%27s", ""))); err != nil {
			return err
		}
	}
	return nil
}

// tryServer starts and stops one, which loads the sources and opens the store and the keys.
func (a *app) tryServer(configPath string) (config server.Config, warnings []string, err error) {
	if config, err = a.serverConfig(configPath); err != nil {
		return config, nil, err
	}
	var mu sync.Mutex
	config.Logger = slog.New(warningLog{show: func(line string) {
		mu.Lock()
		defer mu.Unlock()
		warnings = append(warnings, line)
	}})
	srv, err := server.New(config)
	if err == nil {
		err = drain(srv)
	}
	return config, warnings, err
}

func (a *app) checkDataFolder() []finding {
	const name = "data folder"
	config, _, err := a.tryServer("")
	if err != nil {
		return []finding{{name, failing, err.Error()}}
	}
	dir := config.DataDir
	findings := []finding{{name, healthy, dir}}
	if info, err := os.Stat(dir); err == nil && info.Mode().Perm()&0o077 != 0 && runtime.GOOS != "windows" {
		findings[0] = finding{name, warning, fmt.Sprintf("other users may look into it; run: chmod 700 %s", shellQuote(dir))}
	}
	running, err := runningServers(dir)
	if err != nil {
		return append(findings, finding{"server", failing, err.Error()})
	}
	for _, p := range running {
		findings = append(findings, finding{"server", healthy, fmt.Sprintf("running at %s, with %s", p.URL, cmp.Or(p.Config, "no config"))})
	}
	return findings
}

func (a *app) checkConfig() []finding {
	const name = "config"
	path, err := a.configPath()
	if err != nil {
		return []finding{{name, failing, err.Error()}}
	}
	if path == "" {
		return []finding{{name, healthy, "none, so scripts have only their client's tools"}}
	}
	config, warnings, err := a.tryServer(path)
	if err != nil {
		return []finding{{name, failing, err.Error()}}
	}
	findings := []finding{{name, healthy, fmt.Sprintf("%s; sources loaded: %d", path, len(config.Sources))}}
	for _, line := range warnings {
		findings = append(findings, finding{name, warning, line})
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
