package mcp

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fermata/fermata/internal/budget"
	"github.com/fermata/fermata/internal/outbound"
	"github.com/fermata/fermata/internal/source/fingerprint"
	"github.com/fermata/fermata/internal/text/redact"
)

const (
	transportHTTP = "http"
	transportSSE  = "sse"
)

// Options describe a source. It needs a Name, and either a Command or a URL and a Client.
type Options struct {
	Name string

	Command string
	Args    []string
	Env     map[string]string // the whole environment, apart from basics such as PATH and HOME
	Dir     string
	// Processes is shared by all sources. Budget is charged for stdout lines while they are read. Either may be nil, for no limit.
	Processes *ProcessLimit
	Budget    *budget.Budget

	URL string
	// Transport is "http" (Streamable HTTP) or "sse" (HTTP with SSE). Empty tries them in that order.
	Transport string
	Headers   map[string]string
	Auth      outbound.Auth
	Client    *outbound.Client

	Destination string       // default: [Destination] of these options
	Fingerprint string       // default: [Fingerprint] of these options
	Logger      *slog.Logger // default: slog.Default
	// OnHealth is called with an error when a session stops answering, and with nil once no session is unresponsive. It must
	// not call the source.
	OnHealth func(error)
}

// Validate finds the mistakes that show without any I/O.
func (o *Options) Validate() error {
	switch {
	case (o.Command == "") == (o.URL == ""):
		return errors.New("give either a command or a url, and not both")
	case o.Command != "":
		return o.validateProcess()
	default:
		return o.validateHTTP()
	}
}

func (o *Options) validateProcess() error {
	if o.Transport != "" || len(o.Headers) > 0 || len(o.Auth.All()) > 0 {
		return errors.New("transport, headers and auth go with a url: a command gets its credentials in env")
	}
	for name := range o.Env {
		if name == "" || strings.ContainsAny(name, "=\x00") {
			before, _, _ := strings.Cut(name, "=")
			return fmt.Errorf("env has a bad name that starts with %q: write each variable as NAME: value", before)
		}
	}
	return nil
}

func (o *Options) validateHTTP() error {
	switch {
	case len(o.Args)+len(o.Env) > 0 || o.Dir != "":
		return errors.New("args, env and cwd go with a command, not with a url")
	case !slices.Contains([]string{"", transportHTTP, transportSSE}, o.Transport):
		return fmt.Errorf("transport must be %q or %q, not %q", transportHTTP, transportSSE, o.Transport)
	}
	return outbound.ValidateEndpoint(o.URL, o.Auth, o.Headers)
}

// Destination identifies a server by its program or origin, plus a hash of the other settings, which may be secret.
// Changing a credential does not change the result.
func Destination(o Options) string {
	name := filepath.Base(o.Command)
	if words := strings.Fields(o.Command); len(words) > 1 {
		name = filepath.Base(words[0]) // Command may mistakenly hold arguments, which may be secret
	}
	if address, err := url.Parse(o.URL); err == nil && address.Host != "" {
		name = address.Scheme + "://" + address.Host
	}
	digest := sha256.Sum256([]byte(redact.New(o.settingsThat(mayRotate)).Text(strings.Join(o.settings(), "\x00"))))
	return fmt.Sprintf("%s#%x", name, digest[:6])
}

// Fingerprint hashes the settings without their credentials. Unlike [Destination], it includes settings whose names only
// look secret, such as PROJECT_KEY=website.
func Fingerprint(o Options) string { return fingerprint.OfSettings(o.settings(), o.Credentials()) }

func (o *Options) settings() []string {
	return slices.Concat([]string{o.Command, o.Dir, o.URL}, o.Args, assignments(o.Env), assignments(o.Headers))
}

func assignments(values map[string]string) (list []string) {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		list = append(list, name+"="+values[name])
	}
	return list
}

// Credentials returns Auth's secrets, and any setting that looks like a credential by its name, form or position.
func (o *Options) Credentials() []string { return o.settingsThat(redact.InSetting) }

// settingsThat returns Auth's secrets, and the values that pick selects from each setting. pick gets "" as a URL's name.
func (o *Options) settingsThat(pick func(name, value string) []string) []string {
	var found []string
	settings := slices.Concat([]string{o.URL}, assignments(o.Env), assignments(o.Headers), o.Args)
	for i, arg := range o.Args {
		if strings.HasPrefix(arg, "-") && !strings.Contains(arg, "=") && i+1 < len(o.Args) {
			settings = append(settings, arg+"="+o.Args[i+1])
		}
	}
	for _, setting := range settings {
		found = append(found, secretsIn(setting, pick)...)
	}
	found = slices.DeleteFunc(found, func(value string) bool { return len(value) < redact.MinSettingBytes })
	return append(found, o.Auth.All()...)
}

// secretsIn applies pick to a setting of the form NAME=value, "Name: value", or a URL.
func secretsIn(setting string, pick func(name, value string) []string) []string {
	if address, err := url.Parse(setting); err == nil && address.Host != "" {
		return pick("", setting)
	}
	at := strings.IndexAny(setting, "=:")
	if at <= 0 {
		return nil
	}
	name := strings.ReplaceAll(strings.ToLower(setting[:at]), "author_", "") // GIT_AUTHOR_NAME contains "auth", but is no secret
	value := strings.TrimSpace(setting[at+1:])
	if found := pick(name, value); len(found) > 0 {
		return found
	}
	return secretsIn(value, pick)
}

// mayRotate picks the secrets that a [Destination] leaves out. Destinations are stored, so this logic must not change.
func mayRotate(name, value string) []string {
	if address, err := url.Parse(value); name == "" && err == nil {
		password, _ := address.User.Password()
		return append(redact.InQuery(value, func(name, _ string) bool { return redact.SuggestsSecret(name) }), password)
	}
	if redact.SuggestsSecret(name) && !filepath.IsAbs(value) && !strings.Contains(value, "://") {
		return redact.WithoutScheme(value)
	}
	return nil
}
