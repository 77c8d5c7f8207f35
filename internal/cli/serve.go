package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/fermata/fermata/internal/api/httpserver"
	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/server"
)

func (a *app) serveCommand() *cobra.Command {
	var listen string
	var stdio bool
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Serve JSON-RPC over HTTP and WebSocket, or on standard input and output",
		Long: `Serve JSON-RPC at /rpc, over HTTP and WebSocket. No config file is needed.

The admin key is $FERMATA_API_KEY, or else is generated into the data folder.
SIGTERM or Ctrl-C lets executions reach a pause or their end before the server stops.
SIGHUP reloads the config's sources and policy.`,
		Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if stdio && !cmd.Flags().Changed("listen") {
				listen = ""
			} else if listen == "" {
				return usageError(cmd, errors.New("--listen is empty"))
			}
			return a.serve(listen, stdio)
		},
	}
	cmd.Flags().StringVar(&listen, "listen", "127.0.0.1:7070", "`address` to listen on; port 0 picks a free one")
	cmd.Flags().BoolVar(&stdio, "stdio", false, "serve standard input and output, and no port unless --listen is given")
	return cmd
}

func (a *app) serve(listen string, stdio bool) error {
	configPath := a.configPath()
	config, err := a.serviceConfig()
	if err != nil {
		return err
	}

	var transports []transport
	if stdio {
		transports = append(transports, func(_ context.Context, srv *server.Server) error {
			return srv.ServeStream(context.Background(), standardStreams())
		})
	}
	if listen != "" {
		// Listen first, so that a server that cannot get its port recovers no executions.
		listener, err := net.Listen("tcp", listen)
		if err != nil {
			return fmt.Errorf("%w\nChoose another address with --listen HOST:PORT", err)
		}
		defer listener.Close()
		config.ListenAddress = listener.Addr()
		transports = append(transports, func(ctx context.Context, srv *server.Server) error {
			here := serverRecord{
				URL: httpserver.LocalURL(listener.Addr().(*net.TCPAddr), config.TLS != server.TLS{}), Config: configPath,
				ExplicitKey: config.APIKey != "", Certificate: config.TLS.Certificate,
			}
			withdraw, err := here.announce(config.DataDir)
			if err != nil {
				return err
			}
			a.printStartup(here, config, listener.Addr(), stdio)
			return srv.Serve(ctx, announcedListener{listener, withdraw})
		})
	}
	return a.runService(config, transports...)
}

// A transport serves until its input or ctx ends, or the server shuts down.
type transport func(ctx context.Context, srv *server.Server) error

// runService runs a server until a signal comes or a transport returns, and then drains it.
func (a *app) runService(config server.Config, transports ...transport) error {
	ctx, stop := context.WithCancel(a.untilSignal("draining"))
	defer stop()
	config.Limits.LimitHeap()
	srv, err := server.New(config)
	if err != nil {
		return err
	}
	a.reloadOnRequest(ctx, srv, config.DataDir, config.Logger)

	var serving errgroup.Group
	for _, serve := range transports {
		serving.Go(func() error {
			defer stop()
			return serve(ctx, srv)
		})
	}
	<-ctx.Done()
	drainErr := drain(srv)
	return cmp.Or(serving.Wait(), drainErr)
}

// An announcedListener removes the server's record before it frees the port.
type announcedListener struct {
	net.Listener
	withdraw func()
}

func (l announcedListener) Close() error {
	l.withdraw()
	return l.Listener.Close()
}

func drain(srv *server.Server) error {
	ctx, cancel := context.WithTimeout(context.Background(), server.DrainTimeout)
	defer cancel()
	return srv.Shutdown(ctx)
}

// serviceConfig returns the config of a long-running server, which also runs timers, expiry and retention.
func (a *app) serviceConfig() (server.Config, error) {
	config, err := a.serverConfig(a.configPath())
	config.Passive, config.Logger = false, a.serviceLogger(config.Log)
	elsewhere := *a // the approve command will run in another terminal, without our environment
	elsewhere.dataFlag = cmp.Or(a.dataFlag, os.Getenv("FERMATA_DATA"))
	config.ApproveCommand = func(id string) string { return elsewhere.commandLine("approve", id) }
	return config, err
}

// printStartup prints where the server is. Its last line is the one that supervisors wait for.
func (a *app) printStartup(here serverRecord, config server.Config, address net.Addr, stdio bool) {
	if here.Config != "" {
		a.note("config: %s", here.Config)
	}
	a.note("data folder: %s", config.DataDir)
	keyFile := ""
	if here.ExplicitKey {
		a.note("API key: from FERMATA_API_KEY")
	} else {
		keyFile = server.KeyFile(config.DataDir)
		a.note("API key: in %s", keyFile)
	}
	if a.json && !stdio {
		fmt.Fprintf(a.stdout, "%s\n", codec.MustMarshal(struct {
			URL     string `json:"url"`
			KeyFile string `json:"keyFile,omitempty"`
		}{here.URL, keyFile}))
	}
	a.note("console: %s/console/ (`fermata console` signs you in)", cmp.Or(strings.TrimSuffix(config.PublicURL, "/"), here.URL))
	scheme, _, _ := strings.Cut(here.URL, ":")
	a.note("fermata listening on %s://%s", scheme, address)
}

// standardStreams returns standard input and output as a stream whose Close interrupts a read.
func standardStreams() io.ReadWriteCloser {
	signal.Ignore(syscall.SIGPIPE) // if the parent goes away, drain rather than die
	input, feed := io.Pipe()
	go func() {
		_, err := io.Copy(feed, os.Stdin)
		feed.CloseWithError(err)
	}()
	return struct {
		io.ReadCloser
		io.Writer
	}{input, os.Stdout}
}

func (a *app) mcpCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "mcp",
		Short: "Serve MCP on standard input and output, for a host such as Claude, Cursor or VS Code",
		Long: `Serve MCP on standard input and output. A host starts this command; give it the absolute path of the config.

Any number may run at once on one data folder. When the host closes standard input, executions
reach a pause or their end, and the next process carries on with those that are paused.`,
		Example: `  {"mcpServers": {"fermata": {"command": "fermata", "args": ["mcp", "--config", "/home/me/fermata.yaml"]}}}`,
		Args:    takes(0, 0),
		RunE:    func(*cobra.Command, []string) error { return a.serveMCP() },
	}
}

func (a *app) serveMCP() error {
	config, err := a.serviceConfig()
	a.json = false // standard output carries MCP, so not even an error may go there
	if err != nil {
		return err
	}
	config.Guest = true
	return a.runService(config, func(_ context.Context, srv *server.Server) error {
		if err := srv.ServeMCP(context.Background(), standardStreams()); err != nil {
			return fmt.Errorf("the connection to the host failed: %w", err)
		}
		return nil
	})
}
