// Package cli is the fermata command.
//
// Commands reach executions only through the client package, whether the server is remote,
// running on the data folder, or embedded for the moment. What was asked for goes to
// standard output, and everything else to standard error.
package cli

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/text/terminal"
	"github.com/fermata/fermata/protocol"
)

// An exitStatus is the error of a command that has already printed its message.
type exitStatus int

const (
	exitFailed  exitStatus = 1 // the execution or the check failed
	exitRequest exitStatus = 2 // the command was mistaken, or its request was refused
	exitPaused  exitStatus = 3
)

func (s exitStatus) Error() string { return fmt.Sprint("exit status ", int(s)) }

// An app holds what the commands share: the streams, and the flags that several take.
type app struct {
	stdout, stderr io.Writer

	json       bool
	configFlag string
	dataFlag   string
	serverFlag string
	keyFlag    string
	caFlag     string

	log   logFlags
	notes *slog.Logger // if set, note logs here and not to stderr

	rerun rerun // set by run
}

// Main runs the command that the process's arguments name, and returns its exit status.
func Main() int {
	a := &app{stdout: os.Stdout, stderr: os.Stderr}
	err := a.rootCommand().Execute()
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	a.note("fermata: %s", terminal.Indent(err.Error(), "         "))
	if a.json {
		_ = a.printJSON(map[string]any{"error": protocol.AsError(err, protocol.CodeInvalidRequest)}) // on failure, the error is still on stderr
	}
	return int(exitRequest)
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "fermata",
		Short: "Run an agent's scripts against its tools, with pauses that outlive the process",
		Example: `  echo 'return 6 * 7' | fermata run -
  fermata serve --config fermata.yaml
  fermata executions --status paused`,
		Version:       buildVersion().Version,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(usageError)
	flags := root.PersistentFlags()
	flags.BoolVar(&a.json, "json", false, "print JSON")
	flags.StringVar(&a.configFlag, "config", "", "config `file` (default ./"+defaultConfigFile+", if present)")
	flags.StringVar(&a.dataFlag, "data", "", "data `folder` (default $FERMATA_DATA, or one for the user)")
	root.AddCommand(
		a.addLogFlags(a.serveCommand()), a.addLogFlags(a.mcpCommand()), a.addConnectionFlags(a.runCommand(false)), a.scriptsCommand(),
		a.executionsCommand(), a.approveCommand(), a.denyCommand(),
		a.cancelCommand(), a.linkCommand(), a.toolsCommand(), a.policyCommand(), a.providersCommand(), a.servicesCommand(),
		a.addCommand(), a.removeCommand(), a.installCommand(), a.uninstallCommand(),
		a.consoleCommand(), a.keysCommand(), a.storeCommand(), a.doctorCommand(), a.backupCommand(), a.configCommand(), a.versionCommand(),
	)
	a.addCompletions(root)
	return root
}

// group makes a command that only holds others.
func group(name, short string, members ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: short, Args: takes(0, 0), RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }}
	cmd.AddCommand(members...)
	return cmd
}

func usageError(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w\nUsage: %s\nSee %s --help", err, cmd.UseLine(), cmd.CommandPath())
}

// takes is [cobra.RangeArgs], with the usage line in its error.
func takes(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return usageError(cmd, errors.New("an argument is missing"))
		case len(args) > most:
			return usageError(cmd, fmt.Errorf("unexpected argument %q", args[most]))
		}
		return nil
	}
}

// refuseEmpty refuses any of the named flags that was given an empty value, as by an unset shell variable.
func refuseEmpty(cmd *cobra.Command, names ...string) error {
	for _, name := range names {
		if flag := cmd.Flag(name); flag.Changed && flag.Value.String() == "" {
			return fmt.Errorf("--%s is empty", name)
		}
	}
	return nil
}

// note prints a status message to standard error.
func (a *app) note(format string, args ...any) {
	if a.notes != nil {
		a.notes.Info(fmt.Sprintf(format, args...))
	} else {
		fmt.Fprintf(a.stderr, format+"\n", args...)
	}
}

func (a *app) printJSON(value any) error {
	_, err := fmt.Fprintln(a.stdout, terminal.JSON(codec.MustMarshal(value)))
	return err
}

// print writes a command's result to standard output, as JSON or as the text for a person.
func (a *app) print(result any, text string) error {
	if a.json {
		return a.printJSON(result)
	}
	_, err := fmt.Fprint(a.stdout, text)
	return err
}

// conclude ends a command with its result as JSON or, for a person, with a note.
func (a *app) conclude(result any, format string, args ...any) error {
	if a.json {
		return a.printJSON(result)
	}
	a.note(format, args...)
	return nil
}

// printTable prints rows under header, a space-separated list of column names. With --json it prints listing instead. Each
// cell is made safe for a terminal.
func (a *app) printTable(listing any, ifEmpty, header string, rows [][]string) error {
	if a.json {
		return a.printJSON(listing)
	}
	if len(rows) == 0 {
		a.note("%s", ifEmpty)
		return nil
	}
	table := tabwriter.NewWriter(a.stdout, 0, 0, 2, ' ', 0)
	for _, row := range append([][]string{strings.Fields(header)}, rows...) {
		for i, cell := range row {
			row[i] = terminal.Line(cell)
		}
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	return table.Flush()
}

// noteNextPage says how to continue a listing that has more pages.
func (a *app) noteNextPage(what, cursor string) {
	if cursor != "" && !a.json {
		a.note("For %s, add: --cursor %s", what, terminal.ShellQuote(terminal.Line(cursor)))
	}
}
