package builtins

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"strings"

	"github.com/dop251/goja"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
)

// encode is Buffer.from(text, encoding). Like Node it never fails: it keeps what it can read.
func encode(text goja.String, encoding string) []byte {
	var data []byte
	switch encoding {
	case "utf8":
		data = []byte(text.String())
	case "hex":
		data, _ = hex.DecodeString(text.String())
	case "base64", "base64url":
		digits, _, _ := strings.Cut(text.String(), "=")
		data, _ = base64.RawStdEncoding.DecodeString(strings.Map(standardBase64Digit, digits))
	case "utf16le":
		for i := range text.Length() {
			data = binary.LittleEndian.AppendUint16(data, text.CharAt(i))
		}
	default:
		data = make([]byte, text.Length())
		for i := range data {
			data[i] = byte(text.CharAt(i))
		}
	}
	return data
}

// standardBase64Digit accepts both alphabets, and drops anything else.
func standardBase64Digit(r rune) rune {
	switch {
	case r == '-':
		return '+'
	case r == '_':
		return '/'
	case 'A' <= r && r <= 'Z', 'a' <= r && r <= 'z', '0' <= r && r <= '9', r == '+', r == '/':
		return r
	}
	return -1
}

// decode is buffer.toString(encoding). It returns a string, or a [goja.String] if the text may hold a lone surrogate.
func decode(data []byte, encoding string) any {
	var units []uint16
	switch encoding {
	case "utf8":
		text, _ := unicode.UTF8.NewDecoder().Bytes(data) // replaces bad bytes as the Encoding Standard says
		return string(text)
	case "hex":
		return hex.EncodeToString(data)
	case "base64":
		return base64.StdEncoding.EncodeToString(data)
	case "base64url":
		return base64.RawURLEncoding.EncodeToString(data)
	case "windows1252":
		text, _ := charmap.Windows1252.NewDecoder().Bytes(data)
		return string(text)
	case "utf16le":
		for ; len(data) >= 2; data = data[2:] {
			units = append(units, binary.LittleEndian.Uint16(data))
		}
	case "ascii":
		for _, b := range data {
			units = append(units, uint16(b&0x7f))
		}
	default:
		for _, b := range data {
			units = append(units, uint16(b))
		}
	}
	return goja.StringFromUTF16(units)
}
