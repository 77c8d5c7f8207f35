package edit

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/joho/godotenv"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/config"
	"github.com/fermata/fermata/internal/config/settings"
	"github.com/fermata/fermata/internal/text/redact"
	"github.com/fermata/fermata/internal/text/textfile"
)

// Sources is Fermata's config, with the .env file that holds its secrets.
type Sources struct {
	file       *File
	env        []string // the lines of the .env file
	envChanged bool
}

// OpenSources reads the config at an absolute path.
func OpenSources(path string) (*Sources, error) {
	file, err := Open(path, "sources")
	if err != nil {
		return nil, err
	}
	env, err := textfile.Read(settings.EnvFile(path))
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return &Sources{file: file, env: linesOf(env)}, err
}

// Has reports whether there is a source of that name, or a server if the config is another program's.
func (s *Sources) Has(name string) bool {
	for _, key := range []string{"mcpServers", "servers"} {
		servers, _ := s.file.values[key].(Entry)
		for server := range servers {
			if SourceName(server) == name {
				return true
			}
		}
	}
	return s.file.Has(name)
}

// HasNewSecrets reports whether saving writes the .env file.
func (s *Sources) HasNewSecrets() bool { return s.envChanged }

// Alone returns the config that the file would give if it had only that source.
func (s *Sources) Alone(name string, source Entry) (config.Config, error) {
	return config.Parse(s.file.Path, codec.MustMarshal(Entry{"sources": Entry{name: source}}))
}

// Add adds a source. Each of its secrets goes to the .env file, and the config refers to it by a variable.
func (s *Sources) Add(name string, source Entry) error {
	alone, err := s.Alone(name, source)
	if err != nil {
		return err
	}
	isSecret, env := mayBeSecret(alone.Sources[name]), slices.Clone(s.env)
	hidden := eachString(source, func(text string) string {
		if !isSecret(text) || strings.Contains(text, "${") {
			return text
		}
		variable := freeVariable(name, env)
		line := envLine(variable, text)
		if line == "" {
			err = fmt.Errorf(".env cannot hold a value of %q; put it in the environment, and give '${NAME}'", name)
		}
		env = append(env, line)
		return "${" + variable + "}"
	})
	if err != nil {
		return err
	}
	if s.Has(name) {
		return fmt.Errorf("%s has %q already", s.file.Path, name)
	}
	if err = s.file.Add(name, hidden.(Entry)); err == nil && len(env) > len(s.env) {
		s.env, s.envChanged = env, true
	}
	return err
}

// mayBeSecret returns a test for a source's secrets. Every header and variable counts, since no rule could spot all secret ones.
func mayBeSecret(source config.Source) func(text string) bool {
	parts, whole := source.Secrets(), slices.Collect(maps.Values(source.Headers))
	if mcp := source.MCP; mcp != nil {
		parts, whole = append(parts, redact.InPath(mcp.URL)...), slices.AppendSeq(whole, maps.Values(mcp.Env))
	}
	return func(text string) bool {
		return text != "" && slices.Contains(whole, text) || redact.InURL(text) != nil ||
			slices.ContainsFunc(parts, func(part string) bool { return part != "" && strings.Contains(text, part) })
	}
}

// envLine returns a .env line that parses back to exactly the value, or "" if no quoting achieves that.
func envLine(variable, value string) string {
	escaped, _ := godotenv.Marshal(map[string]string{variable: value}) // it never fails
	for _, line := range []string{variable + "='" + value + "'", escaped, variable + "=" + value} {
		if read, _ := godotenv.Unmarshal(line); read[variable] == value && !strings.ContainsAny(line, "\r\n") {
			return line + "\n"
		}
	}
	return ""
}

func eachString(value any, change func(string) string) any {
	switch value := value.(type) {
	case string:
		return change(value)
	case []any:
		changed := make([]any, len(value))
		for i, item := range value {
			changed[i] = eachString(item, change)
		}
		return changed
	case Entry:
		changed := Entry{}
		for _, name := range slices.Sorted(maps.Keys(value)) {
			changed[name] = eachString(value[name], change)
		}
		return changed
	}
	return value
}

func variableStem(source string) string {
	return "FERMATA_" + regexp.MustCompile(`[^A-Z0-9]`).ReplaceAllString(strings.ToUpper(source), "_") + "_SECRET_"
}

func freeVariable(source string, env []string) string {
	for n := 1; ; n++ {
		variable := variableStem(source) + strconv.Itoa(n)
		if _, set := os.LookupEnv(variable); !set && !strings.Contains(strings.Join(env, ""), variable+"=") {
			return variable
		}
	}
}

// Remove also drops the secrets that Add stored, unless the config still names them.
func (s *Sources) Remove(name string) error {
	if s.Has(name) && !s.file.Has(name) {
		return fmt.Errorf("%q is a server of the program that owns %s, so remove it there", name, s.file.Path)
	}
	if err := s.file.Remove(name); err != nil {
		return err
	}
	before := len(s.env)
	s.env = slices.DeleteFunc(s.env, func(line string) bool {
		variable, _, _ := strings.Cut(line, "=")
		return strings.HasPrefix(variable, variableStem(name)) && !strings.Contains(string(s.file.text), variable+"}")
	})
	s.envChanged = s.envChanged || len(s.env) < before
	return nil
}

// Save writes the secrets first, so that the config never names a new one that is missing.
func (s *Sources) Save() error {
	if s.envChanged {
		if err := replace(settings.EnvFile(s.file.Path), joined(s.env)); err != nil {
			return err
		}
	}
	return s.file.Save()
}
