package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/netip"
	"path/filepath"
	"regexp"
	"strings"
	"sync"

	"github.com/joho/godotenv"

	"github.com/fermata/fermata/internal/config/settings"
	"github.com/fermata/fermata/internal/model"
	"github.com/fermata/fermata/internal/policy"
	"github.com/fermata/fermata/internal/source/scripts/cron"
	"github.com/fermata/fermata/internal/store"
	"github.com/fermata/fermata/internal/store/cache"
	"github.com/fermata/fermata/internal/text/textfile"
	"github.com/fermata/fermata/oauth"
	"github.com/fermata/fermata/protocol"
)

const (
	// clusterName is the [Config.Name] of every config file that has a store. The nodes of one
	// database share one configuration, wherever each keeps its copy of the file.
	clusterName = "cluster"
	// memoryCacheBytes is the size of `cache: memory`.
	memoryCacheBytes = 256 << 20
)

// Load reads a YAML or JSON config file. It replaces ${NAME} in values from the
// environment, or else from .env beside the file, and resolves paths against the file's folder. The error lists every
// mistake in the file, each with its line. The config of Claude Desktop, Cursor or VS Code
// is read as it is.
func Load(path string) (Config, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return Config{}, fmt.Errorf("cannot read the config: %w", err)
	}
	return Parse(path, text)
}

// Parse is [Load] for a file that has that text.
func Parse(path string, text []byte) (Config, error) {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return Config{}, err
	}
	config, dir := Config{Name: absolute}, filepath.Dir(absolute)
	var other foreignFile
	if err := settings.Decode(path, text, fileField(&config, &other, dir)); err != nil {
		return Config{}, err
	}
	if err := config.addForeign(&other, dir); err != nil {
		return Config{}, err
	}
	if config.Store != "" {
		config.Name = clusterName
	}
	return config, nil
}

// Schema returns the JSON Schema of the file that [Load] reads.
func Schema() json.RawMessage {
	return settings.Schema("Fermata's config file", fileField(new(Config), new(foreignFile), ""))
}

var mentionsStore = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?m)(^|[{,])\s*["']?store["']?\s*:`) })

// LoadStore reads only [Config.Store] from a config file, so that a mistake elsewhere does
// not matter. A file that cannot be read, or never mentions one, has none.
func LoadStore(path string) (url string, err error) {
	if text, unread := textfile.Read(path); unread == nil && mentionsStore().Match(text) {
		err = settings.Decode(path, text, settings.OpenObject(settings.Keys{"store": checked(store.CheckURL)(&url)}))
	}
	return url, err
}

func fileField(config *Config, other *foreignFile, dir string) settings.Field {
	keys := newReader(dir).Keys(config)
	keys["$schema"] = settings.Anything() // for an editor
	for _, key := range foreignKeys {
		keys[key] = settings.Map(&other.entries, foreignField)
	}
	shared := maps.Clone(keys)
	other.filters.addKeys(shared)
	shared["model"] = settings.IfHas([]string{"embedding", "chat", "providers"}, keys["model"], settings.Anything()) // or it is the other program's
	return settings.IfHas(foreignKeys, settings.OpenObject(shared), settings.Object(keys))
}

// newReader knows the values that need more than a tag. Paths are relative to dir.
func newReader(dir string) *settings.Reader {
	r := &settings.Reader{Formats: map[string]func(*string) settings.Field{
		"blank":     settings.OptionalText,
		"argument":  settings.Argument,
		"condition": checked(policy.CheckCondition),
		"host":      checked(checkHost),
		"origin":    checked(checkOrigin),
		"store":     checked(store.CheckURL),
		"tool":      checked(policy.CheckToolPattern),
		"cron":      checked(func(line string) error { return errorOf(cron.Parse(line, "")) }),
		"timezone":  checked(func(name string) error { return errorOf(cron.Zone(name)) }),
		"provider":  checked(func(name string) error { return errorOf(model.Provider(name)) }),
		"preset":    func(preset *string) settings.Field { return settings.Choice(preset, oauth.Presets()...) },
		"path": func(path *string) settings.Field {
			return settings.Text(path).Then(func() error {
				*path = resolve(*path, dir)
				return nil
			})
		},
	}}
	settings.Define(r, cacheField)
	settings.Define(r, levelField)
	settings.Define(r, networkField)
	settings.Define(r, func(right *Right) settings.Field { return r.Struct(right).At(&right.Place) })
	settings.Define(r, func(l *Log) settings.Field { return r.Struct(&logFile{Log: l}) })
	settings.Define(r, func(s *Source) settings.Field { return r.Struct(&sourceFile{Source: s}) })
	settings.Define(r, func(m *mcpFile) settings.Field {
		return r.Struct(m).Then(func() error { return m.complete(m.EnvFile, dir) })
	})
	settings.Define(r, func(o *oauth.Config) settings.Field {
		return r.Struct(&oauthFile{Config: o, OperationScopes: true, OfflineAccess: true})
	})
	return r
}

func checked(check func(string) error) func(*string) settings.Field {
	return func(text *string) settings.Field {
		return settings.Text(text).Then(func() error { return check(*text) })
	}
}

// errorOf is for a parser that is called only as a check.
func errorOf[T any](_ T, err error) error { return err }

func resolve(path, dir string) string {
	if path = textfile.ExpandHome(path); path == "" || IsURL(path) || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

func cacheField(provider *protocol.CacheProvider) settings.Field {
	var kind string
	return settings.Choice(&kind, "store", "memory").Then(func() error {
		if kind == "memory" {
			*provider = cache.NewMemory(memoryCacheBytes)
		}
		return nil
	})
}

func networkField(network *netip.Prefix) settings.Field {
	var text string
	return settings.Text(&text).Then(func() error {
		if ip, err := netip.ParseAddr(text); err == nil {
			*network = netip.PrefixFrom(ip, ip.BitLen())
		} else if *network, err = netip.ParsePrefix(text); err != nil {
			return errors.New("must be an address or a network, such as 10.0.0.0/8")
		}
		return nil
	})
}

func levelField(level *slog.Level) settings.Field {
	var name string
	return settings.Choice(&name, "debug", "info", "warn", "error").Then(func() error { return level.UnmarshalText([]byte(name)) })
}

// A type whose name ends in File adds the keys that a file writes differently from a Go program.
// Its Validate method carries their values over.

type logFile struct {
	*Log
	// How each line is written. Default: `text`.
	Format string `key:"format" oneof:"text json"`
}

func (f *logFile) Validate() error {
	f.JSON = f.Format == "json"
	return nil
}

type sourceFile struct {
	*Source
	// An MCP server: a process to start, or a URL.
	MCP *mcpFile `key:"mcp"`
}

type mcpFile struct {
	MCP
	// A file of `NAME=value` lines with more variables for the process.
	EnvFile string `key:"envFile" as:"path"`
	// The same as the source's `headers`.
	Headers map[string]string `key:"headers" as:"blank"`
}

func (f *sourceFile) Validate() error {
	if m := f.MCP; m != nil {
		f.Source.MCP = &m.MCP
		if m.Headers != nil {
			maps.Copy(m.Headers, f.Headers)
			f.Headers = m.Headers
		}
	}
	return f.Source.Validate()
}

// complete starts a process in dir unless it has a folder, and adds the variables of envFile, if any.
func (m *MCP) complete(envFile, dir string) error {
	if m.Command != "" && m.Dir == "" {
		m.Dir = dir
	}
	if envFile == "" {
		return nil
	}
	text, err := textfile.Read(envFile)
	if err != nil {
		return fmt.Errorf("cannot read its envFile: %w", err)
	}
	env, err := godotenv.UnmarshalBytes(text)
	if err != nil { // which quotes the file
		return errors.New("has an envFile with a line that is not NAME=value")
	}
	maps.Copy(env, m.Env)
	m.Env = env
	return nil
}

type oauthFile struct {
	*oauth.Config
	// A PEM file (RSA, EC or Ed25519) that signs in place of a secret.
	KeyFile string `key:"privateKey" as:"path"`
	// `false` ignores the scopes that an OpenAPI document gives its operations. Default: `true`.
	OperationScopes bool `key:"operationScopes"`
	// `false` does not add the scope `offline_access` where the issuer lists it. Default: `true`.
	OfflineAccess bool `key:"offlineAccess"`
}

func (o *oauthFile) Validate() error {
	o.Scopes, o.IgnoreOperationScopes = strings.Fields(strings.Join(o.Scopes, " ")), !o.OperationScopes
	o.OmitOfflineAccess = !o.OfflineAccess
	if o.OmitResource = strings.EqualFold(o.Resource, "false"); o.OmitResource || strings.EqualFold(o.Resource, "true") {
		o.Resource = ""
	}
	if o.OmitClientMetadata = strings.EqualFold(o.ClientMetadataURL, "false"); o.OmitClientMetadata {
		o.ClientMetadataURL = ""
	} else if o.ClientMetadataURL != "" && !strings.HasPrefix(o.ClientMetadataURL, "https://") {
		return errors.New("has a clientMetadataUrl that is neither an https address nor false")
	}
	if o.KeyFile != "" {
		key, err := textfile.Read(o.KeyFile)
		if err != nil {
			return fmt.Errorf("cannot read its privateKey: %w", err)
		}
		o.PrivateKey = string(key)
	}
	return o.Config.Validate()
}
