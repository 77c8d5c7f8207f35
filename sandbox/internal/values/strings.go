package values

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/dop251/goja"
	"github.com/go-json-experiment/json/jsontext"
)

// plainBytes are those that stand for themselves inside a JSON string.
var plainBytes = func() (plain [256]bool) {
	for c := ' '; c < 256; c++ {
		plain[c] = c != '"' && c != '\\'
	}
	return plain
}()

// plainRun moves to the next quote, escape or control character, and returns what it passed.
func (p *parser) plainRun() (run string, ascii bool) {
	text, end, bits := p.text, p.at, byte(0)
	for ; end < len(text) && plainBytes[text[end]]; end++ {
		bits |= text[end]
	}
	run, p.at = text[p.at:end], end
	return run, bits < utf8.RuneSelf
}

func (p *parser) key() (string, bool) {
	if !p.take('"') {
		return "", false
	}
	run, _ := p.plainRun()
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
	switch run, ascii := p.plainRun(); {
	case !p.skip('"'):
		return p.escapedString(run)
	case p.checking:
		return goja.Null()
	case ascii:
		return p.build.ASCII(run)
	default:
		return p.vm.ToValue(run)
	}
}

// escapedString finishes a string that began with run. It works in UTF-16, so that half a
// surrogate pair survives.
func (p *parser) escapedString(run string) goja.Value {
	var b goja.StringBuilder
	for b.WriteUTF8String(run); !p.skip('"'); b.WriteUTF8String(run) {
		unit, ok := p.escape()
		if !ok {
			return nil
		}
		b.WriteRune(unit)
		run, _ = p.plainRun()
	}
	return b.String()
}

func (p *parser) escape() (unit rune, ok bool) {
	if !p.skip('\\') || p.at == len(p.text) {
		return 0, false
	}
	if i := strings.IndexByte(`"\/bfnrt`, p.text[p.at]); i >= 0 {
		p.at++
		return rune("\"\\/\b\f\n\r\t"[i]), true
	}
	if !p.skip('u') || p.at+4 > len(p.text) {
		return 0, false
	}
	code, err := strconv.ParseUint(p.text[p.at:p.at+4], 16, 16)
	if err != nil {
		return 0, false
	}
	p.at += 4
	return rune(code), true
}

// appendString appends s as JSON, escaping any half of a surrogate pair.
func appendString(out []byte, s goja.String) []byte {
	text := s.String()
	if !strings.Contains(text, "\uFFFD") { // String turns a lone surrogate into U+FFFD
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
