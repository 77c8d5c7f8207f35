// Package config holds a server's settings, reads them from a file, and checks them. It starts nothing.
//
// A setting is one struct field. Its tag gives its key in the file (see [settings.Reader]), and its
// comment is its row in docs/reference/config.md, which `go test ./internal/config -update` writes.
// The error of a Validate method continues a sentence that begins with the setting's name.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"
	"time"

	"github.com/fermata/fermata/internal/auth"
	"github.com/fermata/fermata/internal/model"
	"github.com/fermata/fermata/internal/observe/webhook"
	"github.com/fermata/fermata/internal/outbound"
	"github.com/fermata/fermata/internal/policy"
	"github.com/fermata/fermata/internal/store"
	"github.com/fermata/fermata/oauth"
	"github.com/fermata/fermata/protocol"
	"github.com/fermata/fermata/sandbox"
)

// A Config describes a server. The zero value is ready to use.
type Config struct {
	// The tools, by the name that scripts use: `api.NAME`. A name has no dot.
	// Each source has exactly one of `openapi`, `mcp`, `graphql`, `a2a` and `scripts`.
	Sources map[string]Source `key:"sources"`
	// Which calls run, wait for approval or are blocked.
	Policy policy.Config `key:"policy"`
	// The policy for provider agents, services and the MCP servers that users add.
	Registry Registry `key:"registry"`
	// Bounds on executions, memory and storage.
	Limits Limits `key:"limits"`
	// What MCP hosts are offered.
	MCPHosts MCPHosts `key:"mcpHosts"`
	// The models that the server itself calls.
	Model model.Config `key:"model"`
	// The `postgres://` URL of a database that any number of servers share. They need the same
	// secret and admin key. Default: SQLite, in the data folder.
	Store string `key:"store" as:"store"`
	// Where `atp.cache` keeps values. In the `store`, they outlive a restart and every process sees them,
	// but each `set` waits for the disk. `memory` holds 256 MiB in the process, and drops the least recently used. Default: `store`.
	Cache protocol.CacheProvider `key:"cache"`
	// Where people and other servers reach this one: for redirects, cards, links and the hosts
	// that requests may name. Default: the address that it listens on.
	PublicURL string `key:"publicUrl"`
	// Serves HTTPS, without HTTP/2. The files are read again when they change.
	TLS TLS `key:"tls"`
	// The server's names, besides IP addresses, `localhost` and the host of its public URL.
	// `*.example.com` and `*` stand for many. The port does not count.
	AllowedHosts []string `key:"allowedHosts" as:"host"`
	// The other sites whose pages may call the server, such as `https://app.example.com`.
	AllowedOrigins []string `key:"allowedOrigins" as:"origin"`
	// Bounds each user's requests to one process. Answers and cancellations get through when other requests do not.
	RateLimit auth.RateLimit `key:"rateLimit"`
	// An issuer whose JWTs stand in for API keys.
	OIDC *auth.OIDC `key:"oidc"`
	// Which addresses may be called on a caller's word, such as a provider agent's endpoint.
	// Configured sources are not subject to it.
	Outbound Outbound `key:"outbound"`
	// Who is told whenever an approval or an account link waits, or an unattended run fails.
	Webhook *Webhook `key:"webhook"`
	// A file that the audit trail is appended to, as JSON Lines.
	AuditFile string `key:"audit.file" as:"path"`
	// What the command line logs. A Go program sets `Logger` instead.
	Log Log `key:"log"`

	// The rest are for Go programs.

	// Warnings tell of what [Load] had to leave out. The server logs them.
	Warnings []string
	// Credentials keeps tokens and other secrets; by default the store does, encrypted.
	Credentials protocol.AuthProvider
	// Audit, if set, also receives the audit trail. An execution waits for each Write.
	Audit protocol.AuditSink
	// Tools are the program's own, each in the source that its Namespace names. See server.Func.
	Tools []protocol.Tool
	// ToolOAuth has the Tools of a source run with their callers' own accounts. See server.Token.
	ToolOAuth map[string]oauth.Config
	// Name identifies this set of sources across restarts, among the processes that share
	// a data folder. [Load] sets the file's absolute path, or one name for all files
	// that have a store; the default is the program's name.
	Name string
	// DataDir holds the journal and the generated keys; default [DefaultDataDir].
	DataDir string
	// APIKey is the admin key; default $FERMATA_API_KEY, or else one generated into DataDir.
	APIKey string
	// Secret is 64 hex digits from which signing keys derive; default $FERMATA_SECRET,
	// or else one generated into DataDir.
	Secret string
	// PreviousSecret opens what was sealed before Secret changed; default $FERMATA_SECRET_PREVIOUS. See server.RotateSecret.
	PreviousSecret string
	// AllowUnconfined lets a server start on Linux where neither seccomp nor Landlock works.
	// FERMATA_ALLOW_UNCONFINED=1 sets it too.
	AllowUnconfined bool
	// Logger defaults to [slog.Default].
	Logger *slog.Logger
	// ListenAddress, if set, is that of the listener that server.Server.Serve will be given. Without it, the
	// executions that New takes up have no default PublicURL and no loopback in [Outbound] until then.
	ListenAddress net.Addr
	// Passive suits a short-lived process: it never takes over an execution unasked, and
	// loads a source only once something needs it.
	Passive bool
	// Guest suits a process that serves no port: its APIKey, or its lack of one, does not
	// replace the key that the data folder's server runs with. Passive implies it.
	Guest bool
	// ApproveCommand is what the user of a host on server.Server.ServeMCP is told to type; default "fermata approve ID".
	ApproveCommand func(executionID string) string
}

// Limits bound executions. Zero means the default, never "unlimited".
type Limits struct {
	// Compute, timer and tool time of an execution that asks for none. Waiting for a callback, or in `atp.sleep`, is free. Default: `30s`.
	Timeout time.Duration `key:"timeout"`
	// The most time that a request may ask for, and that of a run by a schedule or a hook. Default: `10m`, or `timeout` if longer.
	MaxTimeout time.Duration `key:"maxTimeout"`
	// How long a callback stays open, and the longest `atp.sleep`. Default: `7d`.
	Pause time.Duration `key:"pause"`
	// How long an ended execution is kept. Default: `30d`.
	Retention time.Duration `key:"retention"`
	// Memory of one script. Default: `512MiB`.
	Memory int64 `key:"memory"`
	// LLM calls by one execution, to the client's model or the server's. Default: `1000`.
	LLMCalls int `key:"llmCalls"`
	// Calls of all kinds by one execution. Default: `10000`.
	Calls int `key:"calls"`
	// The most sandbox processes. A paused script gives its worker up when another needs it. Default: `64`.
	Workers int `key:"workers"`
	// A quarter is the server's budget for requests, contexts, journals and results. The rest is
	// for workers. Default: half the machine's, at least `1GiB`.
	TotalMemory int64 `key:"totalMemory"`
	// What one user's executions take in the store, ended ones included. Default: `10GiB`.
	JournalStorage int64 `key:"journalStorage"`
	// What one user's cached values take in the store. As much again for each of sessions, learned
	// shapes, and hosted agents with their tools and A2A tasks. Default: `512MiB`.
	DataStorage int64 `key:"dataStorage"`
	// The most child processes of all MCP sources. Default: `64`.
	MCPProcesses int `key:"mcpProcesses"`
	// The text of one result for an MCP host; at least `4KiB`. Default: `24KiB`.
	MCPResult int64 `key:"mcpResult" min:"4KiB"`
	// How long an MCP host waits for one result. Default: `50s`.
	MCPWait time.Duration `key:"mcpWait"`
}

// Validate checks the limits against each other.
func (l *Limits) Validate() error {
	switch {
	case min(l.Timeout, l.MaxTimeout, l.Pause, l.Retention, l.MCPWait) < 0,
		min(l.Memory, l.TotalMemory, l.MCPResult, l.JournalStorage, l.DataStorage) < 0,
		min(l.LLMCalls, l.Calls, l.Workers, l.MCPProcesses) < 0:
		return errors.New("cannot be negative")
	case l.MCPResult > 0 && l.MCPResult < 4<<10:
		return errors.New("has an mcpResult below 4KiB, which leaves no room for a result")
	case l.MaxTimeout > 0 && l.Timeout > l.MaxTimeout:
		return errors.New("has a timeout above its maxTimeout")
	case l.TotalMemory > 0 && l.Memory > l.TotalMemory:
		return errors.New("has a memory above its totalMemory")
	}
	return nil
}

// MemoryShares splits TotalMemory between the server's budget and the workers. The budget has room for the largest request.
func MemoryShares(l Limits) (server, workers int64) {
	total := cmp.Or(l.TotalMemory, sandbox.DefaultTotalMemory())
	return max(total/4, 192<<20), total - total/4
}

// LimitHeap has Go collect garbage before the process holds twice the server's share of
// TotalMemory, unless GOMEMLIMIT is set. It is for a program that does little but run a server.Server.
func (l Limits) LimitHeap() {
	if share, _ := MemoryShares(l); os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(2 * share)
	}
}

// MCPHosts says what MCP hosts are offered.
type MCPHosts struct {
	// Tools that a host gets beside `execute`, under the same policy: `shop.refund`, or `shop.get*`.
	Direct []string `key:"direct" as:"tool"`
	// Asks nobody through a host's forms, only in the console or at a terminal. Default: `false`.
	NoForms bool `key:"noForms"`
}

// Registry is the policy for the sources that register themselves.
type Registry struct {
	// Which calls wait for a person, if no rule decides. Default: `writes`.
	Approval protocol.ApprovalMode `key:"approval" oneof:"writes destructive always never"`
	// Patterns of `get_menu` or `Bistro.get_menu`: the tools that change nothing. What a registered
	// tool says of itself does not make it a read.
	Reads []string `key:"reads"`
}

// Outbound restricts the addresses that callers name.
type Outbound struct {
	// Private or loopback networks to open, to plain HTTP too, such as `10.0.0.0/8`. Nothing opens link-local ones.
	// Default: HTTPS to public addresses, and loopback while only this machine can reach the server.
	Allow []netip.Prefix `key:"allow"`
}

// TLS names the files with which a server speaks HTTPS.
type TLS struct {
	// A PEM file with the certificate and its chain.
	Certificate string `key:"certificate,required" as:"path"`
	// A PEM file with its private key.
	Key string `key:"key,required" as:"path"`
}

// A Webhook is told whenever an approval or an account link waits, or an unattended run fails.
type Webhook struct {
	// Where to POST. Only its host is ever logged.
	URL string `key:"url,required"`
	// Signs each message, as Standard Webhooks specifies: `whsec_` and at least 24 bytes in base64.
	Secret string `key:"secret,required"`
	// How long a client has to answer before anyone is told. Default: `2s`.
	Delay time.Duration `key:"delay"`
	// Adds the call's arguments, redacted as in the audit trail. Default: `false`.
	Arguments bool `key:"arguments"`
	// `text` sends only that member. Default: `text` to a URL of Google Chat or Mattermost, and `full` to any other.
	Format string `key:"format" oneof:"full text"`
}

// Validate checks the URL and the secret.
func (w *Webhook) Validate() error { return errorOf(WebhookOptions(w)) }

// WebhookOptions returns the options that the settings decide.
func WebhookOptions(w *Webhook) (options webhook.Options, err error) {
	options.Delay, options.Arguments = w.Delay, w.Arguments
	if options.URL, err = outbound.ParseURL("url", w.URL); err != nil {
		return options, errors.New("needs a full url with no user or password in it, such as https://chat.example/hook")
	}
	options.TextOnly = w.Format == "text" || w.Format == "" && webhook.WantsTextOnly(options.URL)
	if options.Signer, err = webhook.NewSigner(w.Secret); err != nil {
		return options, fmt.Errorf("has a secret that %w", err)
	}
	return options, nil
}

// Log says how to log.
type Log struct {
	// `debug`, `info`, `warn` or `error`. `debug` adds every start, call, pause, replay and end. Default: `info`.
	Level slog.Level `key:"level"`
	JSON  bool       // or else text
}

// Logger returns one that writes to w, for [Config.Logger].
func (l Log) Logger(w io.Writer) *slog.Logger {
	options := &slog.HandlerOptions{Level: l.Level}
	if l.JSON {
		return slog.New(slog.NewJSONHandler(w, options))
	}
	return slog.New(slog.NewTextHandler(w, options))
}

// StoreName says where the config keeps its data, with no password.
func (c Config) StoreName() string { return StoreLocation(c).String() }

// StoreLocation says where the config keeps its data.
func StoreLocation(c Config) store.Location { return store.Location{Dir: c.DataDir, URL: c.Store} }

// Portless reports whether the config is that of a process which serves no port.
func Portless(c Config) bool { return c.Passive || c.Guest }

// WithDefaults fills in what the environment decides, and checks what [Load] would have checked.
// Sources, policy and models are checked by the packages that load them.
func WithDefaults(c Config) (_ Config, err error) {
	if err := validate(c); err != nil {
		return c, err
	}
	c.Name = cmp.Or(c.Name, filepath.Base(os.Args[0]))
	c.APIKey = cmp.Or(c.APIKey, os.Getenv("FERMATA_API_KEY"))
	c.Secret = cmp.Or(c.Secret, os.Getenv("FERMATA_SECRET"))
	c.PreviousSecret = cmp.Or(c.PreviousSecret, os.Getenv("FERMATA_SECRET_PREVIOUS"))
	c.AllowUnconfined = c.AllowUnconfined || os.Getenv("FERMATA_ALLOW_UNCONFINED") == "1"
	c.Logger = cmp.Or(c.Logger, slog.Default())
	if c.DataDir == "" {
		c.DataDir, err = DefaultDataDir()
	}
	return c, err
}

func validate(c Config) error {
	check := func(name string, err error) error {
		if err != nil {
			return fmt.Errorf("%s %w", name, err)
		}
		return nil
	}
	errs := []error{check("Config.Limits", c.Limits.Validate())}
	if limit := c.RateLimit; min(limit.PerSecond, limit.Burst, limit.Concurrent) < 0 {
		errs = append(errs, errors.New("Config.RateLimit cannot be negative"))
	}
	for _, host := range c.AllowedHosts {
		errs = append(errs, check(fmt.Sprintf("Config.AllowedHosts: %q", host), checkHost(host)))
	}
	for _, pattern := range c.MCPHosts.Direct {
		errs = append(errs, check(fmt.Sprintf("Config.MCPHosts.Direct: %q", pattern), policy.CheckToolPattern(pattern)))
	}
	for _, origin := range c.AllowedOrigins {
		errs = append(errs, check(fmt.Sprintf("Config.AllowedOrigins: %q", origin), checkOrigin(origin)))
	}
	if c.OIDC != nil {
		errs = append(errs, check("Config.OIDC", c.OIDC.Validate()))
	}
	if c.Webhook != nil {
		errs = append(errs, check("Config.Webhook", c.Webhook.Validate()))
	}
	return errors.Join(errs...)
}

func checkHost(host string) error {
	if host != "*" && (host == "" || strings.ContainsAny(strings.TrimPrefix(host, "*."), "/*, ")) {
		return errors.New("must be a host name, such as fermata.example.com or *.example.com")
	}
	return nil
}

func checkOrigin(text string) error {
	origin, err := url.Parse(text)
	if err != nil || origin.Scheme == "" || origin.Host == "" || strings.Contains(origin.Host, "*") || strings.Trim(origin.Path, "/") != "" {
		return errors.New("must be a scheme and a host, such as https://app.example.com")
	}
	return nil
}

// DefaultDataDir returns $FERMATA_DATA, or else the user's own folder for Fermata.
func DefaultDataDir() (string, error) {
	if dir := os.Getenv("FERMATA_DATA"); dir != "" {
		return dir, nil
	}
	base, err := userDataDir()
	if err != nil {
		return "", fmt.Errorf("there is no default data folder, as %w; set FERMATA_DATA to one", err)
	}
	return filepath.Join(base, "fermata"), nil
}

func userDataDir() (string, error) {
	switch runtime.GOOS {
	case "darwin":
		return os.UserConfigDir()
	case "windows":
		return os.UserCacheDir() // %LocalAppData%, which does not roam
	}
	if dir := os.Getenv("XDG_DATA_HOME"); filepath.IsAbs(dir) {
		return dir, nil
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, ".local", "share"), err
}
