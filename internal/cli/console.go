package cli

import (
	"cmp"
	"context"
	"os"
	"strings"

	"github.com/mattn/go-isatty"
	"github.com/pkg/browser"
	"github.com/spf13/cobra"

	"github.com/fermata/fermata/client"
	"github.com/fermata/fermata/internal/text/terminal"
	"github.com/fermata/fermata/protocol"
)

func (a *app) consoleCommand() *cobra.Command {
	var noOpen bool
	cmd := &cobra.Command{
		Use:   "console",
		Short: "Open the running server's console in a browser, signed in",
		Long: `Open the running server's console in a browser, through a link that works once, for two minutes.

Whoever opens the link can approve calls. So with the data folder's own key, it is confirmed
on the terminal, and shown only there. With an explicit key it goes to standard output, and a
browser opens only if that is a terminal.`,
		Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error { return a.console(cmd.Context(), !noOpen) },
	}
	cmd.Flags().BoolVar(&noOpen, "no-open", false, "only show the link")
	return a.addConnectionFlags(cmd)
}

func (a *app) console(ctx context.Context, open bool) error {
	address, err := a.consoleServer()
	if err != nil {
		return err
	}
	c, err := a.connectNamed(address, toManage, client.Options{})
	if err != nil {
		return err
	}
	defer a.disconnect(c)
	show := func(link *protocol.ConsoleLink) error { return a.print(link, terminal.Line(link.URL)+"\n") }
	if a.explicitKey() != "" {
		open = open && !a.json && isatty.IsTerminal(os.Stdout.Fd())
	} else {
		prompt, err := confirm(ctx, "the console can approve calls, so a person must open it", "Sign a browser in as admin, who can approve any call?")
		if err != nil {
			return err
		}
		defer prompt.Close()
		show = func(link *protocol.ConsoleLink) error { return prompt.Tell(link.URL) }
	}
	link, err := c.ConsoleLink(ctx)
	if err != nil {
		return err
	}
	if strings.HasPrefix(link.URL, "/") {
		link.URL = webAddress(address) + link.URL
	}
	a.note("This link signs one browser in, within two minutes:")
	if err := show(link); err != nil {
		return err
	}
	// Open only web addresses: the system would open any scheme that a server sent.
	if open && (strings.HasPrefix(link.URL, "http://") || strings.HasPrefix(link.URL, "https://")) {
		browser.Stdout, browser.Stderr = nil, nil // a browser that stays open must not hold our output pipes
		if browser.OpenURL(link.URL) != nil {
			a.note("No browser could be started. Open the link yourself.")
		}
	}
	return nil
}

// webAddress is a server's URL as a browser needs it.
func webAddress(server string) string {
	if rest, live := strings.CutPrefix(server, "ws"); live {
		server = "http" + rest
	}
	return strings.TrimSuffix(strings.TrimSuffix(server, "/"), "/rpc")
}

// consoleServer finds a running server. An embedded one would stop when the command exits.
func (a *app) consoleServer() (address string, err error) {
	if named := cmp.Or(a.serverFlag, os.Getenv("FERMATA_URL")); named != "" {
		return named, nil
	}
	local, err := a.findServer(func(p serverRecord) bool { return p.Config == a.configPath() })
	if local == nil && err == nil {
		local, err = a.findServer(func(serverRecord) bool { return true })
	}
	if local == nil {
		return "", cmp.Or[error](err, protocol.Errorf(protocol.CodeNotFound, "the console needs a running server, and this data folder has none").
			WithHint("Start one with `fermata serve`, or name one with --server."))
	}
	return local.URL, nil
}
