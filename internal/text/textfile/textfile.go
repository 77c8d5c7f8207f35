// Package textfile reads text files in the encodings that editors save.
//
// The result is UTF-8 with no byte order mark, whether the input was UTF-8 or, with a mark, UTF-16. Line endings are left
// to the parser that reads the text.
package textfile

import (
	"bytes"
	"fmt"
	"os"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Read returns the text of the file at path.
func Read(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	text, err := Decode(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return text, nil
}

// Decode returns data as UTF-8, uncopied if it is that already. Bytes in any other encoding are an error.
func Decode(data []byte) ([]byte, error) {
	if utf8.Valid(data) {
		return bytes.TrimPrefix(data, []byte("\uFEFF")), nil
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(encoding.UTF8Validator), data)
	if err != nil {
		line := bytes.Count(text, []byte("\n")) + 1
		return nil, fmt.Errorf("line %d is not UTF-8 text: save the file as UTF-8", line)
	}
	return text, nil
}
