package settings

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/joho/godotenv"
	"go.yaml.in/yaml/v4"

	"github.com/fermata/fermata/internal/text/textfile"
)

// Verbatim decodes a string, which may be empty, and replaces no variable in it.
// A number or a boolean stays as written.
func Verbatim(into *string) Field {
	return Field{func(v place) error {
		if v.node.Kind != yaml.ScalarNode {
			return v.errorf("must be a single value, not a list or a mapping")
		}
		if !v.isNull() {
			*into = v.node.Value
		}
		return nil
	}, func() schema { return schema{"type": []string{"string", "number", "boolean", "null"}} }}
}

// OptionalText is [Verbatim] with the variables replaced.
func OptionalText(into *string) Field {
	verbatim := Verbatim(into)
	return Field{func(v place) error {
		return verbatim.Then(func() (err error) {
			*into, err = expand(*into, v.file)
			return err
		}).decode(v)
	}, verbatim.describe}
}

// Argument is [OptionalText], except that a bare ~ is the text "~" and not YAML's null.
func Argument(into *string) Field {
	text := OptionalText(into)
	return Field{func(v place) error {
		if v.node.Value == "~" {
			*into = "~"
		}
		return text.decode(v)
	}, text.describe}
}

// Text decodes a string that is not blank.
func Text(into *string) Field {
	text := OptionalText(into).Then(func() error {
		if strings.TrimSpace(*into) == "" {
			return errors.New("is empty")
		}
		return nil
	})
	return Field{text.decode, func() schema { return schema{"type": []string{"string", "number", "boolean"}, "minLength": 1} }}
}

// TextOr decodes a scalar with [Text], and any other value with long. It is for a setting with a short form.
func TextOr(into *string, long Field) Field {
	short := Text(into)
	return Field{func(v place) error {
		if v.node.Kind == yaml.ScalarNode {
			return short.decode(v)
		}
		return long.decode(v)
	}, func() schema { return schema{"anyOf": []schema{short.describe(), long.describe()}} }}
}

// Choice decodes one of a few words, in any letter case.
func Choice[T ~string](into *T, choices ...T) Field {
	return parsed(into, fmt.Sprintf("one of %q", choices), schema{"enum": choices}, anyCase(choices), func(text string) (T, bool) {
		if i := slices.IndexFunc(choices, func(choice T) bool { return strings.EqualFold(string(choice), text) }); i >= 0 {
			return choices[i], true
		}
		return "", false
	})
}

// Flag decodes true or false.
func Flag(into *bool) Field {
	pattern := anyCase([]string{"true", "false", "t", "f", "1", "0"})
	return parsed(into, "true or false", schema{"enum": []any{true, false, 1, 0}}, pattern, func(text string) (bool, bool) {
		flag, err := strconv.ParseBool(text)
		return flag, err == nil
	})
}

// Count decodes a positive integer.
func Count(into *int) Field {
	return parsed(into, "a whole number above 0, such as 1000", schema{"type": "integer", "minimum": 1}, `\+?0*[1-9]\d*(\.0)?`, func(text string) (int, bool) {
		n, err := strconv.Atoi(strings.TrimSuffix(text, ".0"))
		return n, err == nil && n > 0
	})
}

// Duration decodes a positive duration as [time.ParseDuration] does, with an optional leading number of days: 1d12h.
func Duration(into *time.Duration) Field {
	const pattern = `([+-]?[\d. ]+(d|h|m|s|ms|us|µs|μs|ns)\s*)+`
	return parsed(into, "a duration above 0 with its unit, such as 30s, 10m, 12h or 7d", nil, pattern, func(text string) (time.Duration, bool) {
		rest := strings.ReplaceAll(text, " ", "")
		var total time.Duration
		if days, after, found := strings.Cut(rest, "d"); found {
			asHours, err := time.ParseDuration(days + "h")
			if _, notNumber := strconv.ParseFloat(days, 64); notNumber != nil || err != nil || asHours.Abs() > math.MaxInt64/24 {
				return 0, false
			}
			total, rest = 24*asHours, "0s"+after
		}
		d, err := time.ParseDuration(rest)
		return total + d, err == nil && total+d > 0
	})
}

// Size decodes a number of bytes. It refuses a size below least, which suggests a forgotten unit, and a comma, which may
// be meant as a decimal point.
func Size(into *int64, least string) Field {
	floor, _ := humanize.ParseBytes(least) // least is a constant in our code
	number, pattern := schema{"type": "number", "minimum": floor}, `[\d.]+\s*([kKmMgGtTpPeE][iI]?)?[bB]?`
	return parsed(into, "a size of at least "+least+" with its unit, such as 512MiB or 1.5GiB", number, pattern, func(text string) (int64, bool) {
		n, err := humanize.ParseBytes(text)
		return int64(n), err == nil && n >= floor && n <= math.MaxInt64 && !strings.Contains(text, ",")
	})
}

// parsed decodes a scalar with parse. Errors say that it must be want. For usual and pattern, see [parsedSchema].
func parsed[T any](into *T, want string, usual schema, pattern string, parse func(string) (T, bool)) Field {
	return Field{func(v place) error {
		var text string
		if err := OptionalText(&text).decode(v); err != nil {
			return err
		}
		value, ok := parse(strings.TrimSpace(text))
		if !ok {
			return v.errorf("is %q, but must be %s", v.node.Value, want) // quote the unexpanded text, as a variable may be secret
		}
		*into = value
		return nil
	}, func() schema { return parsedSchema(want, usual, pattern) }}
}

// expand replaces each ${NAME}. Unlike [os.Expand] it leaves a lone $, as in a password.
func expand(text, file string) (string, error) {
	before, after, found := strings.Cut(text, "${")
	if !found {
		return text, nil
	}
	if strings.HasSuffix(before, "$") {
		rest, err := expand(after, file)
		return before + "{" + rest, err
	}
	name, after, closed := strings.Cut(after, "}")
	name = strings.TrimPrefix(name, "env:") // editors write ${env:NAME}
	if !closed || name == "" || strings.ContainsFunc(name, notInName) {
		return "", errors.New("has a ${ that does not start a variable; write ${NAME}, or $${ for the characters themselves")
	}
	value, err := variable(name, file)
	if err != nil {
		return "", err
	}
	rest, err := expand(after, file)
	return before + value + rest, err
}

// EnvFile returns the path of the .env file beside file, which has the variables that the environment lacks.
func EnvFile(file string) string { return filepath.Join(filepath.Dir(file), ".env") }

func variable(name, file string) (string, error) {
	if value, set := os.LookupEnv(name); set {
		return value, nil
	}
	text, err := textfile.Read(EnvFile(file))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("needs the variable %s, but %w", name, err)
	}
	env, err := godotenv.UnmarshalBytes(text)
	if err != nil { // do not pass err on, as it quotes the file
		return "", fmt.Errorf("needs the variable %s, but %s has a line that is not NAME=value", name, EnvFile(file))
	}
	value, set := env[name]
	if !set {
		return "", fmt.Errorf("needs the environment variable %s, which is not set", name)
	}
	return value, nil
}

func notInName(r rune) bool {
	return r != '_' && (r < '0' || r > '9') && (r < 'A' || r > 'Z') && (r < 'a' || r > 'z')
}
