package toolbox

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/fermata/fermata/internal/agent/resource"
	"github.com/fermata/fermata/internal/outbound"
	mcpsource "github.com/fermata/fermata/internal/source/mcp"
	"github.com/fermata/fermata/internal/text/redact"
)

const (
	// redacted is shown in place of a secret. A client that sends it back keeps the stored secret.
	redacted = redact.Placeholder

	noAuth, bearerToken, apiKey, customHeader = "no-auth", "bearer-token", "api-key", "custom-header"
)

// Access is how an MCP server is reached.
type Access struct {
	URL            string         `json:"url"`
	Transport      string         `json:"transport,omitempty"` // "http" or "sse"; by default, whichever it speaks
	Authentication Authentication `json:"authentication"`
}

// Authentication is what an MCP server is sent with every request.
type Authentication struct {
	Type    string            `json:"type"`
	Token   string            `json:"token,omitempty"`
	Key     string            `json:"key,omitempty"` // the header that Value goes in
	Value   string            `json:"value,omitempty"`
	Headers map[string]string `json:"headers,omitempty"`
}

// mapSecrets returns a copy with each secret replaced.
func (a Authentication) mapSecrets(replace func(field, secret string) string) Authentication {
	if a.Token != "" {
		a.Token = replace("token", a.Token)
	}
	if a.Value != "" {
		a.Value = replace("value", a.Value)
	}
	a.Headers = maps.Clone(a.Headers)
	for name, value := range a.Headers {
		a.Headers[name] = replace("headers."+strings.ToLower(name), value)
	}
	return a
}

// secrets returns them by field.
func (a Authentication) secrets() map[string]string {
	found := map[string]string{}
	a.mapSecrets(func(field, secret string) string { found[field] = secret; return "" })
	return found
}

// credentials returns the secrets to redact from results. An ordinary header, such as a project's name, is not one.
func (a Authentication) credentials() []string {
	found := []string{a.Token, a.Value}
	for name, value := range a.Headers {
		if onlyHeader := a.Type != customHeader && len(a.header()) == 1; onlyHeader || redact.MayAuthenticate(name, value) {
			found = append(found, value)
		}
	}
	return found
}

// shown returns a with its secrets redacted, including any in the URL.
func (a Access) shown() Access {
	a.URL = redact.New(append(redact.InURL(a.URL), redact.InPath(a.URL)...)).Text(a.URL)
	a.Authentication = a.Authentication.mapSecrets(func(string, string) string { return redacted })
	return a
}

// isRedacted reports whether any field of a holds the placeholder for a stored secret.
func (a Access) isRedacted() bool {
	return strings.Contains(a.URL, redacted) || slices.Contains(slices.Collect(maps.Values(a.Authentication.secrets())), redacted)
}

// withSecretsOf restores the redacted secrets of a from old, which may be zero. A secret is never
// carried over to another origin, or whoever may edit a server could read it.
func (a Access) withSecretsOf(old Access) (_ Access, err error) {
	if old.URL != "" && a.URL == old.shown().URL {
		a.URL = old.URL
	} else if strings.Contains(a.URL, redacted) {
		return a, resource.Invalid("config.url", "has a redacted part").WithHint("Send the whole URL.")
	}
	var kept map[string]string
	if sameOrigin(old.URL, a.URL) {
		kept = old.Authentication.secrets()
	}
	a.Authentication = a.Authentication.mapSecrets(func(field, secret string) string {
		if secret != redacted {
			return secret
		}
		if kept[field] == "" {
			err = resource.Invalid("authentication."+field, "is redacted, and no such secret is kept for this URL's origin").WithHint("Send the secret itself.")
		}
		return kept[field]
	})
	return a, err
}

func sameOrigin(a, b string) bool {
	from, unreadable := outbound.ParseURL("", a)
	to, err := url.Parse(strings.TrimSpace(b))
	return unreadable == nil && err == nil && outbound.SameOrigin(from, to)
}

// accept validates given, and returns it with its secrets restored from old.
func (b *Box) accept(given, old Access) (a Access, err error) {
	given.URL, given.Authentication.Type = strings.TrimSpace(given.URL), cmp.Or(given.Authentication.Type, noAuth)
	if given.URL == "" {
		return a, resource.Invalid("config.url", "required field missing")
	}
	if a, err = given.withSecretsOf(old); err != nil {
		return a, err
	}
	address, err := outbound.ParseURL("it", a.URL)
	if err == nil {
		err = b.options.Guarded.CheckURL(address)
	}
	switch {
	case err != nil:
		return a, resource.Invalid("config.url", "%v", err)
	case !slices.Contains([]string{"", "http", "sse"}, a.Transport):
		return a, resource.Invalid("transport", "must be http or sse")
	}
	return a, a.Authentication.check()
}

func (a Authentication) check() error {
	token, pair, headers := a.Token != "", a.Key != "" && a.Value != "", len(a.Headers) > 0
	var fits bool
	var takes string
	switch a.Type {
	case noAuth:
		fits, takes = a.Token+a.Key+a.Value == "" && !headers, "no credentials"
	case bearerToken:
		fits, takes = (token || headers) && a.Key+a.Value == "", "a token, or headers"
	case apiKey:
		fits, takes = (pair || headers && a.Key+a.Value == "") && !token, "a key with a value, or headers"
	case customHeader:
		fits, takes = headers && a.Token+a.Key+a.Value == "", "headers"
	default:
		return resource.Invalid("authentication.type", "must be %s, %s, %s or %s", noAuth, bearerToken, apiKey, customHeader)
	}
	if !fits {
		return resource.Invalid("authentication", "the type %s takes %s", a.Type, takes)
	}
	if _, _, err := outbound.FixedHeader(a.header()); err != nil {
		return resource.Invalid("authentication", "%v", err)
	}
	return nil
}

func (a Authentication) header() map[string]string {
	header := map[string]string{}
	maps.Copy(header, a.Headers)
	if a.Token != "" {
		header["Authorization"] = "Bearer " + strings.TrimSpace(a.Token)
	}
	if a.Key != "" {
		header[a.Key] = a.Value
	}
	return header
}

func (a Access) destination() string {
	return mcpsource.Destination(mcpsource.Options{URL: a.URL, Headers: a.Authentication.header()})
}

// optionsFor returns the options to connect with. They never start a process, and always use the guarded client.
func (b *Box) optionsFor(source string, a Access) mcpsource.Options {
	options := mcpsource.Options{
		Name: source, URL: a.URL, Transport: a.Transport, Headers: a.Authentication.header(),
		Destination: a.destination(), Client: b.options.Guarded, Logger: b.options.Logger,
	}
	for _, secret := range a.Authentication.credentials() {
		if secret = strings.TrimSpace(secret); len(secret) >= redact.MinSettingBytes {
			options.Auth.Secrets = append(options.Auth.Secrets, secret)
		}
	}
	return options
}
