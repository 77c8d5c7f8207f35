package cli

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fermata/fermata/internal/text/terminal"
	"github.com/fermata/fermata/protocol"
)

func (a *app) scriptsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "scripts",
		Short: "List the saved scripts, with their next and last runs",
		Example: `  fermata scripts save ID desk.nightly
  fermata run desk.nightly
  fermata scripts suspend desk.nightly`,
		Args: takes(0, 0),
		RunE: request(a, toExplore, a.printScripts, func(ctx context.Context, c *connection, _ []string) (*protocol.ScriptList, error) {
			return c.ListScripts(ctx, protocol.ListScriptsParams{})
		}),
	}
	run := a.runCommand(true)
	run.Use, run.Short, run.Long, run.Example = "run NAME", "Run a saved script now, as fermata run does", "", ""
	cmd.AddCommand(
		a.saveScriptCommand(), run, a.removeScriptCommand(),
		a.suspendCommand("suspend", "Stop a script's schedule and hook; open runs carry on", true),
		a.suspendCommand("resume", "Start a script's schedule and hook again", false),
	)
	return a.addConnectionFlags(cmd)
}

func (a *app) printScripts(list *protocol.ScriptList) error {
	var rows [][]string
	for _, s := range list.Scripts {
		starts, next, last, allow := []string{}, "-", "-", []string{}
		if s.Cron != "" {
			starts = append(starts, s.Cron+" ("+s.Timezone+")")
		}
		if s.Hook != "" {
			starts = append(starts, "POST "+s.Hook)
		}
		if s.Suspended {
			next = "suspended"
		} else if s.NextRun > 0 {
			next = localTime(s.NextRun)
		}
		if run := s.LastRun; run != nil {
			last = fmt.Sprint(localTime(run.CreatedAt), " ", run.Status, " ", run.ID)
		}
		for _, right := range s.Allow {
			allow = append(allow, right.String())
		}
		rows = append(rows, []string{s.Name, cmp.Or(strings.Join(starts, ", "), "-"), next, last, cmp.Or(strings.Join(allow, ", "), "-")})
		for _, problem := range s.Problems {
			defer a.note("Warning: %s", terminal.Line(problem))
		}
	}
	return a.printTable(list, "No saved scripts. Make one with: fermata scripts save EXECUTION NAME", "NAME TRIGGERS NEXT LAST ALLOW", rows)
}

func (a *app) suspendCommand(verb, short string, suspended bool) *cobra.Command {
	return &cobra.Command{
		Use: verb + " NAME", Short: short, Args: takes(1, 1),
		RunE: a.withClient(toExplore, func(cmd *cobra.Command, c *connection, args []string) error {
			script, err := c.SuspendScript(cmd.Context(), protocol.SuspendScriptParams{Name: args[0], Suspended: suspended})
			if err != nil {
				return err
			} else if suspended {
				return a.conclude(script, "%s is suspended. Its ticks are skipped, and its deliveries refused.", terminal.Line(script.Name))
			}
			return a.conclude(script, "%s is resumed.", terminal.Line(script.Name))
		}),
	}
}

func (a *app) removeScriptCommand() *cobra.Command {
	var user string
	cmd := &cobra.Command{
		Use: "remove NAME", Short: "Delete a script of the source custom", Args: takes(1, 1),
		RunE: a.withClient(toExplore, func(cmd *cobra.Command, c *connection, args []string) error {
			script, err := c.RemoveScript(cmd.Context(), protocol.RemoveScriptParams{Name: args[0], User: user})
			if err != nil {
				return err
			}
			return a.conclude(script, "%s is removed.", terminal.Line(script.Name))
		}),
	}
	cmd.Flags().StringVar(&user, "user", "", "the `user` whose script it is (default: the key's)")
	return cmd
}

// mayNameScript reports whether the name of a file that is missing could be that of a saved script.
func mayNameScript(name string) bool {
	return strings.Contains(name, ".") && !strings.ContainsAny(name, `/\`) &&
		!slices.Contains([]string{".js", ".mjs", ".cjs", ".ts", ".mts", ".cts"}, strings.ToLower(filepath.Ext(name)))
}

// callOf returns the code that runs a saved script, if there is one of that name.
func (c *connection) callOf(ctx context.Context, name string) (string, error) {
	if _, err := c.ListScripts(ctx, protocol.ListScriptsParams{Name: name}); protocol.CodeOf(err) == protocol.CodeNotFound {
		return "", protocol.Errorf(protocol.CodeNotFound, "there is no file or saved script %q", name).WithHint("%s", protocol.AsError(err, "").Hint)
	} else if err != nil {
		return "", err
	}
	return protocol.CallOf(name), nil
}
