package server

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/fermata/fermata/internal/settings"
	"github.com/fermata/fermata/internal/textfile"
	"github.com/fermata/fermata/protocol"
)

// LoadConfig reads a YAML or JSON config file. It replaces ${NAME} in values from the
// environment, and resolves paths against the file's folder. The error lists every
// mistake in the file, each with its line.
func LoadConfig(path string) (Config, error) {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return Config{}, err
	}
	text, err := textfile.Read(path)
	if err != nil {
		return Config{}, fmt.Errorf("cannot read the config: %w", err)
	}
	config, dir := Config{Name: absolute}, filepath.Dir(absolute)
	err = settings.Decode(path, text, settings.Object(settings.Keys{
		"limits":  limitsField(&config.Limits),
		"sources": settings.Map(&config.Sources, func(s *Source) settings.Field { return sourceField(s, dir) }),
		"policy":  policyField(&config.Policy),
		"cache":   cacheField(&config.Cache),
		"audit":   settings.Object(settings.Keys{"file": pathField(&config.AuditFile, dir)}),
	}))
	if err != nil {
		return Config{}, err
	}
	return config, nil
}

func pathField(path *string, dir string) settings.Field {
	return settings.Text(path).Then(func() error {
		if !strings.Contains(*path, "://") && !filepath.IsAbs(*path) {
			*path = filepath.Join(dir, *path)
		}
		return nil
	})
}

func cacheField(provider *protocol.CacheProvider) settings.Field {
	var kind string
	return settings.Choice(&kind, "store", "memory").Then(func() error {
		if kind == "memory" {
			*provider = MemoryCache(memoryCacheBytes)
		}
		return nil
	})
}

func limitsField(l *Limits) settings.Field {
	return settings.Object(settings.Keys{
		"timeout":     settings.Duration(&l.Timeout),
		"maxTimeout":  settings.Duration(&l.MaxTimeout),
		"pause":       settings.Duration(&l.Pause),
		"retention":   settings.Duration(&l.Retention),
		"memory":      settings.Size(&l.Memory),
		"llmCalls":    settings.Count(&l.LLMCalls),
		"calls":       settings.Count(&l.Calls),
		"workers":     settings.Count(&l.Workers),
		"totalMemory": settings.Size(&l.TotalMemory),
	}).Then(l.validate)
}

func (l *Limits) validate() error {
	if min(l.Timeout, l.MaxTimeout, l.Pause, l.Retention) < 0 || min(l.Memory, l.TotalMemory) < 0 || min(l.LLMCalls, l.Calls, l.Workers) < 0 {
		return errors.New("cannot be negative")
	}
	if l.MaxTimeout > 0 && l.Timeout > l.MaxTimeout {
		return errors.New("has a timeout above its maxTimeout")
	}
	if l.TotalMemory > 0 && l.Memory > l.TotalMemory {
		return errors.New("has a memory above its totalMemory")
	}
	return nil
}

func sourceField(s *Source, dir string) settings.Field {
	return settings.Object(settings.Keys{
		"openapi":  pathField(&s.OpenAPI, dir),
		"baseUrl":  settings.Text(&s.BaseURL),
		"auth":     authField(&s.Auth),
		"headers":  settings.Map(&s.Headers, settings.OptionalText),
		"approval": settings.Choice(&s.Approval, protocol.ApproveWrites, protocol.ApproveDestructive, protocol.ApproveAlways, protocol.ApproveNever),
	}, "openapi")
}

func authField(a *Auth) settings.Field {
	return settings.Object(settings.Keys{
		"bearer": settings.Text(&a.Bearer),
		"basic": settings.Object(settings.Keys{
			"username": settings.Text(&a.Username),
			"password": settings.OptionalText(&a.Password),
		}, "username"),
		"apiKey": settings.TextOr(&a.APIKey, settings.Object(settings.Keys{
			"value":  settings.Text(&a.APIKey),
			"header": settings.Text(&a.Header),
			"query":  settings.Text(&a.Query),
		}, "value")),
	}).Then(a.validate)
}

func (a *Auth) validate() error {
	bearer, basic, apiKey := a.Bearer != "", a.Username != "", a.APIKey != ""
	if bearer && basic || apiKey && (bearer || basic) {
		return errors.New("takes only one of bearer, basic and apiKey; put any other credential in headers")
	}
	if a.Header != "" && a.Query != "" {
		return errors.New("sends its apiKey in a header or in the query, not in both")
	}
	return nil
}
