package graphql

import (
	"cmp"
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/fermata/fermata/internal/outbound"
	"github.com/fermata/fermata/protocol"
)

// Options describe a source. Name, URL and Client are required.
type Options struct {
	Name string
	URL  string // of the endpoint
	// Schema is a file of SDL or of introspection JSON. If it is empty, the endpoint is asked.
	Schema string
	Auth   outbound.Auth
	// Headers go with every request. A script cannot change them.
	Headers  map[string]string
	Approval protocol.ApprovalMode // default: writes
	Client   *outbound.Client
	Logger   *slog.Logger // default: slog.Default
}

// Destination returns where the source that options describe sends its calls, with no credentials.
func Destination(options Options) string {
	address, err := url.Parse(strings.TrimSpace(options.URL))
	if err != nil {
		return "" // it will not load either
	}
	return outbound.Display(address)
}

// An endpoint is what every request of a source has in common.
type endpoint struct {
	client  *outbound.Client
	address *url.URL
	header  http.Header
	auth    outbound.Auth
}

func (o *Options) endpoint() (*endpoint, error) {
	address, err := url.Parse(strings.TrimSpace(o.URL))
	switch {
	case o.Client == nil:
		return nil, errors.New("it needs an HTTP client")
	case err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https":
		return nil, errors.New(`it has no full address to call: set url to one such as "https://api.example.com/graphql"`)
	case address.User != nil:
		return nil, errors.New("its address holds credentials: move them to auth.basic")
	case o.Auth.APIKey != "" && o.Auth.Header+o.Auth.Query+o.Auth.Cookie == "":
		return nil, errors.New("a GraphQL schema does not say where an API key goes: give auth.apiKey a header or a query, or use auth.bearer")
	}
	header, secrets, err := outbound.FixedHeader(o.Headers)
	if err := cmp.Or(err, o.Auth.Validate(), o.Approval.Validate()); err != nil {
		return nil, err
	}
	header.Set("Content-Type", "application/json")
	header.Set("Accept", cmp.Or(header.Get("Accept"), "application/graphql-response+json, application/json;q=0.9"))
	e := &endpoint{client: o.Client, address: address, header: header, auth: o.Auth}
	e.auth.Secrets = slices.Concat(o.Auth.Secrets, secrets)
	return e, nil
}
