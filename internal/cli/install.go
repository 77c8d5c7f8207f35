package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fermata/fermata/internal/config/edit"
	"github.com/fermata/fermata/internal/text/terminal"
	"github.com/fermata/fermata/protocol"
)

// ownEntry is Fermata's name in a host's config.
const ownEntry = "fermata"

// hostCommand makes a command that edits a host's config, after copying it.
func (a *app) hostCommand(use, short string, change func(host string, servers *edit.File) error) *cobra.Command {
	var path string
	cmd := &cobra.Command{
		Use: use + " HOST", Short: short, Long: short + ".\n\nHOST is one of " + strings.Join(edit.Hosts, ", ") + ".",
		Args: takes(1, 1), ValidArgs: edit.Hosts,
		RunE: func(_ *cobra.Command, args []string) error {
			servers, err := edit.OpenHost(args[0], path)
			if err != nil {
				return err
			}
			if err := change(args[0], servers); err != nil {
				return err
			}
			backup, err := servers.BackUp()
			if err != nil {
				return err
			} else if backup != "" {
				a.note("The host's config as it was, with any secrets, is in %s.", backup)
			}
			if err := servers.Save(); err != nil {
				return err
			}
			return a.conclude(map[string]string{"file": servers.Path, "backup": backup}, "Changed %s. Restart the host.", servers.Path)
		},
	}
	cmd.Flags().StringVar(&path, "file", "", "the host's config `file`, such as a project's (default the user's)")
	return cmd
}

func (a *app) installCommand() *cobra.Command {
	var move bool
	var cmd *cobra.Command
	cmd = a.hostCommand("install", "Add Fermata to an MCP host, and offer to move its servers behind Fermata", func(host string, servers *edit.File) error {
		return a.install(host, servers, func(names []string) bool {
			if cmd.Flags().Changed("move") {
				return move
			}
			return a.offerToMove(names)
		})
	})
	cmd.Flags().BoolVar(&move, "move", false, "move the servers, or with =false leave them, without asking")
	return cmd
}

func (a *app) offerToMove(names []string) bool {
	list := terminal.Line(strings.Join(names, ", "))
	prompt, err := terminal.OpenPrompt()
	if err != nil {
		a.note("To move %s behind Fermata, run this again with --move.", list)
		return false
	}
	defer prompt.Close()
	return prompt.Confirm(context.Background(), "Start "+list+", and move those that work behind Fermata?")
}

func (a *app) install(host string, servers *edit.File, wantsMove func(names []string) bool) error {
	old, _ := servers.Entries()[ownEntry].(edit.Entry)
	if old != nil && old["command"] == nil {
		return fmt.Errorf("%s has a remote server named %s; rename it first", servers.Path, ownEntry)
	}
	a.followEntry(old)
	path := a.configTarget()
	sources, err := edit.OpenSources(path)
	if err != nil {
		return err
	}
	entry, err := a.hostEntry(host, old)
	if err != nil {
		return err
	}
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(servers.Entries())), func(name string) bool { return name == ownEntry })
	if len(names) == 0 || sameFile(path, servers.Path) || !wantsMove(names) {
		names = nil
	}
	names = slices.DeleteFunc(names, func(name string) bool { return a.stays(name, tryHostServer(name, servers, sources)) })

	// Read both files again: trying the servers took time, and a running host writes to its file.
	if sources, err = edit.OpenSources(path); cmp.Or(err, servers.Reread()) != nil {
		return errors.New("a config changed meanwhile, and cannot be read; run this again")
	}
	for _, name := range names {
		if !a.stays(name, moveServer(name, servers, sources)) {
			a.note("%s is now a source of Fermata.", terminal.Line(name))
		}
	}
	if servers.Has(ownEntry) {
		err = servers.Remove(ownEntry)
	}
	if err := cmp.Or(err, servers.Add(ownEntry, entry)); err != nil {
		return err
	}
	a.note("The host will use the sources in %s.", path)
	return a.saveSources(sources)
}

func sameFile(a, b string) bool {
	first, _ := os.Stat(a)
	second, _ := os.Stat(b)
	return os.SameFile(first, second) // false if either is nil
}

// stays reports whether why is set, and if so tells the user that the server stays in the host's config.
func (a *app) stays(server string, why error) bool {
	if why != nil {
		a.note("%s stays in the host: %s", terminal.Line(server), terminal.Line(why.Error()))
	}
	return why != nil
}

// followEntry adopts --config and --data from the host's existing Fermata entry, unless our own flags set them.
func (a *app) followEntry(entry edit.Entry) {
	args, _ := entry["args"].([]any)
	for name, flag := range map[string]*string{"--config": &a.configFlag, "--data": &a.dataFlag} {
		if i := slices.Index(args, any(name)) + 1; *flag == "" && i > 0 && i < len(args) {
			if path, _ := args[i].(string); filepath.IsAbs(path) {
				*flag = path
			}
		}
	}
}

// hostEntry builds Fermata's entry for a host, keeping old's other settings. Its paths are absolute, as a host has its own PATH.
func (a *app) hostEntry(host string, old edit.Entry) (edit.Entry, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	args := []any{"mcp", "--config", a.configTarget()}
	if dir := cmp.Or(a.dataFlag, os.Getenv("FERMATA_DATA")); dir != "" {
		args = append(args, "--data", absolute(dir))
	}
	entry := edit.Entry{}
	maps.Copy(entry, old)
	entry["command"], entry["args"] = program, args
	if host == "vscode" || host == "claude-code" {
		entry["type"] = "stdio"
	}
	return entry, nil
}

func tryHostServer(name string, servers *edit.File, sources *edit.Sources) error {
	source, err := edit.AsSource(servers.Entries()[name])
	if err != nil {
		return err
	}
	status, err := trySource(sources, edit.SourceName(name), source)
	if err == nil && status.State == protocol.SourceUnlinked {
		return errors.New("the host holds its sign-in; to link it anew, use fermata add")
	}
	return err
}

func moveServer(name string, servers *edit.File, sources *edit.Sources) error {
	if !servers.Has(name) {
		return errors.New("it was removed meanwhile")
	}
	source, err := edit.AsSource(servers.Entries()[name])
	if err == nil {
		err = sources.Add(edit.SourceName(name), source)
	}
	if err != nil {
		return err
	}
	return servers.Remove(name)
}

func (a *app) uninstallCommand() *cobra.Command {
	return a.hostCommand("uninstall", "Remove Fermata from an MCP host, and give it back the servers that were moved", func(_ string, servers *edit.File) error {
		entry, _ := servers.Entries()[ownEntry].(edit.Entry)
		if err := servers.Remove(ownEntry); err != nil {
			return err
		}
		a.followEntry(entry)
		sources, err := edit.OpenSources(a.configTarget())
		if err != nil {
			return err
		}
		earlier, err := servers.BackedUp()
		for _, name := range slices.Backward(slices.Sorted(maps.Keys(earlier))) {
			if entry, ok := earlier[name].(edit.Entry); ok && err == nil && !servers.Has(name) && sources.Has(edit.SourceName(name)) {
				err = servers.Add(name, entry)
				a.note("%s is back in the host. It stays a source too, until you run fermata remove.", terminal.Line(name))
			}
		}
		return err
	})
}
