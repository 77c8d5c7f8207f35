package schema

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/fermata/fermata/internal/codec"
)

// Exact arithmetic on a number takes time and memory that grow with its digits.
const maxDigits = 1000

// decode reads JSON as the validator wants it, with every digit kept. A repeated key is
// an error, since the check and the tool might each believe a different one.
func decode(data []byte) (any, error) {
	decoder := codec.ReadTokens(data, codec.RefuseRepeats)
	defer decoder.Close()
	value, err := decodeValue(decoder)
	if err != nil {
		return nil, err
	}
	if _, err := decoder.ReadToken(); !errors.Is(err, io.EOF) {
		return nil, errors.New("more text follows the value")
	}
	return value, nil
}

func decodeValue(decoder *codec.Tokens) (any, error) {
	token, err := decoder.ReadToken()
	if err != nil {
		return nil, err
	}
	switch token.Kind() {
	case '{':
		return decodeObject(decoder)
	case '[':
		return decodeArray(decoder)
	case '"':
		return token.String(), nil
	case '0':
		return exactNumber(token.String())
	case 't', 'f':
		return token.Bool(), nil
	default:
		return nil, nil
	}
}

func decodeObject(decoder *codec.Tokens) (any, error) {
	object := map[string]any{}
	for {
		token, err := decoder.ReadToken()
		if err != nil || token.Kind() == '}' {
			return object, err
		}
		key := token.String()
		if object[key], err = decodeValue(decoder); err != nil {
			return nil, err
		}
	}
}

func decodeArray(decoder *codec.Tokens) (any, error) {
	array := []any{}
	for decoder.PeekKind() != ']' {
		item, err := decodeValue(decoder)
		if err != nil {
			return nil, err
		}
		array = append(array, item)
	}
	_, err := decoder.ReadToken()
	return array, err
}

func exactNumber(text string) (any, error) {
	exponent := 0
	if at := strings.IndexAny(text, "eE"); at >= 0 {
		exponent, _ = strconv.Atoi(text[at+1:]) // saturates when out of range
	}
	if len(text) > maxDigits || exponent > maxDigits || exponent < -maxDigits {
		return nil, fmt.Errorf("a number has more than %d digits", maxDigits)
	}
	return json.Number(text), nil
}
