package redact

import (
	"bytes"
	"encoding/hex"
	"html"
	"iter"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// maxNesting is how many layers of escaping are decoded, as for JSON inside a JSON string.
const maxNesting = 4

// readings yields each character that an escape at the start of text may decode to, with the bytes it takes: %252B is "%"
// in 3 bytes, or "+" in 5.
func readings(text []byte) iter.Seq2[rune, int] {
	return func(yield func(rune, int) bool) {
		if len(text) == 0 {
			return
		}
		r, size := rune(text[0]), 1
		for range maxNesting {
			var more int
			if r, more = unescape(r, text[size:]); more == 0 || !yield(r, size+more) {
				return
			}
			size += more
		}
	}
}

// unescape reads the rest of an escape that began with lead. The size is 0 if there is none.
func unescape(lead rune, rest []byte) (r rune, size int) {
	switch {
	case len(rest) == 0:
	case lead == '\\':
		return afterBackslash(rest)
	case lead == '%':
		return afterPercent(rest)
	case lead == '&':
		return afterAmpersand(rest)
	}
	return 0, 0
}

// afterBackslash reads the escapes of JSON and JavaScript.
func afterBackslash(rest []byte) (rune, int) {
	if i := strings.IndexByte(`"'\/bfnrt`, rest[0]); i >= 0 {
		return rune("\"'\\/\b\f\n\r\t"[i]), 1
	}
	if r, ok := hexAfter(rest, "x", 2); ok {
		return r, len("x2B")
	}
	r, ok := hexAfter(rest, "u", 4)
	if !ok {
		return 0, 0
	}
	if low, ok := hexAfter(rest[len("u002B"):], `\u`, 4); ok && utf16.IsSurrogate(r) {
		return utf16.DecodeRune(r, low), len(`uD83D\uDE00`)
	}
	return r, len("u002B")
}

// afterPercent reads the bytes of one character in UTF-8.
func afterPercent(rest []byte) (rune, int) {
	encoded, size := make([]byte, 0, utf8.UTFMax), 0
	for prefix := ""; !utf8.FullRune(encoded); prefix = "%" {
		if prefix != "" && hasPrefix(rest[size:], "%25") { // encoded twice
			prefix = "%25"
		}
		b, ok := hexAfter(rest[size:], prefix, 2)
		if !ok {
			return 0, 0
		}
		encoded, size = append(encoded, byte(b)), size+len(prefix)+2
	}
	r, _ := utf8.DecodeRune(encoded)
	return r, size
}

// afterAmpersand reads a character reference of HTML or XML.
func afterAmpersand(rest []byte) (rune, int) {
	const maxReference = len("DiacriticalGrave;") // the longest name of an ASCII character
	size := bytes.IndexByte(rest[:min(len(rest), maxReference)], ';') + 1
	if size == 0 {
		return 0, 0
	}
	text := html.UnescapeString("&" + string(rest[:size]))
	if r, width := utf8.DecodeRuneInString(text); width == len(text) {
		return r, size
	}
	return 0, 0
}

// hexAfter reads the 2 or 4 digits that follow a prefix.
func hexAfter(text []byte, prefix string, digits int) (r rune, ok bool) {
	if len(text) < len(prefix)+digits || !hasPrefix(text, prefix) {
		return 0, false
	}
	var decoded [2]byte
	_, err := hex.Decode(decoded[2-digits/2:], text[len(prefix):len(prefix)+digits])
	return rune(decoded[0])<<8 | rune(decoded[1]), err == nil
}
