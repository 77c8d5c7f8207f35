package cli

import (
	"maps"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/fermata/fermata/client"
	"github.com/fermata/fermata/internal/auth"
	"github.com/fermata/fermata/internal/text/terminal"
	"github.com/fermata/fermata/server"
)

func (a *app) storeCommand() *cobra.Command {
	return group("store", "Look after the database", &cobra.Command{
		Use:   "move",
		Short: "Move the data folder's SQLite database into the config's PostgreSQL store",
		Long: `Move the data folder's SQLite database into the config's PostgreSQL store, which must be empty.

Stop the folder's servers first. Paused executions, keys, accounts and sessions all go along,
and are read back before the move is committed. If it is cut short, run it again.
The folder's database is only read, but no server will open it afterwards.`,
		Args: takes(0, 0),
		RunE: a.moveStore,
	}, &cobra.Command{
		Use:   "restored",
		Short: "Tell a restored dump, or a copied data folder, that it is a copy",
		Long: `Tell a restored dump of PostgreSQL, or a copied data folder, that it is a copy. Run it before any server starts.

Its open executions then ask before each write, since the original may have sent that already.
A file that "fermata backup" made needs none of this.`,
		Args: takes(0, 0),
		RunE: a.markRestored,
	}, &cobra.Command{
		Use:   "discard-damaged",
		Short: "Delete the damaged keys, agents and other items that doctor lists",
		Args:  takes(0, 0),
		RunE:  a.discardDamaged,
	})
}

func (a *app) moveStore(cmd *cobra.Command, _ []string) error {
	config, err := a.serverConfig(a.configPath())
	if err != nil {
		return err
	}
	moved, err := server.MoveStore(cmd.Context(), config, a.configPath())
	switch {
	case err != nil:
		return err
	case moved.Earlier:
		return a.conclude(moved, "%s was moved to %s already. Nothing was changed.", config.DataDir, config.StoreName())
	case a.json:
		return a.printJSON(moved)
	}
	a.note("Moved %s to %s, and read back:", config.DataDir, config.StoreName())
	for _, table := range slices.Sorted(maps.Keys(moved.Rows)) {
		a.note("%9d rows of %s", moved.Rows[table], table)
	}
	a.note("Give every node the FERMATA_SECRET and FERMATA_API_KEY that the folder was served with: by default its secret.key and admin.key.")
	return nil
}

func (a *app) markRestored(cmd *cobra.Command, _ []string) error {
	config, err := a.serverConfig("")
	if err != nil {
		return err
	}
	open, err := server.MarkRestored(cmd.Context(), config)
	if err != nil {
		return err
	}
	return a.conclude(map[string]int{"open": open}, "%s is marked as restored. Open executions, which now ask before each write: %d.\n"+
		"Revoke again any key that was revoked after the copy was made.", config.StoreName(), open)
}

func (a *app) discardDamaged(cmd *cobra.Command, _ []string) error {
	c, err := a.embed("", toManage, client.Options{})
	if err != nil {
		return err
	}
	defer a.disconnect(c)
	discarded, err := c.embedded.DiscardDamaged(cmd.Context())
	switch {
	case err != nil:
		return err
	case a.json:
		return a.printJSON(map[string][]string{"discarded": discarded})
	}
	for _, name := range discarded {
		a.note("Deleted %s.", terminal.Line(name))
	}
	a.note("Damaged items deleted: %d.", len(discarded))
	return nil
}

func (a *app) backupCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "backup FILE",
		Short: "Copy the store to a new file, while servers run or not",
		Long: `Copy the store, as of one moment, to a new file that only you can read. Servers may be running.

To restore it, put it in an empty data folder as fermata.db, with the secret. Its open executions
then ask before each write, since the original may have sent that after the backup.`,
		Args: takes(1, 1),
		RunE: func(_ *cobra.Command, args []string) error {
			config, err := a.serverConfig(a.configPath())
			if err != nil {
				return err
			}
			if err := server.Backup(a.untilSignal("giving up the backup"), config, args[0]); err != nil {
				return err
			}
			secret := auth.SecretFile(config.DataDir)
			if _, err := os.Stat(secret); err != nil || os.Getenv("FERMATA_SECRET") != "" {
				secret = "$FERMATA_SECRET"
			}
			return a.conclude(map[string]string{"file": args[0], "secret": secret},
				"The store is copied to %s. To restore it, put it in an empty data folder as fermata.db.\n"+
					"Keep the secret too, apart from it: %s. Linked accounts cannot be read without that.", args[0], secret)
		},
	}
}
