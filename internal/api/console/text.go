package console

import (
	"bytes"
	"encoding/json"
	"fmt"
	"html/template"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/fermata/fermata/internal/codec"
)

// reveal is the one place that makes HTML. It escapes text, and puts a label in place of each
// character that could deceive a reader.
func reveal(text string) template.HTML {
	var out strings.Builder
	shown := 0
	for at, r := range deceptive(text) {
		escape(&out, text[shown:at])
		fmt.Fprintf(&out, `<mark class="unseen">U+%04X</mark>`, r)
		shown = at + utf8.RuneLen(r)
	}
	escape(&out, text[shown:])
	return template.HTML(out.String()) //nolint:gosec // escaped above
}

// maxWord is the longest run of text without a <wbr>. Without those, Chromium takes many seconds to wrap long base64.
const maxWord = 256

func escape(out *strings.Builder, text string) {
	written, word := 0, 0
	for i := range len(text) {
		if text[i] <= ' ' || text[i] >= utf8.RuneSelf {
			word = i + 1
		} else if i-word == maxWord {
			out.WriteString(template.HTMLEscapeString(text[written:i]) + "<wbr>")
			written, word = i, i
		}
	}
	out.WriteString(template.HTMLEscapeString(text[written:]))
}

// maxIndentedDepth keeps a small value that is nested thousands deep from becoming megabytes of spaces.
const maxIndentedDepth = 24

// revealJSON is [reveal] for JSON, which it indents. It keeps the order, digits, escapes and repeated keys.
func revealJSON(value json.RawMessage) template.HTML {
	var indented bytes.Buffer
	if nestedPast(value, maxIndentedDepth) || json.Indent(&indented, value, "", "  ") != nil {
		return reveal(string(value))
	}
	return reveal(indented.String())
}

func nestedPast(value json.RawMessage, depth int) bool {
	decoder := codec.ReadTokens(value, codec.AllowRepeats)
	defer decoder.Close()
	for decoder.StackDepth() <= depth {
		if _, err := decoder.ReadToken(); err != nil {
			return false
		}
	}
	return true
}

// A Line is one line of a script.
type Line struct {
	Number int
	Text   string
	Marked bool
}

// lineBreaks maps every JavaScript line terminator to \n, so that no code can appear to be part of a // comment.
var lineBreaks = []string{"\r\n", "\n", "\r", "\n", "\u2028", "\n", "\u2029", "\n"}

func linesOf(code string, marked int) (lines []Line) {
	for text := range strings.Lines(strings.NewReplacer(lineBreaks...).Replace(code)) {
		number := len(lines) + 1
		lines = append(lines, Line{number, strings.TrimSuffix(text, "\n"), number == marked})
	}
	return lines
}

// sentence gives an error's message its capital, unless it begins with a name such as shop.refund.
func sentence(message string) string {
	word, _, _ := strings.Cut(message, " ")
	if word == "" || strings.ContainsFunc(word, func(r rune) bool { return r < 'a' || r > 'z' }) {
		return message
	}
	return strings.ToUpper(message[:1]) + message[1:]
}

func count(n int, thing string) string {
	if n == 1 {
		return "1 " + thing
	}
	return fmt.Sprintf("%d %ss", n, thing)
}

func formatSpan(ms int64) string {
	switch d := time.Duration(ms) * time.Millisecond; {
	case d < time.Millisecond:
		return "<1 ms"
	case d < time.Second:
		return fmt.Sprintf("%d ms", ms)
	case d < time.Minute:
		return fmt.Sprintf("%.1f s", d.Seconds())
	case d < time.Hour:
		return fmt.Sprintf("%.0f min", d.Minutes())
	case d < 48*time.Hour:
		return fmt.Sprintf("%.1f h", d.Hours())
	default:
		return fmt.Sprintf("%.1f days", d.Hours()/24)
	}
}
