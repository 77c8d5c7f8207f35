package openapi

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/fermata/fermata/internal/outbound"
	"github.com/fermata/fermata/internal/text/redact"
)

// Options describe a source. Name, Location and Client are required.
type Options struct {
	Name     string
	Location string // a file's path, or an http or https URL
	// BaseURL replaces every server that the document names.
	BaseURL string
	// Variables fill the {names} in a server's address, in place of their defaults.
	Variables map[string]string
	// An operation becomes a tool if it matches every list of Include that is not empty,
	// and no list of Exclude.
	Include, Exclude Filter
	// Reads, if set, reports whether the named operation is a read, whatever the document says.
	Reads func(name string) bool

	// Schemes holds credentials by the names of the document's security schemes. Auth is for the operations that Schemes do not cover.
	Schemes map[string]outbound.Auth
	Auth    outbound.Auth
	// OAuth, if set, sends the user's own token with the calls that Schemes do not cover.
	OAuth *OAuth
	// CertificateFile and KeyFile hold a client certificate for mutual TLS, as PEM.
	// KeyFile may be empty if CertificateFile holds both.
	CertificateFile, KeyFile string
	// Headers go with every request. A script cannot change them.
	Headers map[string]string

	Client *outbound.Client
	Logger *slog.Logger // default: slog.Default
}

// Destination identifies a source without loading it: by its base URL or, failing that, by its document and variables. The
// result holds no credentials.
func Destination(options Options) string {
	address := options.Location
	if options.BaseURL != "" {
		address = options.expand(options.BaseURL)
	}
	if isURL(address) || options.BaseURL != "" {
		parsed, err := url.Parse(strings.TrimSpace(address))
		if err != nil {
			return "" // loading will report the bad URL
		}
		address = options.display(parsed)
	}
	variables := url.Values{}
	for name, value := range options.Variables {
		if options.BaseURL == "" && !hidden(name, value) {
			variables.Set(name, value)
		}
	}
	return strings.TrimSuffix(address+" "+variables.Encode(), " ")
}

// Validate finds the mistakes that show without the document.
func (o *Options) Validate() error {
	var badAddress error
	if o.BaseURL != "" && !strings.Contains(o.BaseURL, "{") {
		_, badAddress = outbound.ParseURL("baseUrl", o.BaseURL)
	}
	_, _, badHeader := outbound.FixedHeader(o.Headers)
	return cmp.Or(badAddress, badHeader, o.Auth.Validate(), o.Include.validate(), o.Exclude.validate())
}

// prepare checks the options, gathers their secrets in Auth, gives Client its certificate
// and returns the fixed headers.
func (o *Options) prepare() (http.Header, error) {
	header, secrets, err := outbound.FixedHeader(o.Headers)
	if err := cmp.Or(err, o.Validate()); err != nil {
		return nil, err
	}
	for name, value := range o.Variables {
		secrets = append(secrets, redact.InSetting(name, value)...)
	}
	o.Auth.Secrets = slices.Concat(o.Auth.Secrets, secrets, redact.InQuery(o.BaseURL, redact.IsCredential), redact.InURL(o.Location))
	if o.CertificateFile+o.KeyFile != "" {
		certificate, err := tls.LoadX509KeyPair(o.CertificateFile, cmp.Or(o.KeyFile, o.CertificateFile))
		if err != nil {
			return nil, fmt.Errorf("the client certificate and its key must be PEM files: %w", err)
		}
		o.Client = o.Client.WithCertificate(certificate)
	}
	return header, nil
}

// expand fills in the variables that the options give.
func (o *Options) expand(address string) string {
	var pairs []string
	for name, value := range o.Variables {
		pairs = append(pairs, "{"+name+"}", value)
	}
	return strings.NewReplacer(pairs...).Replace(address)
}

// hidden reports whether a variable is left out of a destination, and of any address that is shown.
func hidden(name, value string) bool {
	return redact.SuggestsSecret(name) || redact.IsCredential(name, value)
}

// display formats an address without credentials, including those in variables, as in /bot{token}.
func (o *Options) display(address *url.URL) string {
	text := outbound.Display(address)
	for name, value := range o.Variables {
		if hidden(name, value) && value != "" {
			inPath := (&url.URL{Path: value}).EscapedPath()
			text = strings.NewReplacer(value, "{"+name+"}", inPath, "{"+name+"}").Replace(text)
		}
	}
	return text
}
