// Package terminal shows executions to a person, and asks for their approval.
//
// Whatever a script or a tool wrote is untrusted: nothing here lets it move the cursor,
// reorder what is shown, or begin a line of its own.
package terminal

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf16"
)

func steersTerminal(r rune) bool {
	return unicode.IsControl(r) || unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// Clean drops control and bidirectional characters, except newlines and tabs.
func Clean(text string) string {
	return strings.Map(func(r rune) rune {
		if steersTerminal(r) && r != '\n' && r != '\t' {
			return -1
		}
		return r
	}, text)
}

// Line cleans text and puts it on one line.
func Line(text string) string { return strings.Join(strings.Fields(Clean(text)), " ") }

// Shorten is [Line], cut to at most limit characters.
func Shorten(text string, limit int) string {
	runes := []rune(Line(text))
	if len(runes) <= limit {
		return string(runes)
	}
	return string(runes[:limit-1]) + "…"
}

// Indent cleans text and puts prefix before each line but the first.
func Indent(text, prefix string) string {
	return strings.ReplaceAll(strings.TrimRight(Clean(text), "\n"), "\n", "\n"+prefix)
}

// JSON indents value, and escapes the characters that steer a terminal or cannot be seen.
// The result is safe to show, and still the same JSON value.
func JSON(value json.RawMessage) string {
	var indented bytes.Buffer
	if json.Indent(&indented, value, "", "  ") != nil {
		return Clean(string(value))
	}
	return escape(strings.TrimSpace(indented.String()))
}

// inline is [JSON] on one line.
func inline(value json.RawMessage) string {
	var compact bytes.Buffer
	if json.Compact(&compact, value) != nil {
		return Line(string(value))
	}
	return escape(compact.String())
}

func escape(value string) string {
	var out strings.Builder
	out.Grow(len(value))
	for _, r := range value {
		if r < unicode.MaxASCII || !steersTerminal(r) && !invisible(r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}

// invisible reports whether r is a format character, other than the joiners that emoji and several writing systems need.
func invisible(r rune) bool { return unicode.Is(unicode.Cf, r) && !unicode.Is(unicode.Join_Control, r) }
