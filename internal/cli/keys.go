package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/fermata/fermata/internal/schema/spelling"
	"github.com/fermata/fermata/internal/text/terminal"
	"github.com/fermata/fermata/protocol"
	"github.com/fermata/fermata/server"
)

func (a *app) keysCommand() *cobra.Command {
	return group("keys", "Create, list and revoke API keys, and rotate the server's secret",
		a.addConnectionFlags(a.createKeyCommand()), a.addConnectionFlags(a.listKeysCommand()),
		a.addConnectionFlags(a.revokeKeyCommand()), a.rotateSecretCommand(),
	)
}

func (a *app) createKeyCommand() *cobra.Command {
	var params protocol.CreateKeyParams
	var permissions []string
	var expires time.Duration
	cmd := &cobra.Command{
		Use:   "create --user NAME",
		Short: "Make an API key, and print it this once",
		Long: `Make an API key, and print it this once.

With the data folder's own key, a key that could answer approvals is confirmed on the terminal:
one with approve, admin or act-as, or one that executes as the user admin. Unattended use needs
an explicit key.`,
		Example: "  fermata keys create --user ada --permissions execute,approve --sources shop --expires 720h",
		Args:    takes(0, 0),
		PreRunE: func(cmd *cobra.Command, _ []string) error {
			switch {
			case params.User == "":
				return usageError(cmd, errors.New("--user is missing"))
			case cmd.Flags().Changed("expires") && expires <= 0:
				return usageError(cmd, errors.New("--expires must be above zero"))
			}
			return nil
		},
		RunE: a.withClient(toManage, func(cmd *cobra.Command, c *connection, _ []string) error {
			params.Permissions, params.Sources = listed[protocol.Permission](permissions), listed[string](params.Sources)
			if expires > 0 {
				params.ExpiresAt = time.Now().Add(expires).UnixMilli()
			}
			if err := a.confirmKey(cmd.Context(), params); err != nil {
				return err
			}
			created, err := c.CreateKey(cmd.Context(), params)
			if err != nil {
				return err
			}
			defer a.warnOfUnknownSources(cmd.Context(), c, params.Sources) // deferred, so that the key is shown first
			if a.json {
				return a.printJSON(created)
			}
			a.note("Created %s for %s. The key is shown only this once.", terminal.Line(created.ID), terminal.Line(created.User))
			_, err = fmt.Fprintln(a.stdout, terminal.Line(created.Key))
			return err
		}),
	}
	flags := cmd.Flags()
	flags.StringVar(&params.User, "user", "", "the `name` of the user that it stands for")
	flags.StringSliceVar(&permissions, "permissions", []string{"execute"}, "a `list` out of execute, approve, register, act-as, monitor and admin")
	flags.StringSliceVar(&params.Sources, "sources", nil, "a `list` of the only sources, or tools such as desk.nightly, that it may use (default all)")
	flags.StringVar(&params.Name, "name", "", "a `label` that says what it is for")
	flags.DurationVar(&expires, "expires", 0, "how long it lasts, such as 720h (default for ever)")
	return cmd
}

// confirmKey asks at the terminal before the data folder's own key creates a key that can approve calls.
func (a *app) confirmKey(ctx context.Context, params protocol.CreateKeyParams) error {
	holder := protocol.Caller{Permissions: params.Permissions}
	// A key that executes as a user can also approve that user's calls, and this command's user is admin.
	answersScripts := holder.Can(protocol.PermissionActAs) || params.User == "admin" && holder.Can(protocol.PermissionExecute)
	if a.explicitKey() != "" || !holder.Can(protocol.PermissionApprove) && !answersScripts {
		return nil
	}
	prompt, err := confirm(ctx, "this key could answer approvals, so a person must confirm it",
		terminal.Line(fmt.Sprintf("Create a key for %q with %s? Whoever holds it can answer approvals.", params.User, permissionList(params.Permissions))))
	if err == nil {
		prompt.Close()
	}
	return err
}

func permissionList(permissions []protocol.Permission) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(permissions), "[]"), " ", ",")
}

// warnOfUnknownSources only warns, since a source may be added or register later.
func (a *app) warnOfUnknownSources(ctx context.Context, c *connection, names []string) {
	var configured []string
	if c.embedded != nil && len(names) > 0 { // the embedded server was started without the config's sources
		config, err := a.serverConfig(a.configPath())
		if err != nil {
			a.note("Warning: --sources is not checked, as the config does not load: %s", terminal.Line(err.Error()))
			return
		}
		configured = slices.Collect(maps.Keys(config.Sources))
	}
	for _, name := range names {
		if name, _, _ = strings.Cut(name, "."); slices.Contains(configured, name) || name == protocol.AgentsSource || name == protocol.CustomSource {
			continue
		}
		ctx, cancel := context.WithTimeout(ctx, noticeableWait) // a listing waits for a source that is loading
		_, err := c.ListTools(ctx, protocol.ToolListParams{Source: name, Limit: 1})
		if cancel(); protocol.CodeOf(err) != protocol.CodeNotFound {
			continue
		}
		hint := protocol.AsError(err, "").Hint
		if near := spelling.Nearest(name, configured, 3); len(near) > 0 {
			hint = "Did you mean " + strings.Join(near, " or ") + "?"
		}
		a.note("Warning: no source is named %q now. %s", name, terminal.Line(hint))
	}
}

// listed trims a flag's items. It keeps an empty list distinct from nil, since nil may mean "all".
func listed[T ~string](items []string) []T {
	if items == nil {
		return nil
	}
	trimmed := make([]T, len(items))
	for i, item := range items {
		trimmed[i] = T(strings.TrimSpace(item))
	}
	return trimmed
}

func (a *app) listKeysCommand() *cobra.Command {
	var params protocol.ListKeysParams
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the stored API keys, oldest first",
		Args:  takes(0, 0),
		RunE: request(a, toManage, a.printKeys, func(ctx context.Context, c *connection, _ []string) (*protocol.KeyList, error) {
			return c.ListKeys(ctx, params)
		}),
	}
	cmd.Flags().StringVar(&params.User, "user", "", "only those of the user with this `name`")
	return cmd
}

func (a *app) printKeys(list *protocol.KeyList) error {
	var rows [][]string
	for _, key := range list.Keys {
		rows = append(rows, []string{key.ID, key.User, permissionList(key.Permissions), cmp.Or(strings.Join(key.Sources, ","), "(all)"), localTime(key.CreatedAt), keyStatus(key), key.Name})
	}
	return a.printTable(list, "No keys.", "ID USER PERMISSIONS SOURCES CREATED STATUS NAME", rows)
}

func keyStatus(key protocol.KeyInfo) string {
	switch {
	case key.RevokedAt != 0:
		return "revoked"
	case key.ExpiresAt == 0:
		return "active"
	case key.ExpiresAt <= time.Now().UnixMilli():
		return "expired"
	}
	return "active until " + localTime(key.ExpiresAt)
}

func (a *app) revokeKeyCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "revoke ID",
		Short: "End an API key, with its sessions and connections",
		Args:  takes(1, 1),
		RunE: a.withClient(toManage, func(cmd *cobra.Command, c *connection, args []string) error {
			key, err := c.RevokeKey(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			return a.conclude(key, "Revoked %s of %s.", terminal.Line(key.ID), terminal.Line(key.User))
		}),
	}
}

func (a *app) rotateSecretCommand() *cobra.Command {
	var discard bool
	cmd := &cobra.Command{
		Use:   "rotate-secret",
		Short: "Seal the stored credentials with a new secret",
		Long: `Seal the stored credentials with a new secret. API keys go on working; sessions end.

If the secret is the data folder's own, stop the folder's servers, and this makes a new one.
If it is $FERMATA_SECRET, set that to a new one and $FERMATA_SECRET_PREVIOUS to the old one,
restart the servers with both, and then run this with both.`,
		Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			config, err := a.serverConfig("")
			if err != nil {
				return err
			}
			done, err := server.RotateSecret(cmd.Context(), config, discard)
			if err != nil {
				return err
			}
			return a.conclude(done, "The secret is rotated, and the old one is no longer needed. Credentials sealed anew: %d; discarded: %d.", done.Resealed, done.Discarded)
		},
	}
	cmd.Flags().BoolVar(&discard, "discard-unreadable", false, "delete the credentials that were sealed with a secret that is lost")
	return cmd
}
