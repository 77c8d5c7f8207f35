package cli

import (
	"context"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/fermata/fermata/client"
	"github.com/fermata/fermata/internal/text/terminal"
	"github.com/fermata/fermata/protocol"
)

// completionTimeout is how long a Tab may wait for a server.
const completionTimeout = 2 * time.Second

// A suggester lists shell completions: each is a word, optionally followed by a tab and a description.
// If it fails it lists none, as a shell has no place for an error.
type suggester func(ctx context.Context, args []string) []string

// addCompletions tells the shell what arguments and flags take. Cobra writes the shells' scripts.
func (a *app) addCompletions(root *cobra.Command) {
	paused, every := a.executionIDs(protocol.StatusPaused), a.executionIDs("")
	arguments := map[string][]suggester{
		"approve":         {paused, a.asking(approvalIDs)},
		"deny":            {paused, a.asking(approvalIDs)},
		"cancel":          {a.executionIDs(protocol.StatusPaused, protocol.StatusRunning)},
		"executions show": {every},
		"link":            {a.sourceNames},
		"tools list":      {a.sourceNames},
		"tools describe":  slices.Repeat([]suggester{a.toolNames}, protocol.MaxPageSize),
		"policy explain":  {a.toolNames},
		"scripts save":    {a.executionIDs(protocol.StatusSuccess)},
		"keys revoke":     {a.asking(keyIDs)},
	}
	flags := map[string]suggester{
		"status":      words("running", "paused", "success", "error", "timeout", "cancelled"),
		"permissions": words("execute", "approve", "register", "act-as", "monitor", "admin"),
		"log-level":   words("debug", "info", "warn", "error"),
		"log-format":  words("text", "json"),
		"source":      a.sourceNames, "sources": a.sourceNames,
		"execution": paused, "continue": every,
	}
	var visit func(cmd *cobra.Command)
	visit = func(cmd *cobra.Command) {
		if !strings.Contains(cmd.Use, "FILE") && cmd.ValidArgsFunction == nil {
			places := arguments[strings.TrimPrefix(cmd.CommandPath(), root.Name()+" ")]
			cmd.ValidArgsFunction = a.completer(func(ctx context.Context, args []string) []string {
				if len(args) >= len(places) {
					return nil
				}
				return places[len(args)](ctx, args)
			})
		}
		for name, suggest := range flags {
			if cmd.Flags().Lookup(name) != nil {
				_ = cmd.RegisterFlagCompletionFunc(name, a.completer(suggest)) // fails only for an unknown flag
			}
		}
		for _, child := range cmd.Commands() {
			visit(child)
		}
	}
	visit(root)
	_ = root.MarkPersistentFlagFilename("config", "yaml", "yml", "json", "jsonc") // fails only for an unknown flag
	_ = root.MarkPersistentFlagDirname("data")
}

// completer adapts a suggester to cobra. It silences the command's notes, which would garble the shell's line.
func (a *app) completer(suggest suggester) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) (matches []string, _ cobra.ShellCompDirective) {
		a.stderr = io.Discard
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		earlierItems := typed[:strings.LastIndexByte(typed, ',')+1]
		for _, suggestion := range suggest(ctx, args) {
			word, about, _ := strings.Cut(suggestion, "\t")
			if word = earlierItems + word; strings.HasPrefix(word, typed) && word == terminal.Line(word) {
				matches = append(matches, strings.TrimSuffix(word+"\t"+terminal.Shorten(about, maxDescriptionWidth), "\t"))
			}
		}
		return matches, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
	}
}

func words(choices ...string) suggester {
	return func(context.Context, []string) []string { return choices }
}

// asking makes a suggester that queries a server. It loads no sources, since pressing Tab should start no program.
func (a *app) asking(list func(context.Context, *connection, []string) []string) suggester {
	return func(ctx context.Context, args []string) []string {
		c, err := a.connect(toManage, client.Options{})
		if err != nil {
			return nil
		}
		defer a.disconnect(c)
		return list(ctx, c, args)
	}
}

func (a *app) executionIDs(statuses ...protocol.Status) suggester {
	return a.asking(func(ctx context.Context, c *connection, _ []string) (ids []string) {
		for _, status := range statuses {
			if page, err := c.List(ctx, protocol.ListParams{Status: status}); err == nil {
				for _, x := range page.Executions {
					ids = append(ids, x.ID+"\t"+string(x.Status)+" "+x.Detail)
				}
			}
		}
		return ids
	})
}

func approvalIDs(ctx context.Context, c *connection, args []string) (ids []string) {
	if x, err := c.Get(ctx, args[0]); err == nil {
		for _, callback := range approvalsOf(x) {
			ids = append(ids, callback.ID)
		}
	}
	return ids
}

func keyIDs(ctx context.Context, c *connection, _ []string) (ids []string) {
	if list, err := c.ListKeys(ctx, protocol.ListKeysParams{}); err == nil {
		for _, key := range list.Keys {
			ids = append(ids, key.ID+"\t"+key.User+" "+key.Name)
		}
	}
	return ids
}

func (a *app) sourceNames(ctx context.Context, _ []string) []string {
	sources, _ := a.knownTools(ctx)
	return sources
}

func (a *app) toolNames(ctx context.Context, _ []string) []string {
	sources, tools := a.knownTools(ctx)
	return append(sources, tools...)
}

// knownTools lists the config's sources and a running server's tools, whichever are available.
func (a *app) knownTools(ctx context.Context) (sources, tools []string) {
	config, _ := a.serverConfig(a.configPath())
	sources = slices.Collect(maps.Keys(config.Sources))
	tools = a.asking(func(ctx context.Context, c *connection, _ []string) (names []string) {
		if page, err := c.ListTools(ctx, protocol.ToolListParams{Limit: protocol.MaxPageSize}); err == nil {
			for _, source := range page.Sources {
				sources = append(sources, source.Name)
			}
			for _, tool := range page.Tools {
				names = append(names, tool.Name+"\t"+tool.Description)
			}
		}
		return names
	})(ctx, nil)
	slices.Sort(sources)
	return slices.Compact(sources), tools
}
