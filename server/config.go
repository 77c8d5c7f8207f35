package server

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/fermata/fermata/protocol"
)

// A Config describes a server. The zero value is ready to use.
type Config struct {
	// A config file sets these. See [LoadConfig].
	Limits  Limits
	Sources map[string]Source // by the name that scripts use: api.<name>
	Policy  Policy
	// Cache keeps the values of atp.cache; by default the store does. See also [MemoryCache].
	Cache protocol.CacheProvider
	// AuditFile, if set, has the audit trail appended to it as JSON Lines.
	AuditFile string

	// Audit, if set, also receives the audit trail. An execution waits for each Write.
	Audit protocol.AuditSink
	// Tools are the program's own, each in the source that its Namespace names. See [Func].
	Tools []protocol.Tool
	// Name identifies this set of sources across restarts, among the processes that share
	// a data folder. LoadConfig sets the file's absolute path; the default is the program's name.
	Name string
	// DataDir holds the journal and the generated keys; default [DefaultDataDir].
	DataDir string
	// APIKey is the admin key; default $FERMATA_API_KEY, or else one generated into DataDir.
	APIKey string
	// Secret is 64 hex digits from which signing keys derive; default $FERMATA_SECRET,
	// or else one generated into DataDir.
	Secret string
	// Logger defaults to [slog.Default].
	Logger *slog.Logger
	// Passive suits a short-lived process: it never takes over an execution unasked.
	Passive bool
}

// Limits bound executions. Zero means the default, never "unlimited".
type Limits struct {
	Timeout    time.Duration // of a request that names none; default 30s
	MaxTimeout time.Duration // the most that a request may ask for; default 10m
	Pause      time.Duration // how long a callback stays open; default 7 days
	Retention  time.Duration // how long an ended execution is kept; default 30 days
	Memory     int64         // bytes for one script; default 512 MiB
	LLMCalls   int           // by one execution; default 1,000
	Calls      int           // of all kinds, by one execution; default 10,000

	Workers     int   // sandbox processes; default 64
	TotalMemory int64 // bytes for all workers together; default half the machine's
}

// A Source is an HTTP API whose operations become tools.
type Source struct {
	OpenAPI  string // the path or URL of an OpenAPI document
	BaseURL  string // default: the document's first server
	Auth     Auth
	Headers  map[string]string     // sent with every request
	Approval protocol.ApprovalMode // default [protocol.ApproveWrites]
}

// Auth holds a source's credentials, which no script sees. Set one kind.
type Auth struct {
	Bearer string

	Username, Password string // HTTP basic

	// APIKey goes where the document says, unless Header or Query names a place.
	APIKey, Header, Query string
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
