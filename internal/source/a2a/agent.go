// Package a2a calls remote agents over A2A 1.0 or 0.3, as a source of tools or as a
// partner in a chat.
//
// A message is a write: it is sent at most once, and what follows only reads its task. An
// agent's card is not trusted, so no request leaves the origin that was configured. The A2A
// SDK has the wire formats, and [outbound] the network. The package knows no policy.
package a2a

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"

	"github.com/fermata/fermata/internal/budget/wait"
	"github.com/fermata/fermata/internal/outbound"
	"github.com/fermata/fermata/internal/text/redact"
)

// Options say where an agent is, and how to reach it. URL and Client are required.
type Options struct {
	URL     string // of the agent, or of its card
	Auth    outbound.Auth
	Headers map[string]string // sent with every request
	// Accounts, if set, supply the user's token for each call. CardReader supplies the token for fetching the card.
	Accounts   outbound.Accounts
	CardReader outbound.Account
	Client     *outbound.Client
}

// Validate finds the mistakes that show without any I/O.
func (o *Options) Validate() error {
	_, badAddress := outbound.ParseURL("a2a", o.URL)
	return cmp.Or(badAddress, outbound.ValidateEndpoint(o.URL, o.Auth, o.Headers))
}

// Destination is where calls go, with no credentials in it.
func (o *Options) Destination() string { return outbound.Destination(o.URL) }

// An Agent is a remote A2A agent. It holds no connection, and is safe for concurrent use.
type Agent struct {
	options Options
	address *url.URL
	header  http.Header
	auth    outbound.Auth
	secrets []string      // redacted in every call, along with that call's user token
	suspect wait.Notifier // says that a call has failed, so a health check is due
}

// New returns an agent for valid options. It does no I/O.
func New(options Options) (*Agent, error) {
	address, badAddress := outbound.ParseURL("url", options.URL)
	header, secrets, badHeader := outbound.FixedHeader(options.Headers)
	if err := cmp.Or(badAddress, badHeader, options.Validate()); err != nil {
		return nil, err
	}
	a := &Agent{options: options, address: address, header: header, auth: options.Auth, suspect: wait.NewNotifier()}
	a.auth.Secrets = slices.Concat(a.auth.Secrets, secrets, redact.InURL(options.URL))
	var err error
	a.secrets, err = a.auth.Authorize(&http.Request{URL: &url.URL{}, Header: http.Header{}})
	return a, err
}
