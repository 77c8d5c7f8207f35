package server

import (
	"encoding/json"

	"github.com/fermata/fermata/internal/auth"
	"github.com/fermata/fermata/internal/config"
	"github.com/fermata/fermata/internal/model"
	"github.com/fermata/fermata/internal/policy"
	"github.com/fermata/fermata/internal/store/cache"
	"github.com/fermata/fermata/oauth"
	"github.com/fermata/fermata/protocol"
)

// A Config describes a server. The zero value is ready to use, and [LoadConfig] reads one from a file.
//
// These fields are also keys of that file, and docs/reference/config.md describes each:
//
//	Sources         map[string]Source       the tools, by the name that scripts use
//	Policy          Policy                  which calls run, ask or are blocked
//	Registry        Registry                the same, for sources that register themselves
//	Limits          Limits                  bounds on executions, memory and storage
//	Model           Model                   the models that the server itself calls
//	MCPHosts        MCPHosts                what MCP hosts are offered
//	Store           string                  a postgres:// URL; default SQLite in DataDir
//	Cache           protocol.CacheProvider  keeps atp.cache; default the store
//	PublicURL       string                  where people and other servers reach this one
//	TLS             TLS                     the files with which to serve HTTPS
//	AllowedHosts    []string                the server's other names
//	AllowedOrigins  []string                the sites whose pages may call it
//	RateLimit       RateLimit               bounds on each user's requests
//	OIDC            *OIDC                   an issuer whose JWTs are taken as API keys are
//	Outbound        Outbound                the private networks that callers may name
//	Webhook         *Webhook                who is told when a person is needed
//	AuditFile       string                  where the audit trail is appended
//	Log             Log                     what the command line logs
//
// These are only for Go programs:
//
//	Tools            []protocol.Tool        the program's own; see Func
//	ToolOAuth        map[string]OAuth       the sources of Tools that use callers' accounts; see Token
//	Name             string                 decides which stored pauses are this program's; default its name
//	DataDir          string                 holds the store and generated keys; default DefaultDataDir
//	APIKey           string                 the admin key; default $FERMATA_API_KEY, or a generated one
//	Secret           string                 64 hex digits; default $FERMATA_SECRET, or a generated one
//	PreviousSecret   string                 opens what an earlier Secret sealed; see RotateSecret
//	Credentials      protocol.AuthProvider  keeps tokens and secrets; default the store, encrypted
//	Audit            protocol.AuditSink     also receives the audit trail
//	Logger           *slog.Logger           default slog.Default()
//	AllowUnconfined  bool                   starts on Linux even without seccomp and Landlock
//	ListenAddress    net.Addr               that of the listener which Serve will be given
//	Passive          bool                   takes over no execution unasked, and loads sources on demand
//	Guest            bool                   serves no port, so its APIKey does not become the data folder's
//	ApproveCommand   func(string) string    what an MCP host's user is told to type to approve an execution
//	Warnings         []string               what LoadConfig left out; the server logs them
type Config = config.Config

// The parts of a [Config]. docs/reference/config.md describes their fields.
type (
	// Limits bound executions. Zero means the default, never "unlimited".
	Limits = config.Limits
	// A RateLimit bounds each user's requests to this process.
	RateLimit = auth.RateLimit
	// MCPHosts says what MCP hosts are offered.
	MCPHosts = config.MCPHosts
	// OIDC lets callers show the JWTs of an issuer in place of API keys.
	OIDC = auth.OIDC
	// TLS names the PEM files with which [Server.Serve] speaks HTTPS.
	TLS = config.TLS
	// Outbound says which private addresses callers may make the server call.
	Outbound = config.Outbound
	// A Webhook is told whenever an approval or an account link waits, or an unattended run fails.
	Webhook = config.Webhook
	// Log is what a config file says about logging.
	Log = config.Log

	// A Source is a set of tools. Set one of OpenAPI, MCP, GraphQL, A2A and Scripts.
	Source = config.Source
	// An MCP server is a process to start, or a URL.
	MCP = config.MCP
	// GraphQL names an endpoint.
	GraphQL = config.GraphQL
	// A Script is a file of JavaScript or TypeScript that is offered as a tool.
	Script = config.Script
	// A Right lets a [Script] call a tool unasked.
	Right = config.Right
	// A Schedule starts a [Script] at set times.
	Schedule = config.Schedule
	// A Hook starts a [Script] when another system posts to it.
	Hook = config.Hook
	// A Filter matches the operations of an OpenAPI document.
	Filter = config.Filter
	// Auth holds a source's credentials, which no script sees.
	Auth = config.Auth
	// OAuth has each user call a source with an account of their own.
	OAuth = oauth.Config

	// A Policy says which calls run, ask or are blocked.
	Policy = policy.Config
	// A Rule matches a call if all its fields do.
	Rule = policy.Rule
	// An Action is what a [Rule] does with a call.
	Action = policy.Action
	// A Trust lets the sensitive data of one source go to another unasked.
	Trust = policy.Trust
	// Registry is the policy for provider agents and services, which register themselves.
	Registry = config.Registry

	// Model names the models that the server itself calls.
	Model = model.Config
	// A ModelEndpoint is one model.
	ModelEndpoint = model.Endpoint
	// A ModelProvider is an account with a vendor.
	ModelProvider = model.Account
)

// The actions.
const (
	Allow = policy.Allow
	Ask   = policy.Ask
	Block = policy.Block
)

// LoadConfig reads a YAML or JSON config file, or that of Claude Desktop, Cursor or VS Code.
// The error lists every mistake in the file, each with its line.
func LoadConfig(path string) (Config, error) { return config.Load(path) }

// ConfigSchema returns the JSON Schema of the file that [LoadConfig] reads.
func ConfigSchema() json.RawMessage { return config.Schema() }

// LoadStore reads only the key store from a config file, so that a mistake elsewhere does not matter.
func LoadStore(path string) (url string, err error) { return config.LoadStore(path) }

// DefaultDataDir returns $FERMATA_DATA, or else the user's own folder for Fermata.
func DefaultDataDir() (string, error) { return config.DefaultDataDir() }

// MemoryCache returns a cache for [Config.Cache] that drops the least recently used
// values to stay within a number of bytes. It is lost with the process.
func MemoryCache(bytes int) protocol.CacheProvider { return cache.NewMemory(bytes) }

// KeyFile is where the admin key is generated, if a server is given none.
func KeyFile(dataDir string) string { return auth.KeyFile(dataDir) }

// FolderKey returns the admin key that was generated into dataDir.
func FolderKey(dataDir string) (string, error) { return auth.FolderKey(dataDir) }

// CheckKey returns nil if key is an admin key of dataDir. It needs no running server.
func CheckKey(dataDir, key string) error { return auth.CheckKey(dataDir, key) }
