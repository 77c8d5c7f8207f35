package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fermata/fermata/client"
	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/text/terminal"
	"github.com/fermata/fermata/protocol"
)

type linkFlags struct {
	protocol.LinkParams
	code, execution string
	remove          bool
}

func (f *linkFlags) check(cmd *cobra.Command) error {
	for _, name := range []string{"device", "scope", "remove", "execution"} {
		if cmd.Flags().Changed(name) && f.Source == "" {
			return fmt.Errorf("--%s needs a SOURCE", name)
		}
	}
	if err := refuseEmpty(cmd, "code", "execution"); err != nil {
		return err
	}
	switch begins := f.Device || len(f.Scopes) > 0; {
	case f.remove && (begins || f.code != "" || f.execution != ""):
		return errors.New("--remove goes with a SOURCE alone")
	case f.code != "" && begins:
		return errors.New("--code finishes a link, so it takes no --device or --scope")
	}
	return nil
}

func (a *app) linkCommand() *cobra.Command {
	var flags linkFlags
	cmd := &cobra.Command{
		Use:   "link [SOURCE]",
		Short: "Link your account at a source that takes OAuth, or list your accounts",
		Long: `Link your account at a source that takes OAuth. It prints an address to open in a browser on this
machine, and waits for your consent. With no SOURCE, it lists your accounts.`,
		Example: `  fermata link crm --scope notes:write
  fermata link crm --device
  fermata link crm --remove`,
		Args: takes(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				flags.Source = args[0]
			}
			if err := flags.check(cmd); err != nil {
				return usageError(cmd, err)
			}
			return a.link(flags)
		},
	}
	cmd.Flags().BoolVar(&flags.Device, "device", false, "use the device flow, for a machine with no browser")
	cmd.Flags().StringSliceVar(&flags.Scopes, "scope", nil, "`scopes` to ask for, besides the source's own")
	cmd.Flags().StringVar(&flags.code, "code", "", "finish a link with the one-time `code` that your browser showed")
	cmd.Flags().StringVar(&flags.execution, "execution", "", "then follow the execution with this `ID`, which waits for the account")
	cmd.Flags().BoolVar(&flags.remove, "remove", false, "unlink the account, and revoke its tokens")
	return a.addConnectionFlags(cmd)
}

func (a *app) link(flags linkFlags) error {
	ctx := a.untilEither("stopping", "draining")
	c, err := a.connect(toContinue, client.Options{OnEvent: terminal.NewFeed(a.stderr).Show})
	if err != nil {
		return err
	}
	defer a.disconnect(c)
	if flags.Source == "" && flags.code == "" {
		return a.listAccounts(ctx, c)
	}
	if flags.execution != "" {
		return a.linkAndFollow(ctx, c, flags)
	}
	account, err := a.changeAccount(ctx, c, flags)
	if err == nil && a.json {
		return a.printJSON(account)
	}
	return err
}

func (a *app) changeAccount(ctx context.Context, c *connection, flags linkFlags) (account *protocol.Account, err error) {
	done := "Linked"
	switch {
	case flags.remove:
		done = "Unlinked"
		account, err = c.Unlink(ctx, flags.Source)
	case flags.code != "":
		account, err = c.Confirm(ctx, protocol.ConfirmParams{Code: strings.TrimSpace(flags.code)})
	default:
		if account, err = a.consent(ctx, c, flags.LinkParams); err != nil && ctx.Err() != nil {
			err = protocol.Errorf(protocol.CodeNotLinked, "stopped before %s was linked", flags.Source)
		}
		return account, err
	}
	if err == nil {
		a.note("%s your account at %s.", done, terminal.Line(account.Source))
		if account.Unrevoked {
			a.note("The provider did not revoke its tokens. Remove Fermata's access in your settings there.")
		}
	}
	return account, err
}

// linkAndFollow links an account with the scopes that an execution waits for, if any, and then follows the execution.
func (a *app) linkAndFollow(ctx context.Context, c *connection, flags linkFlags) error {
	x, err := c.Get(ctx, flags.execution)
	if err != nil {
		return err
	}
	var retries []protocol.Answer
	for _, callback := range x.Callbacks {
		if link, ok := asLink(callback); ok && link.Source == flags.Source {
			flags.Scopes, retries = append(flags.Scopes, link.Scopes...), append(retries, protocol.Answer{ID: callback.ID})
		}
	}
	if len(retries) > 0 {
		flags.Scopes = slices.Compact(slices.Sorted(slices.Values(flags.Scopes)))
		if _, err := a.changeAccount(ctx, c, flags); err != nil {
			return err
		}
	}
	if x, err = c.Resume(ctx, x.ID, retries...); err != nil && ctx.Err() != nil {
		return a.reportAfterSignal(c, flags.execution, context.Cause(ctx))
	} else if err != nil {
		return err
	}
	return a.report(ctx, c, x)
}

func (a *app) listAccounts(ctx context.Context, c *connection) error {
	list, err := c.Accounts(ctx)
	if err != nil {
		return err
	}
	var rows [][]string
	for _, account := range list.Accounts {
		linked := "no"
		if account.Linked {
			linked = localTime(account.LinkedAt)
		}
		rows = append(rows, []string{account.Source, linked, strings.Join(account.Scopes, " ")})
	}
	return a.printTable(list, "No source takes OAuth.", "SOURCE LINKED SCOPES", rows)
}

func asLink(callback protocol.Callback) (link protocol.Link, ok bool) {
	ok = callback.Type == protocol.CallbackOAuth && codec.Unmarshal(callback.Payload, &link) == nil
	return link, ok
}

// unlinkedSources are those at which callbacks wait for an account, each once.
func unlinkedSources(callbacks []protocol.Callback) (sources []string) {
	for _, callback := range callbacks {
		if link, ok := asLink(callback); ok && !slices.Contains(sources, link.Source) {
			sources = append(sources, link.Source)
		}
	}
	return sources
}
