package values

import (
	"errors"
	"fmt"
	"math/big"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/dop251/goja"
)

const (
	maxParseDepth  = 5000
	maxSafeInteger = 1<<53 - 1
)

// Integers says what becomes of an integer that a number cannot hold exactly.
type Integers bool

// The ways to treat a large integer.
const (
	Exact   Integers = true  // a BigInt
	Rounded Integers = false // as JSON.parse does
)

// Parse builds the value that text holds. Its strings share text's memory.
func (r *Realm) Parse(text string, integers Integers) (goja.Value, error) {
	if r.shortStrings == nil && len(text) > internFrom {
		r.shortStrings = new([stringSlots]internedString)
	}
	p := parser{Realm: r, text: text, integers: integers}
	value := p.value(0)
	if value != nil && p.peek() == 0 && p.at == len(text) {
		return value, nil
	}
	switch {
	case p.tooDeep:
		return nil, fmt.Errorf("JSON is nested more than %d deep", maxParseDepth)
	case p.at >= len(text):
		return nil, errUnexpectedEnd
	}
	token, _ := utf8.DecodeRuneInString(text[p.at:])
	return nil, fmt.Errorf("Unexpected token %q in JSON at position %d", token, p.at) //nolint:staticcheck // as JavaScript words it
}

var errUnexpectedEnd = errors.New("Unexpected end of JSON input") //nolint:staticcheck // as JavaScript words it

// A parser's methods return nil or false at a mistake, and leave at on it.
type parser struct {
	*Realm
	text     string
	at       int
	integers Integers
	tooDeep  bool
	items    []any    // of all the arrays that are open
	members  []member // of all the objects that are open
}

// peek skips white space and returns the next byte, or 0 at the end.
func (p *parser) peek() byte {
	for ; p.at < len(p.text); p.at++ {
		if c := p.text[p.at]; c > ' ' || c != ' ' && c != '\n' && c != '\t' && c != '\r' {
			return c
		}
	}
	return 0
}

func (p *parser) take(c byte) bool {
	if p.peek() != c {
		return false
	}
	p.at++
	return true
}

func (p *parser) value(depth int) goja.Value {
	if depth > maxParseDepth {
		p.tooDeep = true
		return nil
	}
	switch p.peek() {
	case '"':
		return p.stringValue()
	case '{':
		return p.object(depth)
	case '[':
		return p.array(depth)
	case 't':
		return p.word("true", p.vm.ToValue(true))
	case 'f':
		return p.word("false", p.vm.ToValue(false))
	case 'n':
		return p.word("null", goja.Null())
	}
	return p.number()
}

func (p *parser) word(spelling string, value goja.Value) goja.Value {
	if !strings.HasPrefix(p.text[p.at:], spelling) {
		return nil
	}
	p.at += len(spelling)
	return value
}

func (p *parser) object(depth int) goja.Value {
	p.at++
	first := len(p.members)
	for more := !p.take('}'); more; {
		key, ok := p.key()
		if !ok || !p.take(':') {
			return nil
		}
		value := p.value(depth + 1)
		if value == nil {
			return nil
		}
		p.members = append(p.members, member{key, value})
		if more = p.take(','); !more && !p.take('}') {
			return nil
		}
	}
	object := p.newObject(p.members[first:])
	p.members = p.members[:first]
	return object
}

func (p *parser) array(depth int) goja.Value {
	p.at++
	first := len(p.items)
	for more := !p.take(']'); more; {
		item := p.value(depth + 1)
		if item == nil {
			return nil
		}
		p.items = append(p.items, item)
		if more = p.take(','); !more && !p.take(']') {
			return nil
		}
	}
	array := p.vm.NewArray(p.items[first:]...)
	p.items = p.items[:first]
	return array
}

func (p *parser) number() goja.Value {
	start := p.at
	p.skip('-')
	if !p.skip('0') && !p.digits() {
		return nil
	}
	integerEnd := p.at
	if p.skip('.') && !p.digits() {
		return nil
	}
	if p.skip('e') || p.skip('E') {
		if _ = p.skip('+') || p.skip('-'); !p.digits() {
			return nil
		}
	}
	literal := p.text[start:p.at]
	if p.at == integerEnd && literal != "-0" {
		if n, err := strconv.ParseInt(literal, 10, 64); err == nil && -maxSafeInteger <= n && n <= maxSafeInteger {
			return p.vm.ToValue(n)
		}
		if p.integers == Exact {
			n, _ := new(big.Int).SetString(literal, 10)
			return p.vm.ToValue(n)
		}
	}
	f, _ := strconv.ParseFloat(literal, 64) // out of range gives an infinity, as in JavaScript
	return p.vm.ToValue(f)
}

func (p *parser) skip(c byte) bool {
	if p.at == len(p.text) || p.text[p.at] != c {
		return false
	}
	p.at++
	return true
}

func (p *parser) digits() bool {
	start := p.at
	for p.at < len(p.text) && p.text[p.at]-'0' <= 9 {
		p.at++
	}
	return p.at > start
}
