package config

import (
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/fermata/fermata/internal/auth"
	"github.com/fermata/fermata/internal/text/redact"
	"github.com/fermata/fermata/internal/text/textfile"
	"github.com/fermata/fermata/oauth"
)

// Secrets returns the credentials that no tool may hand to a script: those of the config, and
// earlier ones, which may still work.
func Secrets(config Config, earlier []string) []string {
	found := config.secrets()
	for _, variable := range os.Environ() {
		// Beside its name, as in a .env file, even a short secret cannot appear by chance.
		if name, value, _ := strings.Cut(variable, "="); value != "" && len(value) < redact.MinResultBytes && slices.Contains(found, value) && redact.NamesCredential(name) {
			found = append(found, variable, name+`="`+value+`"`, name+"='"+value+"'")
		}
	}
	found = slices.DeleteFunc(found, func(secret string) bool { return len(secret) < redact.MinResultBytes })
	return slices.Compact(slices.Sorted(slices.Values(append(found, earlier...))))
}

// secrets returns every credential that the server is given, or keeps in its data folder.
func (c *Config) secrets() []string {
	found := []string{c.APIKey, os.Getenv("PGPASSWORD"), c.Model.Chat.APIKey, c.Model.Embedding.APIKey}
	found = append(found, strings.Fields(strings.ReplaceAll(c.Secret+","+c.PreviousSecret, ",", " "))...)
	if c.DataDir != "" {
		found = append(found, strings.Fields(textOf(auth.KeyFile(c.DataDir))+" "+textOf(auth.SecretFile(c.DataDir)))...)
	}
	found = slices.Concat(found, privateKeyLines(textOf(c.TLS.Key)), collectorSecrets())
	for _, address := range []string{c.Store, c.Model.Chat.BaseURL, c.Model.Embedding.BaseURL} {
		found = append(found, redact.InURL(address)...)
	}
	for _, account := range c.Model.Providers {
		found = append(append(found, account.APIKey), redact.InURL(account.BaseURL)...)
	}
	if w := c.Webhook; w != nil {
		found = slices.Concat(found, []string{w.Secret}, redact.InURL(w.URL), redact.InPath(w.URL))
	}
	for _, each := range c.ToolOAuth {
		found = append(found, oauthSecrets(&each)...)
	}
	for _, source := range c.Sources {
		found = append(found, source.Secrets()...)
	}
	for i := range found {
		found[i] = strings.TrimSpace(found[i])
	}
	return found
}

// Secrets returns the source's credentials, however short.
func (s Source) Secrets() []string {
	found := slices.Concat(s.Auth.secrets(), redact.InURL(s.OpenAPI), redact.InURL(s.BaseURL), redact.InURL(s.A2A))
	for _, each := range []map[string]string{s.Headers, s.Variables} {
		for name, value := range each {
			found = append(found, redact.InSetting(name, value)...)
		}
	}
	for _, script := range s.Scripts {
		if script.Hook != nil {
			found = append(found, script.Hook.Secret)
		}
	}
	if s.GraphQL != nil {
		found = append(found, redact.InURL(s.GraphQL.URL)...)
	}
	if s.MCP != nil {
		found = append(found, MCPOptions(&s).Credentials()...)
	}
	return found
}

func (a *Auth) secrets() []string {
	found := slices.Concat(a.static().All(), oauthSecrets(a.OAuth), privateKeyLines(textOf(a.Key)+textOf(a.Certificate)))
	for _, scheme := range a.Schemes {
		found = append(found, scheme.secrets()...)
	}
	return found
}

func oauthSecrets(each *oauth.Config) []string {
	if each == nil {
		return nil
	}
	return append(privateKeyLines(each.PrivateKey), each.ClientSecret)
}

// collectorSecrets returns the credentials in the headers that go with spans.
func collectorSecrets() (found []string) {
	for pair := range strings.SplitSeq(os.Getenv("OTEL_EXPORTER_OTLP_HEADERS")+","+os.Getenv("OTEL_EXPORTER_OTLP_TRACES_HEADERS"), ",") {
		name, escaped, _ := strings.Cut(pair, "=")
		value, _ := url.PathUnescape(escaped) // the collector refuses one that is not well escaped
		found = append(found, redact.InSetting(strings.TrimSpace(name), value)...)
	}
	return found
}

// privateKeyLines goes line by line, as a tool may number the lines of a PEM file, or return only some.
func privateKeyLines(pem string) (lines []string) {
	private := false
	for line := range strings.Lines(pem) {
		if line = strings.TrimSpace(line); strings.HasPrefix(line, "-----") {
			private = strings.HasPrefix(line, "-----BEGIN") && strings.Contains(line, "PRIVATE KEY")
		} else if private {
			lines = append(lines, line)
		}
	}
	return lines
}

// textOf is empty for a file that cannot be read: whatever needs that file reports it.
func textOf(path string) string {
	text, _ := textfile.Read(path)
	return string(text)
}
