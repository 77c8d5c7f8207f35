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
type suggester func(ctx context.Context, args []string) ([]string, error)

// addCompletions tells the shell what arguments and flags take. Cobra writes the shells' scripts.
func (a *app) addCompletions(root *cobra.Command) {
	paused, every := a.executionIDs(protocol.StatusPaused), a.executionIDs("")
	arguments := map[string][]suggester{
		"approve": {paused, a.callbackIDs}, "deny": {paused, a.callbackIDs},
		"cancel":          {a.executionIDs(protocol.StatusPaused, protocol.StatusRunning)},
		"executions show": {every},
		"link":            {a.sourceNames},
		"tools list":      {a.sourceNames},
		"tools describe":  slices.Repeat([]suggester{a.toolNames}, protocol.MaxPageSize),
		"policy explain":  {a.toolNames},
		"scripts save":    {a.executionIDs(protocol.StatusSuccess)},
		"keys revoke":     {a.keyIDs},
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
			cmd.ValidArgsFunction = a.completer(func(ctx context.Context, args []string) ([]string, error) {
				if len(args) >= len(places) {
					return nil, nil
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
	_ = root.MarkPersistentFlagFilename("config", "yaml", "yml", "json", "jsonc") // likewise
	_ = root.MarkPersistentFlagDirname("data")
}

// completer adapts a suggester to cobra. On an error it prints and suggests nothing.
func (a *app) completer(suggest suggester) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) (matches []string, _ cobra.ShellCompDirective) {
		a.stderr = io.Discard
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		suggestions, _ := suggest(ctx, args)
		earlierItems := typed[:strings.LastIndexByte(typed, ',')+1]
		for _, suggestion := range suggestions {
			word, about, _ := strings.Cut(suggestion, "\t")
			if word = earlierItems + word; strings.HasPrefix(word, typed) && word == terminal.Line(word) {
				matches = append(matches, strings.TrimSuffix(word+"\t"+terminal.Shorten(about, maxDescriptionWidth), "\t"))
			}
		}
		return matches, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
	}
}

func words(choices ...string) suggester {
	return func(context.Context, []string) ([]string, error) { return choices, nil }
}

// asking makes a suggester that queries a server. It loads no sources, since pressing Tab should start no program.
func (a *app) asking(list func(*client.Client) ([]string, error)) ([]string, error) {
	c, err := a.connect(toManage, client.Options{})
	if err != nil {
		return nil, err
	}
	defer a.disconnect(c)
	return list(c.Client)
}

func (a *app) executionIDs(statuses ...protocol.Status) suggester {
	return func(ctx context.Context, _ []string) ([]string, error) {
		return a.asking(func(c *client.Client) (ids []string, _ error) {
			for _, status := range statuses {
				page, err := c.List(ctx, protocol.ListParams{Status: status})
				if err != nil {
					return nil, err
				}
				for _, x := range page.Executions {
					ids = append(ids, x.ID+"\t"+string(x.Status)+" "+x.Detail)
				}
			}
			return ids, nil
		})
	}
}

func (a *app) callbackIDs(ctx context.Context, args []string) ([]string, error) {
	return a.asking(func(c *client.Client) (ids []string, _ error) {
		x, err := c.Get(ctx, args[0])
		if err != nil {
			return nil, err
		}
		for _, callback := range x.Callbacks {
			if callback.Type == protocol.CallbackApproval {
				ids = append(ids, callback.ID)
			}
		}
		return ids, nil
	})
}

func (a *app) keyIDs(ctx context.Context, _ []string) ([]string, error) {
	return a.asking(func(c *client.Client) (ids []string, _ error) {
		list, err := c.ListKeys(ctx, protocol.ListKeysParams{})
		if err != nil {
			return nil, err
		}
		for _, key := range list.Keys {
			ids = append(ids, key.ID+"\t"+key.User+" "+key.Name)
		}
		return ids, nil
	})
}

func (a *app) sourceNames(ctx context.Context, _ []string) ([]string, error) {
	sources, _ := a.knownTools(ctx)
	return sources, nil
}

func (a *app) toolNames(ctx context.Context, _ []string) ([]string, error) {
	sources, tools := a.knownTools(ctx)
	return append(sources, tools...), nil
}

// knownTools lists the config's sources and a running server's tools, whichever are available.
func (a *app) knownTools(ctx context.Context) (sources, tools []string) {
	if path, err := a.configPath(); err == nil {
		config, _ := a.serverConfig(path)
		sources = slices.Collect(maps.Keys(config.Sources))
	}
	tools, _ = a.asking(func(c *client.Client) (names []string, _ error) {
		page, err := c.ListTools(ctx, protocol.ToolListParams{Limit: protocol.MaxPageSize})
		if err != nil {
			return nil, err
		}
		for _, source := range page.Sources {
			sources = append(sources, source.Name)
		}
		for _, tool := range page.Tools {
			names = append(names, tool.Name+"\t"+tool.Description)
		}
		return names, nil
	})
	slices.Sort(sources)
	return slices.Compact(sources), tools
}
