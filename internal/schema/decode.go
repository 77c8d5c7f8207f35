package schema

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/fermata/fermata/internal/codec"
)

// Exact arithmetic on a number takes time and memory that grow with its digits.
const maxDigits = 1000

// scan validates one JSON value, and counts its tokens. A repeated key is an error, since the check and the tool might
// each use a different one of its values.
func (m *meter) scan(data []byte) (tokens int, err error) {
	m.spend(len(data) / 4)
	decoder := codec.ReadTokens(data, codec.RefuseRepeats)
	defer decoder.Close()
	for tokens == 0 || decoder.StackDepth() > 0 {
		m.spend(12)
		tokens++
		if decoder.PeekKind() != '0' {
			_, err = decoder.ReadToken()
		} else if number, readErr := decoder.ReadValue(); readErr != nil {
			err = readErr
		} else {
			err = checkDigits(number)
		}
		if err != nil {
			return 0, err
		}
	}
	if _, err := decoder.ReadToken(); !errors.Is(err, io.EOF) {
		return 0, errors.New("more text follows the value")
	}
	return tokens, nil
}

func checkDigits(number []byte) error {
	exponent := 0
	if at := bytes.IndexAny(number, "eE"); at >= 0 {
		exponent, _ = strconv.Atoi(string(number[at+1:])) // saturates when out of range
	}
	if len(number) > maxDigits || exponent > maxDigits || exponent < -maxDigits {
		return fmt.Errorf("a number has more than %d digits", maxDigits)
	}
	return nil
}

// decode reads a schema as the compiler wants it, with every digit kept.
func decode(data []byte) (any, error) { return jsonschema.UnmarshalJSON(bytes.NewReader(data)) }
