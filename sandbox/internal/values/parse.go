package values

import (
	"errors"
	"fmt"
	"math/big"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/dop251/goja"

	"github.com/fermata/fermata/sandbox/internal/plain"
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
	Rounded Integers = false // as JSON.parse did in version 1
)

// Parse builds the value that text holds. Its strings share text's memory.
func (r *Realm) Parse(text string, integers Integers) (goja.Value, error) {
	return (&parser{Realm: r, build: plain.Builder{Realm: r.plain}, text: text, integers: integers}).parse()
}

// ParseLazily is Parse for a tool's result. Objects and arrays nested in a list's records are only validated, and are
// built on first use, since most scripts read a few fields of each record.
func (r *Realm) ParseLazily(text string) (goja.Value, error) {
	return (&parser{Realm: r, build: plain.Builder{Realm: r.plain}, text: text, integers: Exact, lazy: true}).parse()
}

func (p *parser) parse() (goja.Value, error) {
	text, value := p.text, p.value(0)
	if value != nil && p.peek() == 0 && p.at == len(text) {
		p.values = nil // lazy objects keep the parser alive, so free its stack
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

// A parser's methods return nil or false on a syntax error, and leave p.at at the error's position.
type parser struct {
	*Realm
	build    plain.Builder
	text     string
	at       int
	integers Integers
	lazy     bool
	lists    int  // how many arrays are open
	checking bool // only validate: build nothing, and return null for any valid value
	tooDeep  bool
	keys     []string     // of all the objects that are open
	values   []goja.Value // of those keys, and of all the arrays that are open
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
	firstKey, first := len(p.keys), len(p.values)
	for more := !p.take('}'); more; {
		key, ok := p.key()
		if !ok || !p.take(':') {
			return nil
		}
		value := p.member(depth + 1)
		if value == nil {
			return nil
		}
		if !p.checking {
			p.keys, p.values = append(p.keys, key), append(p.values, value)
		}
		if more = p.take(','); !more && !p.take('}') {
			return nil
		}
	}
	if p.checking {
		return goja.Null()
	}
	object := p.build.Object(p.keys[firstKey:], p.values[first:])
	p.keys, p.values = p.keys[:firstKey], p.values[:first]
	return object
}

func (p *parser) member(depth int) goja.Value {
	opener := p.peek()
	if !p.lazy || p.lists == 0 || p.checking || opener != '{' && opener != '[' {
		return p.value(depth)
	}
	start := p.at
	p.checking = true
	valid := p.value(depth) != nil
	if p.checking = false; !valid {
		return nil
	}
	return p.build.Lazy(p, start, opener == '[')
}

// Build implements [plain.Source]. Nothing inside is lazy in turn, so no text is read more than twice.
func (p *parser) Build(offset int) *goja.Object {
	defer func(at int, lazy bool) { p.at, p.lazy = at, lazy }(p.at, p.lazy)
	p.at, p.lazy = offset, false
	return p.value(0).(*goja.Object)
}

func (p *parser) array(depth int) goja.Value {
	p.at++
	p.lists++
	first := len(p.values)
	for more := !p.take(']'); more; {
		item := p.value(depth + 1)
		if item == nil {
			return nil
		}
		if !p.checking {
			p.values = append(p.values, item)
		}
		if more = p.take(','); !more && !p.take(']') {
			return nil
		}
	}
	if p.lists--; p.checking {
		return goja.Null()
	}
	array := p.build.Array(p.values[first:])
	p.values = p.values[:first]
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
	if p.checking {
		return goja.Null()
	}
	literal := p.text[start:p.at]
	if p.at == integerEnd && literal != "-0" {
		if n, ok := safeInteger(literal); ok {
			return p.build.Integer(n)
		}
		if p.integers == Exact {
			n, _ := new(big.Int).SetString(literal, 10)
			return p.vm.ToValue(n)
		}
	}
	f, _ := strconv.ParseFloat(literal, 64) // out of range gives an infinity, as in JavaScript
	return p.build.Float(f)
}

// safeInteger reads an integer that is known to be well formed, and reports whether a number holds it exactly.
func safeInteger(literal string) (n int64, ok bool) {
	digits, negative := strings.CutPrefix(literal, "-")
	for i := range len(digits) {
		if n = n*10 + int64(digits[i]-'0'); n > maxSafeInteger {
			return 0, false
		}
	}
	if negative {
		return -n, true
	}
	return n, true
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
