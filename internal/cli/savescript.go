package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fermata/fermata/internal/config/edit"
	"github.com/fermata/fermata/internal/text/terminal"
	"github.com/fermata/fermata/protocol"
)

func (a *app) saveScriptCommand() *cobra.Command {
	var params protocol.SaveScriptParams
	var allow []string
	cmd := &cobra.Command{
		Use:   "save EXECUTION NAME",
		Short: "Make a saved script of a successful execution",
		Long: `Make a saved script of a successful execution.

A NAME such as desk.nightly writes nightly.ts beside the config, and adds it there, where it can
be given a schedule or a hook. A NAME with no dot is kept in the store, as custom.NAME.

The command proposes that the script may call, unasked, the tools that the execution called.
With no terminal to ask on, the script gets only the rights that --allow names.`,
		Example: `  fermata scripts save ID desk.nightly
  fermata scripts save ID refunds --allow shop.listOrders --allow 'shop.refund when args.amount <= 20'`,
		Args: takes(2, 2),
		RunE: a.withClient(toExplore, func(cmd *cobra.Command, c *connection, args []string) error {
			params.ExecutionID, params.Name = args[0], args[1]
			for _, text := range allow {
				tool, when, _ := strings.Cut(text, " when ")
				params.Allow = append(params.Allow, protocol.Right{Tool: strings.TrimSpace(tool), When: strings.TrimSpace(when)})
			}
			return a.saveScript(cmd.Context(), c, params)
		}),
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&allow, "allow", nil, "a `right`, in place of the proposal: TOOL, or 'TOOL when CONDITION'; may be repeated")
	flags.StringVar(&params.Description, "description", "", "`text` that search and declarations show")
	flags.StringVar(&params.User, "user", "", "the `user` whose script custom.NAME becomes (default: the key's)")
	flags.BoolVar(&params.Replace, "replace", false, "take the place of custom.NAME")
	return cmd
}

func (a *app) saveScript(ctx context.Context, c *connection, params protocol.SaveScriptParams) (err error) {
	source, _, dotted := strings.Cut(params.Name, ".")
	inConfig := dotted && source != protocol.CustomSource
	if inConfig && (params.Replace || params.User != "") {
		return errors.New("--replace and --user are for a NAME with no dot; a script of the config is changed in its file")
	}
	trial := params
	trial.DryRun = true
	script, err := c.SaveScript(ctx, trial)
	if err != nil {
		return err
	}
	proposed := script.Allow
	if inConfig {
		script.Name, script.Removable = params.Name, false
	}
	if params.Allow, err = a.reviewRights(ctx, script, len(params.Allow) > 0); err != nil {
		return err
	}
	if script.Allow = params.Allow; inConfig {
		err = a.addScript(script)
	} else {
		script, err = c.SaveScript(ctx, params)
	}
	if err != nil {
		return err
	}
	if len(params.Allow) == 0 && len(proposed) > 0 {
		a.noteProposal(proposed, inConfig)
	}
	return a.conclude(script, "Saved. Run it with: %s", a.commandLine("run", script.Name))
}

// reviewRights returns the rights to give. Rights approve calls in advance, so a person confirms them unless --allow and
// an explicit key are both given.
func (a *app) reviewRights(ctx context.Context, script *protocol.SavedScript, named bool) ([]protocol.Right, error) {
	if len(script.Allow) == 0 || named && a.explicitKey() != "" {
		return script.Allow, nil
	}
	prompt, err := openPrompt("rights approve calls in advance, so a person must confirm them")
	if err != nil && named {
		return nil, err
	} else if err != nil {
		return nil, nil //nolint:nilerr // no terminal, so nobody can accept the proposal
	}
	defer prompt.Close()
	question := fmt.Sprintf("\n    %s\n\n", terminal.Indent(strings.TrimSpace(script.Code), "    "))
	for _, right := range script.Allow {
		question += "  allow: " + terminal.Line(right.String()) + "\n"
	}
	switch {
	case prompt.Confirm(ctx, question+"Let "+terminal.Line(script.Name)+" make these calls unasked, for whoever may run it?"):
		return script.Allow, nil
	case named:
		return nil, exitFailed
	}
	return nil, nil
}

func (a *app) noteProposal(proposed []protocol.Right, inConfig bool) {
	var tools []string
	for _, right := range proposed {
		tools = append(tools, terminal.Line(right.Tool))
	}
	const problem = "It has no rights, so its writes wait for approval. To let it make its calls unasked,"
	if inConfig {
		a.note("%s give it this in the config:\n  allow: [%s]", problem, strings.Join(tools, ", "))
		return
	}
	flags := "--replace"
	for _, tool := range tools {
		flags += " --allow " + terminal.ShellQuote(tool)
	}
	a.note("%s an admin saves it again with:\n  %s", problem, flags)
}

func (a *app) addScript(script *protocol.SavedScript) error {
	sources, err := edit.OpenSources(a.configTarget())
	if err != nil {
		return err
	}
	file, err := sources.AddScript(script)
	if err != nil {
		return err
	}
	a.note("Wrote %s, and added it to %s.", file, a.configTarget())
	return a.requestReload()
}
