package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fermata/fermata/internal/config/edit"
	"github.com/fermata/fermata/internal/config/settings"
	"github.com/fermata/fermata/internal/text/redact"
	"github.com/fermata/fermata/internal/text/terminal"
	"github.com/fermata/fermata/protocol"
	"github.com/fermata/fermata/server"
)

type addFlags struct {
	bearer, baseURL string
	headers, env    []string
}

func (a *app) addCommand() *cobra.Command {
	var flags addFlags
	cmd := &cobra.Command{
		Use:   "add NAME URL|FILE|-- COMMAND...",
		Short: "Find a source's kind, try it, and add it to the config",
		Long: `Find a source's kind, try it, and add it to the config. Running servers pick it up.

Secrets, and the values of --header and --env, go to the file .env beside the config.
Write '${NAME}' to use a variable instead.`,
		Example: `  fermata add shop https://shop.example/openapi.json --bearer "$SHOP_TOKEN"
  fermata add files -- npx -y @modelcontextprotocol/server-filesystem ~/notes`,
		RunE: func(cmd *cobra.Command, args []string) error {
			isCommand := cmd.ArgsLenAtDash() == 1
			if err := takes(2, 2)(cmd, args); err != nil && (!isCommand || len(args) < 2) {
				return err
			}
			return a.add(args[0], args[1:], isCommand, flags)
		},
	}
	cmd.Flags().StringVar(&flags.bearer, "bearer", "", "a `token` to send as Authorization: Bearer")
	cmd.Flags().StringArrayVar(&flags.headers, "header", nil, "a `'Name: value'` to send with every request")
	cmd.Flags().StringArrayVar(&flags.env, "env", nil, "a `NAME=value` for the command")
	cmd.Flags().StringVar(&flags.baseURL, "base-url", "", "the `URL` to call, if not the one in an OpenAPI document")
	return cmd
}

func (a *app) removeCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "remove NAME",
		Short: "Remove a source from the config, with the secrets that add stored",
		Args:  takes(1, 1),
		RunE: func(_ *cobra.Command, args []string) error {
			sources, err := edit.OpenSources(a.configTarget())
			if err == nil {
				err = sources.Remove(args[0])
			}
			if err == nil {
				err = a.saveSources(sources)
			}
			if err != nil {
				return err
			}
			return a.conclude(map[string]string{"removed": args[0]}, "Removed %s from %s.", terminal.Line(args[0]), a.configTarget())
		},
	}
}

func (a *app) add(name string, target []string, isCommand bool, flags addFlags) error {
	path := a.configTarget()
	sources, err := edit.OpenSources(path)
	if err != nil {
		return err
	}
	if sources.Has(name) {
		return fmt.Errorf("%s has a source named %q; choose another name, or run fermata remove first", path, name)
	}
	candidates, err := flags.candidates(target, isCommand, filepath.Dir(path))
	if err != nil {
		return err
	}
	var failures []string
	for _, c := range candidates {
		status, err := trySource(sources, name, c.source)
		if err == nil && onlyRefused(status, target[0]) {
			err = errors.New("it answered 401, and offers no sign-in; give --bearer or --header")
		}
		if err != nil {
			failures = append(failures, fmt.Sprintf("As %s: %v", c.kind, err))
			continue
		}
		if sources, err = edit.OpenSources(path); err != nil { // reopen, as the file may have been edited meanwhile
			return err
		}
		if err := sources.Add(name, c.source); err != nil {
			return err
		}
		if err := a.saveSources(sources); err != nil {
			return err
		}
		if status.State == protocol.SourceUnlinked {
			return a.conclude(status, "Added %s (%s) to %s. It needs your account: fermata link %[1]s", terminal.Line(name), c.kind, path)
		}
		return a.conclude(status, "Added %s (%s) to %s. Tools: %d.", terminal.Line(name), c.kind, path, status.Tools)
	}
	if !isCommand && !isAddress(target[0]) {
		failures = append(failures, "A URL starts with https://, and a command follows --. For an MCP host's config, see fermata install.")
	}
	return errors.New("nothing was added, as the source does not work.\n" + redact.New(redact.InPath(target[0])).Text(strings.Join(failures, "\n")))
}

func isAddress(text string) bool {
	return strings.Contains(text, "://") || strings.HasPrefix(text, "${")
}

// onlyRefused reports whether the only sign that address is an MCP server is a plain 401, which any API may send.
func onlyRefused(status protocol.SourceStatus, address string) bool {
	return strings.Contains(status.Error, "It answered 401") && !strings.Contains(address, "mcp") && !strings.HasSuffix(address, "/sse")
}

// A candidate is one way to read what the user gave.
type candidate struct {
	kind   string
	source edit.Entry
}

func (f addFlags) candidates(target []string, isCommand bool, configDir string) (all []candidate, err error) {
	shared := edit.Entry{}
	if f.bearer != "" {
		shared["auth"] = edit.Entry{"bearer": f.bearer}
	}
	if f.baseURL != "" {
		shared["baseUrl"] = f.baseURL
	}
	offer := func(kind, key string, value any) {
		all = append(all, candidate{kind, maps.Clone(shared)})
		all[len(all)-1].source[key] = value
	}
	process := edit.Entry{"command": target[0]}
	if err := cmp.Or(setPairs(shared, "headers", f.headers, ":"), setPairs(process, "env", f.env, "=")); err != nil {
		return nil, err
	}
	here, err := os.Getwd()
	switch address := target[0]; {
	case isCommand:
		var args []any
		for _, arg := range target[1:] {
			args = append(args, arg)
		}
		if args != nil {
			process["args"] = args
		}
		if here != configDir {
			process["cwd"] = here
		}
		offer("MCP", "mcp", process)
	case f.env != nil:
		err = errors.New("--env is for a command, which follows --")
	case isAddress(address):
		if offer("OpenAPI", "openapi", address); f.baseURL == "" {
			offer("MCP", "mcp", edit.Entry{"url": address})
			offer("GraphQL", "graphql", address)
			offer("A2A", "a2a", address)
		}
	default:
		if here != configDir {
			address, err = filepath.Abs(address)
		}
		if !slices.Contains([]string{".graphql", ".graphqls", ".gql"}, strings.ToLower(filepath.Ext(address))) {
			offer("OpenAPI", "openapi", address)
		} else if delete(shared, "baseUrl"); f.baseURL != "" {
			offer("GraphQL", "graphql", edit.Entry{"url": f.baseURL, "schema": address})
		} else {
			err = errors.New("a GraphQL schema needs --base-url, the endpoint to call")
		}
	}
	return all, err
}

func setPairs(in edit.Entry, key string, pairs []string, separator string) error {
	values := edit.Entry{}
	for _, pair := range pairs {
		name, value, found := strings.Cut(pair, separator)
		if !found { // do not quote the pair, which may be a secret
			return fmt.Errorf("one of the %s has no %q between its name and its value", key, separator)
		}
		values[strings.TrimSpace(name)], in[key] = strings.TrimSpace(value), values
	}
	return nil
}

// trySource tests a source by loading it in a temporary server.
func trySource(sources *edit.Sources, name string, source edit.Entry) (status protocol.SourceStatus, err error) {
	config, err := sources.Alone(name, source)
	if err != nil {
		return status, err
	}
	if config.DataDir, err = os.MkdirTemp("", "fermata-"); err != nil {
		return status, err
	}
	defer os.RemoveAll(config.DataDir)
	config.Passive, config.Logger = true, slog.New(slog.DiscardHandler)
	srv, err := server.New(config)
	if err != nil {
		return status, err
	}
	if status = srv.Sources(context.Background())[0]; status.State != protocol.SourceReady && status.State != protocol.SourceUnlinked {
		err = errors.New(cmp.Or(status.Error, "it did not load in time"))
	}
	return status, cmp.Or(err, drain(srv))
}

func (a *app) saveSources(sources *edit.Sources) error {
	if err := sources.Save(); err != nil {
		return err
	}
	if sources.HasNewSecrets() {
		a.note("Secrets are in %s. Keep it out of version control.", settings.EnvFile(a.configTarget()))
	}
	return a.requestReload()
}
