package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/fermata/fermata/internal/config/settings"
	"github.com/fermata/fermata/protocol"
)

// This file reads the MCP servers in the config of another program: Claude Desktop, Cursor,
// VS Code and their like. That program must go on reading it, so keys that mean nothing here
// are passed over, and an entry that cannot be used is left out with a warning.

// foreignKeys are those under which such a file lists its servers.
var foreignKeys = []string{"mcpServers", "servers"}

// A foreignEntry is one server, as it is written.
type foreignEntry struct {
	Source
	MCP
	kind, envFile     string
	enabled, disabled bool
	tools             nameFilter
	oauth             foreignOAuth
}

// A foreignFile is what such a file says of its servers.
type foreignFile struct {
	entries map[string]foreignEntry
	filters fileFilters
}

func foreignField(e *foreignEntry) settings.Field {
	e.enabled = true
	keys := settings.Keys{
		"command": settings.Verbatim(&e.Command), "args": settings.List(&e.Args, settings.Verbatim),
		"env": settings.Map(&e.Env, settings.Verbatim), "envFile": settings.Verbatim(&e.envFile), "cwd": settings.Verbatim(&e.Dir),
		"url": settings.Verbatim(&e.URL), "serverUrl": settings.Verbatim(&e.URL), "httpUrl": settings.Verbatim(&e.URL),
		"type": settings.Verbatim(&e.kind), "headers": settings.Map(&e.Headers, settings.Verbatim),
		"enabled": settings.Flag(&e.enabled), "disabled": settings.Flag(&e.disabled),
		"approval": settings.Choice(&e.Approval, protocol.ApproveWrites, protocol.ApproveDestructive, protocol.ApproveAlways, protocol.ApproveNever), "reads": settings.List(&e.Reads, settings.Text),
	}
	e.tools.addToolKeys(keys)
	e.oauth.addKeys(keys)
	return settings.OpenObject(keys)
}

// addForeign adds the entries to the config's sources.
func (c *Config) addForeign(file *foreignFile, dir string) error {
	if base := filepath.Base(dir); base == ".vscode" || base == ".cursor" {
		dir = filepath.Dir(dir) // the workspace
	}
	all := slices.Sorted(maps.Keys(file.entries))
	for _, given := range all {
		entry, name := file.entries[given], strings.ReplaceAll(given, ".", "-")
		if entry.disabled || !entry.enabled || file.filters.turnsOff(given, all) || entry.isFermata(c.Name) {
			continue
		}
		if _, taken := c.Sources[name]; taken {
			return fmt.Errorf("%s: two sources are named %q; rename one of them", c.Name, name)
		}
		entry.tools.denied = append(entry.tools.denied, file.filters.deniedTools(given)...)
		source, err := entry.source(dir)
		if err != nil {
			c.Warnings = append(c.Warnings, fmt.Sprintf("the MCP server %q is left out, as it %v", given, err))
			continue
		}
		if c.Sources == nil {
			c.Sources = map[string]Source{}
		}
		c.Sources[name] = source
	}
	return nil
}

// isFermata reports whether the entry runs `fermata mcp`, or runs anything on this very config.
func (e *foreignEntry) isFermata(config string) bool {
	words := strings.Fields(strings.Join(append([]string{e.Command}, e.Args...), " "))
	program := slices.IndexFunc(words, func(word string) bool {
		name, _, _ := strings.Cut(word[strings.LastIndexAny(word, `/\`)+1:], "@")
		return strings.TrimSuffix(strings.ToLower(strings.Trim(name, `"'`)), ".exe") == "fermata"
	})
	servesMCP := slices.Contains(words[program+1:], "mcp")
	return servesMCP && (program >= 0 || slices.Contains(e.Args, config))
}

func (e *foreignEntry) source(dir string) (Source, error) {
	v := newVariables(dir)
	for i, arg := range e.Args {
		// Claude Desktop replaces nothing, so a plain ${NAME} may be meant for the program itself.
		e.Args[i] = v.replace(arg, func(name string) bool {
			_, own := e.Env[name]
			_, set := os.LookupEnv(name)
			return own || !set
		})
	}
	for _, values := range []map[string]string{e.Env, e.Headers} {
		for name, value := range values {
			values[name] = v.replace(value, nil)
		}
	}
	e.Command, e.URL = v.replace(e.Command, nil), v.replace(e.URL, nil)
	e.Dir, e.envFile = resolve(v.replace(e.Dir, nil), dir), resolve(v.replace(e.envFile, nil), dir)
	if e.Command == "" && !hasAuthorization(e.Headers) {
		e.Auth.OAuth = e.oauth.config(v)
	}
	if len(v.unset) > 0 {
		return Source{}, errors.New("needs the environment variable " + slices.Min(v.unset) + ", which is not set")
	}
	if e.Command == "" {
		e.MCP, e.envFile = MCP{URL: e.URL}, ""
		if strings.EqualFold(e.kind, "sse") {
			e.Transport = "sse"
		}
	}
	e.Source.MCP = &e.MCP
	return e.Source, cmp.Or(e.tools.applyTo(&e.MCP), e.complete(e.envFile, dir), e.Validate())
}

// variables replaces those of Cursor, VS Code and Claude Code.
type variables struct {
	builtIn map[string]string
	unset   []string // those that were needed, but are not in the environment
}

func newVariables(workspace string) *variables {
	separator := string(filepath.Separator)
	builtIn := map[string]string{"workspaceFolder": workspace, "workspaceFolderBasename": filepath.Base(workspace), "pathSeparator": separator, "/": separator}
	if home, err := os.UserHomeDir(); err == nil {
		builtIn["userHome"] = home
	}
	return &variables{builtIn: builtIn}
}

// replace leaves a plain ${NAME} as it is if keep, which may be nil, says so.
func (v *variables) replace(text string, keep func(name string) bool) string {
	pattern := regexp.MustCompile(`\$\{(env:|input:)?([\w./-]+?)(:-[^}]*)?\}`)
	return pattern.ReplaceAllStringFunc(text, func(written string) string {
		parts := pattern.FindStringSubmatch(written)
		scope, name, fallback := parts[1], parts[2], parts[3]
		if value, ok := v.builtIn[name]; ok && scope == "" {
			return value
		}
		if scope == "input:" { // nobody is there to prompt
			name = strings.ToUpper(strings.NewReplacer("-", "_", ".", "_").Replace(name))
		}
		value, set := os.LookupEnv(name)
		switch {
		case fallback != "":
			return cmp.Or(value, strings.TrimPrefix(fallback, ":-"))
		case scope == "" && keep != nil && keep(name):
			return written
		case !set:
			v.unset = append(v.unset, name)
		}
		return value
	})
}
