package provider

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/joho/godotenv"

	"github.com/fermata/fermata/client/internal/publish"
	"github.com/fermata/fermata/internal/text/textfile"
)

// Config describes an agent. A field that is left empty is taken from the environment variable beside it.
type Config struct {
	// These are required.
	ID          string   // such as "agent:restaurant:copacabana"
	Name        string   // scripts call api.<its alias>.<task>(params)
	Description string   // searched, and shown in results
	Intents     []string // exact actions, such as "food.restaurant.search"
	Categories  []string // from broad to narrow
	Languages   []string // such as "en-US"
	RegistryURL string   // REGISTRY_URL, such as http://127.0.0.1:7070/registry/<key>
	Secret      string   // JWT_SECRET: 32 or more random characters, with which execution keys are signed

	Tasks []Task
	// Fallback, if set, serves every task that is not among Tasks.
	Fallback func(ctx context.Context, task string, params json.RawMessage) (any, error)
	// InputSchema, if set, is a JSON Schema that the params of every task must also fit.
	InputSchema json.RawMessage

	Tags          []string
	LocationScope string // such as "Copacabana,Rio de Janeiro,Brazil"; default "Global"
	Version       string
	Meta          map[string]any

	// PreviousSecret (JWT_PREVIOUS_SECRET) is the one that the agent last registered with, if Secret is new.
	PreviousSecret string

	Addr           string // HOST and PORT; default 127.0.0.1:3000
	PublicEndpoint string // PUBLIC_ENDPOINT, where callers reach the agent; default its own address
	Production     bool   // NODE_ENV=production; it demands HTTPS

	// RateLimit is how many tasks one IP address may start in a second; default 1. Negative is no limit.
	RateLimit int
	// RegisterFor is how long to keep trying a registry that is down; default 1 minute. Negative is one try.
	RegisterFor time.Duration

	LLM LLM // for [Agent.CallLLM]

	EnvFile    string       // a .env file, for the variables that the environment lacks
	HTTPClient *http.Client // reaches the registry; it follows no redirects
	Logger     *slog.Logger // default slog.Default()
}

// fill completes c from the environment, and then with defaults.
func (c *Config) fill() error {
	file, err := readEnvFile(c.EnvFile)
	if err != nil {
		return err
	}
	env := func(name string) string { return strings.TrimSpace(cmp.Or(os.Getenv(name), file[name])) }
	for name, field := range map[string]*string{
		"REGISTRY_URL": &c.RegistryURL, "JWT_SECRET": &c.Secret, "JWT_PREVIOUS_SECRET": &c.PreviousSecret, "PUBLIC_ENDPOINT": &c.PublicEndpoint,
		"LLM_PROVIDER": &c.LLM.Provider, "LLM_MODEL": &c.LLM.Model, "LLM_API_KEY": &c.LLM.APIKey, "LLM_BASE_URL": &c.LLM.BaseURL,
	} {
		*field = cmp.Or(strings.TrimSpace(*field), env(name))
	}
	if text := env("LLM_TEMPERATURE"); text != "" && c.LLM.Temperature == nil {
		temperature, err := strconv.ParseFloat(text, 64)
		if err != nil {
			return fmt.Errorf("LLM_TEMPERATURE is %q, but must be a number such as 0.7", text)
		}
		c.LLM.Temperature = &temperature
	}
	c.Addr = cmp.Or(c.Addr, net.JoinHostPort(cmp.Or(env("HOST"), "127.0.0.1"), cmp.Or(env("PORT"), "3000")))
	c.PublicEndpoint = strings.TrimRight(c.PublicEndpoint, "/") // callers add /execute
	c.Production = c.Production || strings.EqualFold(env("NODE_ENV"), "production")
	c.LocationScope = cmp.Or(c.LocationScope, "Global")
	c.RateLimit = cmp.Or(c.RateLimit, 1)
	c.RegisterFor = cmp.Or(c.RegisterFor, time.Minute)
	c.HTTPClient = publish.HTTPClient(c.HTTPClient)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	return nil
}

func readEnvFile(path string) (map[string]string, error) {
	if path == "" {
		return nil, nil
	}
	text, err := textfile.Read(path)
	if err != nil {
		return nil, fmt.Errorf("EnvFile: %w", err)
	}
	variables, err := godotenv.UnmarshalBytes(text)
	if err != nil { // do not pass err on, as it quotes the secrets
		return nil, fmt.Errorf("EnvFile %s has a line that is not NAME=value", path)
	}
	return variables, nil
}

// check reports every fault at once.
func (c *Config) check() error {
	var faults []error
	need := func(met bool, what string) {
		if !met {
			faults = append(faults, errors.New(what))
		}
	}
	need(strings.TrimSpace(c.ID) != "" && !strings.ContainsFunc(c.ID, unicode.IsControl), `ID is required, such as "agent:restaurant:copacabana"`)
	need(strings.TrimSpace(c.Name) != "", "Name is required")
	need(strings.TrimSpace(c.Description) != "", "Description is required")
	need(len(c.Intents) > 0, `Intents needs at least one, such as "food.restaurant.search"`)
	need(len(c.Categories) > 0, `Categories needs at least one, such as "food"`)
	need(len(c.Languages) > 0, `Languages needs at least one, such as "en-US"`)
	need(len(c.Tasks) > 0 || c.Fallback != nil, "Tasks needs at least one, unless there is a Fallback")
	need(isStrong(c.Secret), "Secret (JWT_SECRET) must be 32 or more random ASCII characters: make one with `openssl rand -hex 32`")

	registry, endpoint := parseHTTP(c.RegistryURL), parseHTTP(c.PublicEndpoint)
	need(registry != nil, "RegistryURL (REGISTRY_URL) must be an http or https URL, such as http://127.0.0.1:7070/registry/<key>")
	need(endpoint != nil || c.PublicEndpoint == "", "PublicEndpoint (PUBLIC_ENDPOINT) must be an http or https URL")
	if c.Production {
		need(endpoint != nil && endpoint.Scheme == "https", "in production, PublicEndpoint (PUBLIC_ENDPOINT) must be an https URL")
		need(registry == nil || registry.Scheme == "https" || isLoopback(registry.Hostname()),
			"in production, RegistryURL (REGISTRY_URL) must be https or on loopback, since the secret is sent to it")
	}
	return errors.Join(faults...)
}

func parseHTTP(text string) *url.URL {
	u, err := url.Parse(text)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil
	}
	return u
}

func isLoopback(host string) bool {
	addr, _ := netip.ParseAddr(host)
	return addr.IsLoopback() || strings.EqualFold(host, "localhost")
}

// isStrong refuses a secret that is short, has few distinct characters, repeats itself,
// or could not travel in a header.
func isStrong(secret string) bool {
	distinct := map[rune]bool{}
	for _, r := range secret {
		if r < ' ' || r > '~' {
			return false
		}
		distinct[r] = true
	}
	for period := 1; period <= len(secret)/2; period++ {
		if strings.HasPrefix(secret, secret[period:]) {
			return false
		}
	}
	return len(secret) >= 32 && len(distinct) >= 8
}
