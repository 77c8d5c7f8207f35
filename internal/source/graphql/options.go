package graphql

import (
	"cmp"
	"log/slog"
	"net/http"
	"net/url"
	"slices"

	"github.com/fermata/fermata/internal/outbound"
	"github.com/fermata/fermata/internal/text/redact"
)

// Options describe a source. Name, URL and Client are required.
type Options struct {
	Name string
	URL  string // of the endpoint
	// Schema is a file of SDL or of introspection JSON. If it is empty, the endpoint is asked.
	Schema string
	Auth   outbound.Auth
	// Accounts, if set, supply the user's token for each call. Introspector supplies the token for reading the schema.
	Accounts     outbound.Accounts
	Introspector outbound.Account
	// Headers go with every request. A script cannot change them.
	Headers map[string]string
	// Reads, if set, reports whether the named tool is a read, whatever the schema says.
	Reads  func(name string) bool
	Client *outbound.Client
	Logger *slog.Logger // default: slog.Default
}

// Destination returns where the source that options describe sends its calls, with no credentials.
func Destination(options Options) string { return outbound.Destination(options.URL) }

// An endpoint is what every request of a source has in common.
type endpoint struct {
	client  *outbound.Client
	address *url.URL
	header  http.Header
	auth    outbound.Auth

	accounts     outbound.Accounts // may be nil
	introspector outbound.Account  // may be nil
}

// Validate finds the mistakes that show without any I/O.
func (o *Options) Validate() error {
	return outbound.ValidateEndpoint(o.URL, o.Auth, o.Headers)
}

func (o *Options) endpoint() (*endpoint, error) {
	address, badAddress := outbound.ParseURL("url", o.URL)
	header, secrets, badHeader := outbound.FixedHeader(o.Headers)
	if err := cmp.Or(badAddress, badHeader, o.Validate()); err != nil {
		return nil, err
	}
	header.Set("Content-Type", "application/json")
	header.Set("Accept", cmp.Or(header.Get("Accept"), "application/graphql-response+json, application/json;q=0.9"))
	e := &endpoint{client: o.Client, address: address, header: header, auth: o.Auth, accounts: o.Accounts, introspector: o.Introspector}
	e.auth.Secrets = slices.Concat(o.Auth.Secrets, secrets, redact.InURL(o.URL))
	return e, nil
}
