// Package yamltext parses YAML leniently, accepting what generators write but the YAML library refuses.
package yamltext

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"strings"
	"sync"
	"unicode/utf16"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
)

// Parse returns the root of each document. With an error, it returns those that came before.
func Parse(data []byte) ([]*yaml.Node, error) {
	roots, err := parse(data)
	if err == nil {
		return roots, nil
	}
	data = regexp.MustCompile(`(?m)^%YAML 1\.2`).ReplaceAll(data, []byte("%YAML 1.1")) // the library handles 1.2, but rejects the directive
	roots, err = parse(mask(data))
	for _, root := range roots {
		unmask(root)
	}
	return roots, err
}

func parse(data []byte) (roots []*yaml.Node, _ error) {
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return roots, err
		}
		roots = append(roots, document.Content...)
	}
}

// The parser refuses control characters and JSON's escaped surrogates, which generators still write. So mask maps them to
// private-use characters from maskBase up, and unmask maps them back.
const maskBase = 0x100000

var refused = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\\u[dD][89a-fA-F][[:xdigit:]]{2}|[\x01-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\x{fffe}\x{ffff}]`)
})

var maskedEscapes = strings.NewReplacer(`\U0010d`, `\ud`, `\U0010D`, `\uD`)

func mask(data []byte) []byte {
	return refused().ReplaceAllFunc(data, func(found []byte) []byte {
		if found[0] == '\\' {
			return append([]byte(`\U0010`), found[2:]...)
		}
		character, _ := utf8.DecodeRune(found)
		return utf8.AppendRune(nil, maskBase+character)
	})
}

func unmask(n *yaml.Node) {
	var units []uint16
	for _, character := range maskedEscapes.Replace(n.Value) { // outside double quotes, an escape is plain text
		if character >= maskBase {
			units = append(units, uint16(character-maskBase))
		} else {
			units = utf16.AppendRune(units, character)
		}
	}
	n.Value = string(utf16.Decode(units))
	for _, child := range n.Content {
		unmask(child)
	}
}
