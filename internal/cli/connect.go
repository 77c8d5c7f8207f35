package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/fermata/fermata/client"
	"github.com/fermata/fermata/internal/text/terminal"
	"github.com/fermata/fermata/protocol"
	"github.com/fermata/fermata/server"
)

const (
	defaultConfigFile = "fermata.yaml"
	noticeableWait    = time.Second
)

// A purpose says what a command needs a server for, which decides what server it uses.
type purpose int

const (
	toManage   purpose = iota // any server on the data folder will do
	toCancel                  // the same, but an embedded one needs the config's audit file
	toExplore                 // one that has the config's sources
	toContinue                // one that has the execution's sources
	toStart                   // this process, unless --server names another
)

func (p purpose) runsScripts() bool { return p == toContinue || p == toStart }

// A connection is a client, and its embedded server if it has one.
type connection struct {
	*client.Client
	embedded *server.Server
}

func (a *app) addConnectionFlags(cmd *cobra.Command) *cobra.Command {
	cmd.PersistentFlags().StringVar(&a.serverFlag, "server", "", "`URL` of the server to use")
	cmd.PersistentFlags().StringVar(&a.keyFlag, "api-key", "", "API `key` (default $FERMATA_API_KEY, or the data folder's own)")
	cmd.PersistentFlags().StringVar(&a.caFlag, "ca-file", "", "PEM `file` of the authority that signed the server's certificate (default $FERMATA_CA_FILE, or the system's)")
	return cmd
}

// explicitKey is a key that the user supplied, as opposed to the one in the data folder.
func (a *app) explicitKey() string { return cmp.Or(a.keyFlag, os.Getenv("FERMATA_API_KEY")) }

func (a *app) dataDir() (string, error) {
	if a.dataFlag != "" {
		return a.dataFlag, nil
	}
	return server.DefaultDataDir()
}

// configPath is absolute, or empty if there is no config file.
func (a *app) configPath() string {
	if _, err := os.Stat(defaultConfigFile); a.configFlag == "" && errors.Is(err, fs.ErrNotExist) {
		return ""
	}
	return a.configTarget()
}

// configTarget is where the command's config file is, or would be written.
func (a *app) configTarget() string { return absolute(cmp.Or(a.configFlag, defaultConfigFile)) }

// absolute makes a path absolute. If the working folder is gone it returns the path unchanged, and opening it reports the error.
func absolute(path string) string {
	full, _ := filepath.Abs(path)
	return cmp.Or(full, path)
}

// serverConfig returns the config of a short-lived server, with the sources of the file at path, if any.
func (a *app) serverConfig(path string) (config server.Config, err error) {
	if path != "" {
		config, err = server.LoadConfig(path)
	} else if own := a.configPath(); own != "" { // the store is needed even when the sources are not
		config.Store, err = server.LoadStore(own)
	}
	if err != nil {
		return config, err
	}
	config.Name = cmp.Or(config.Name, "fermata") // a fixed name, even if the binary is renamed
	config.Passive = true
	config.APIKey = a.explicitKey()
	config.Logger = slog.New(warningLog{show: func(line string) { a.note("Warning: %s", terminal.Line(line)) }})
	config.DataDir, err = a.dataDir()
	return config, err
}

func (a *app) connect(why purpose, options client.Options) (*connection, error) {
	if why != toStart {
		a.serverFlag = cmp.Or(a.serverFlag, os.Getenv("FERMATA_URL"))
	}
	if a.serverFlag != "" {
		return a.connectNamed(a.serverFlag, why, options)
	}
	configPath := a.configPath()
	if why == toManage || why == toCancel {
		configPath = ""
	}
	if why != toStart {
		local, err := a.findServer(func(p serverRecord) bool { return configPath == "" || p.Config == configPath })
		if err != nil {
			return nil, err
		}
		if local != nil {
			return a.connectLocal(*local, why, options)
		}
	}
	return a.embed(configPath, why, options)
}

// withClient makes the RunE of a command that connects, does its work and disconnects.
func (a *app) withClient(why purpose, do func(*cobra.Command, *connection, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		c, err := a.connect(why, client.Options{})
		if err != nil {
			return err
		}
		defer a.disconnect(c)
		return do(cmd, c, args)
	}
}

// request is [app.withClient] for a command that sends one request, and shows the reply.
func request[Reply any](a *app, why purpose, show func(Reply) error, send func(context.Context, *connection, []string) (Reply, error)) func(*cobra.Command, []string) error {
	return a.withClient(why, func(cmd *cobra.Command, c *connection, args []string) error {
		reply, err := send(cmd.Context(), c, args)
		if err != nil {
			return err
		}
		return show(reply)
	})
}

// findServer returns a running server of the data folder for which suits is true, or nil.
func (a *app) findServer(suits func(serverRecord) bool) (*serverRecord, error) {
	dir, err := a.dataDir()
	if err != nil {
		return nil, err
	}
	running, err := runningServers(dir)
	if i := slices.IndexFunc(running, suits); i >= 0 {
		return &running[i], nil
	}
	return nil, err
}

// connectNamed connects to the server at url. It sends the data folder's key only to a server that runs on
// that folder.
func (a *app) connectNamed(url string, why purpose, options client.Options) (_ *connection, err error) {
	if options.APIKey = a.explicitKey(); options.APIKey != "" {
		if options.HTTPClient, err = a.caClient(); err != nil {
			return nil, err
		}
		return dial(url, why, options)
	}
	local, err := a.findServer(func(p serverRecord) bool { return p.isAt(url) })
	if err != nil {
		return nil, err
	}
	if local == nil {
		return nil, missingKey("no server on this data folder is running at " + url)
	}
	return a.connectLocal(*local, why, options)
}

func (a *app) connectLocal(local serverRecord, why purpose, options client.Options) (_ *connection, err error) {
	options.HTTPClient = local.pinnedClient()
	if options.APIKey = a.explicitKey(); options.APIKey != "" {
		return dial(local.URL, why, options)
	}
	if local.ExplicitKey {
		return nil, missingKey("the server at " + local.URL + " was started with a key of its own")
	}
	if options.APIKey, err = server.FolderKey(local.dataDir); err != nil {
		return nil, err
	}
	return dial(local.URL, why, options)
}

func missingKey(because string) error {
	return protocol.Errorf(protocol.CodeUnauthenticated, "a key is needed, as %s", because).
		WithHint("Set FERMATA_API_KEY, or pass --api-key.")
}

func dial(url string, why purpose, options client.Options) (*connection, error) {
	if !strings.Contains(url, "://") {
		return nil, fmt.Errorf("the server's URL is %q, but must begin with http:// or https://", url)
	}
	if rest, isHTTP := strings.CutPrefix(url, "http"); isHTTP && why.runsScripts() {
		url = "ws" + rest // only a live connection carries events
	}
	c, err := client.New(url, options)
	if err != nil {
		return nil, err
	}
	return &connection{Client: c}, nil
}

func (a *app) embed(configPath string, why purpose, options client.Options) (*connection, error) {
	config, err := a.serverConfig(configPath)
	if err != nil {
		return nil, err
	}
	config.Model.SearchByWords = true // the process would exit before its tools had embeddings
	if why == toCancel {
		config.AuditFile = a.auditFile()
	}
	embedded, err := server.New(config)
	if err != nil {
		return nil, err
	}
	// An in-process client needs no key, so nothing else would check this one.
	if config.APIKey != "" && why != toStart {
		if err := server.CheckKey(config.DataDir, config.APIKey); err != nil {
			return nil, errors.Join(err, drain(embedded))
		}
	}
	return &connection{Client: embedded.Connect(options), embedded: embedded}, nil
}

// auditFile returns the config's audit file, if any. A broken config only warns, so that cancelling still works.
func (a *app) auditFile() string {
	if a.configPath() == "" {
		return ""
	}
	config, err := server.LoadConfig(a.configPath())
	if err != nil {
		a.note("Warning: no audit file will record this, as the config does not load: %s", terminal.Line(err.Error()))
	}
	return config.AuditFile
}

// disconnect drains an embedded server, so that no write is cut off.
func (a *app) disconnect(c *connection) {
	if c.embedded != nil {
		defer time.AfterFunc(noticeableWait, func() {
			a.note("Waiting up to %v for work in flight. A tool that asks in mid-call may not outlive this process; for that, use fermata serve.", server.DrainTimeout)
		}).Stop()
		if err := drain(c.embedded); err != nil {
			a.note("fermata: %v", err)
		}
	}
	c.Close()
}
