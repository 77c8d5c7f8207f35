package values

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/dop251/goja"
	"github.com/go-json-experiment/json/jsontext"
)

// Records repeat short strings such as "open", so each slot keeps the last that hashed to it.
const (
	stringSlots    = 1024
	maxInternBytes = 24
	internFrom     = 8 << 10 // bytes of JSON
)

type internedString struct {
	text  string
	value goja.Value
}

// plainBytes are those that stand for themselves inside a JSON string.
var plainBytes = func() (plain [256]bool) {
	for c := ' '; c < 256; c++ {
		plain[c] = c != '"' && c != '\\'
	}
	return plain
}()

// plainRun moves to the next quote, escape or control character, and returns what it passed.
func (p *parser) plainRun() string {
	text, end := p.text, p.at
	for end < len(text) && plainBytes[text[end]] {
		end++
	}
	run := text[p.at:end]
	p.at = end
	return run
}

func (p *parser) key() (string, bool) {
	if !p.take('"') {
		return "", false
	}
	run := p.plainRun()
	if p.skip('"') {
		return run, true
	}
	if key := p.escapedString(run); key != nil {
		return key.String(), true
	}
	return "", false
}

func (p *parser) stringValue() goja.Value {
	p.at++
	run := p.plainRun()
	if !p.skip('"') {
		return p.escapedString(run)
	}
	if p.shortStrings == nil || len(run) > maxInternBytes {
		return p.vm.ToValue(run)
	}
	hash := uint(0)
	for i := range len(run) {
		hash = hash*31 + uint(run[i])
	}
	slot := &p.shortStrings[hash%stringSlots]
	if slot.value == nil || slot.text != run {
		*slot = internedString{run, p.vm.ToValue(run)}
	}
	return slot.value
}

// escapedString finishes a string that began with run. It works in UTF-16, so that half a
// surrogate pair survives.
func (p *parser) escapedString(run string) goja.Value {
	var b goja.StringBuilder
	for b.WriteUTF8String(run); !p.skip('"'); b.WriteUTF8String(p.plainRun()) {
		if !p.skip('\\') || p.at == len(p.text) {
			return nil
		}
		if i := strings.IndexByte(`"\/bfnrt`, p.text[p.at]); i >= 0 {
			b.WriteRune(rune("\"\\/\b\f\n\r\t"[i]))
			p.at++
			continue
		}
		if !p.skip('u') || p.at+4 > len(p.text) {
			return nil
		}
		unit, err := strconv.ParseUint(p.text[p.at:p.at+4], 16, 16)
		if err != nil {
			return nil
		}
		b.WriteRune(rune(unit))
		p.at += 4
	}
	return b.String()
}

// appendString appends s as JSON, escaping any half of a surrogate pair.
func appendString(out []byte, s goja.String) []byte {
	text := s.String()
	if !strings.Contains(text, "\uFFFD") { // which is what String makes of a half
		return appendQuoted(out, text)
	}
	out = append(out, '"')
	for i := range s.Length() {
		if unit := s.CharAt(i); unit < utf8.RuneSelf && plainBytes[unit] {
			out = append(out, byte(unit))
		} else {
			out = fmt.Appendf(out, `\u%04x`, unit)
		}
	}
	return append(out, '"')
}

func appendQuoted(out []byte, text string) []byte {
	out, _ = jsontext.AppendQuote(out, text) // invalid UTF-8 becomes U+FFFD, which is wanted
	return out
}
