package schema

import (
	"hash/maphash"
	"math/big"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/fermata/fermata/internal/codec"
)

// TypeOf returns the name that JSON Schema has for the type of a value. It is never "integer".
func TypeOf(value gjson.Result) string {
	switch {
	case value.Type == gjson.String:
		return "string"
	case value.Type == gjson.Number:
		return "number"
	case value.Type == gjson.Null:
		return "null"
	case value.IsBool():
		return "boolean"
	case value.IsArray():
		return "array"
	default:
		return "object"
	}
}

func (m *meter) spendReading(key, inner gjson.Result) { m.spend(5 + (len(key.Raw)+len(inner.Raw))/8) }

// count counts members or items.
func (m *meter) count(container gjson.Result) (count int) {
	for key, inner := range container.ForEach {
		m.spendReading(key, inner)
		count++
	}
	return count
}

// text decodes a JSON string. It cannot always use gjson, which loses the escape that follows a lone surrogate.
func (m *meter) text(value gjson.Result) string {
	if len(value.Raw) == len(value.Str)+2 { // it has no escape
		return value.Str
	}
	if m.spend(len(value.Raw) / 2); !strings.Contains(value.Str, "\ufffd") {
		return value.Str
	}
	decoder := codec.ReadTokens([]byte(value.Raw), codec.RefuseRepeats)
	defer decoder.Close()
	token, _ := decoder.ReadToken() // scan has validated it
	return token.String()
}

func (m *meter) number(value gjson.Result) *big.Rat {
	number, _ := new(big.Rat).SetString(value.Raw) // scan has validated it
	m.spend(stepsFor(number) + len(value.Raw))
	return number
}

func stepsFor(number *big.Rat) int { return 30 + number.Num().BitLen() + number.Denom().BitLen() }

func isDigits(number gjson.Result) bool { return !strings.ContainsAny(number.Raw, ".eE") }

func (m *meter) isWhole(number gjson.Result) bool {
	m.spend(len(number.Raw) / 4)
	return isDigits(number) || m.number(number).IsInt()
}

// A digest is a hash that is equal for values that JSON Schema considers equal. It has 128 bits and random seeds, so
// collisions can be ignored.
type digest [2]uint64

var seeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}

func hash[T comparable](value T) digest {
	return digest{maphash.Comparable(seeds[0], value), maphash.Comparable(seeds[1], value)}
}

func (m *meter) digest(value gjson.Result) digest {
	m.spend(5 + len(value.Raw)/32)
	var sum digest
	text := ""
	switch {
	case value.Type == gjson.String:
		text = m.text(value)
	case value.Type == gjson.Number && isDigits(value) && value.Raw != "-0":
		text = value.Raw
	case value.Type == gjson.Number:
		text = m.number(value).RatString()
	case value.Type == gjson.JSON:
		text = value.Raw[:1]
		value.ForEach(func(key, inner gjson.Result) bool {
			m.spendReading(key, inner)
			place := digest{uint64(key.Num)}
			if key.Type == gjson.String {
				place = m.digest(key)
			}
			entry := hash([2]digest{place, m.digest(inner)})
			sum = digest{sum[0] + entry[0], sum[1] + entry[1]} // add, so that the order of members does not matter
			return true
		})
	}
	return hash([3]digest{{uint64(value.Type)}, {maphash.String(seeds[0], text), maphash.String(seeds[1], text)}, sum})
}
