package values

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/dop251/goja"

	"github.com/fermata/fermata/protocol"
)

// Encode returns v as JSON that passes [protocol.CheckValue], or nil for undefined. In an error, name is what the value
// is called, and invalid is the code, unless the value is too large.
func (r *Realm) Encode(v goja.Value, name string, invalid protocol.Code) ([]byte, *protocol.Error) {
	return (&encoder{Realm: r, name: name, invalid: invalid}).encode(v)
}

// EncodeForTool also refuses NaN, an infinity and an invalid date, which a tool would take for a real null.
func (r *Realm) EncodeForTool(args goja.Value) ([]byte, *protocol.Error) {
	return (&encoder{Realm: r, name: "arguments", invalid: protocol.CodeInvalidArguments, forTool: true}).encode(args)
}

func (e *encoder) encode(v goja.Value) ([]byte, *protocol.Error) {
	if o, ok := v.(*goja.Object); ok {
		if out := e.plain.JSON(o, "", protocol.MaxValueBytes); out != nil {
			return out, nil
		}
	}
	e.out = make([]byte, 0, 64)
	if e.value(v) {
		e.checkSize()
	} else if e.out = nil; !goja.IsUndefined(v) {
		e.fail("%s is a function or a symbol, which has no JSON form", "Use data. If it is a function, call it.")
	}
	if e.failure != nil {
		return nil, e.failure
	}
	return e.out, nil
}

type encoder struct {
	*Realm
	name    string
	invalid protocol.Code
	forTool bool
	out     []byte
	open    []*goja.Object // the ancestors of the current value
	path    []step         // the path to the current value
	failure *protocol.Error
}

// A step is a key or, if index is not negative, an index.
type step struct {
	key   string
	index int
}

func (s step) String() string {
	switch {
	case s.index >= 0:
		return "[" + strconv.Itoa(s.index) + "]"
	case isIdentifier(s.key):
		return "." + s.key
	}
	return fmt.Sprintf("[%.80q]", s.key)
}

// fail records the first problem. The %s in format receives the current value's path.
func (e *encoder) fail(format, hint string) {
	if e.failure != nil {
		return
	}
	var path strings.Builder
	for _, s := range e.path {
		path.WriteString(s.String())
	}
	e.failure = &protocol.Error{Code: e.invalid, Message: fmt.Sprintf(format, e.name+path.String()), Hint: hint}
}

// checkSize reports whether to go on.
func (e *encoder) checkSize() bool {
	if e.failure == nil && len(e.out) > protocol.MaxValueBytes {
		e.failure = protocol.Errorf(protocol.CodeTooLarge, "%s is more than %d MiB of JSON", e.name, protocol.MaxValueBytes>>20).
			WithHint("Work with fewer items or fields at a time.")
	}
	return e.failure == nil
}

// value appends v, and reports false if JSON leaves such a value out.
func (e *encoder) value(v goja.Value) bool {
	switch v := v.(type) {
	case *goja.Object:
		return e.object(v, true)
	case goja.String:
		e.out = appendString(e.out, v)
	case nil, *goja.Symbol:
		return false
	default:
		switch {
		case goja.IsUndefined(v):
			return false
		case goja.IsNaN(v) || goja.IsInfinity(v):
			e.nullFor(v.String())
		default: // JavaScript and JSON spell numbers, BigInts, booleans and null alike
			e.out = append(e.out, v.String()...)
		}
	}
	return true
}

// nullFor writes null in place of what JSON cannot hold.
func (e *encoder) nullFor(what string) {
	if e.out = append(e.out, "null"...); e.forTool {
		e.fail("%s is "+what+", which JSON cannot hold", "Look for a missing or misspelled field in what it was worked out from. If null is meant, pass null.")
	}
}

func (e *encoder) object(o *goja.Object, askToJSON bool) bool {
	if marker, ok := e.Placeholders[o]; ok {
		e.out = appendQuoted(e.out, marker)
		return true
	}
	kind := kindOf(o)
	if askToJSON && kind != kindBytes && kind != kindFunction {
		if replaced, ok := e.toJSON(o); ok {
			if object, ok := replaced.(*goja.Object); ok {
				return e.object(object, false)
			}
			if kind == kindDate && goja.IsNull(replaced) {
				e.nullFor("an invalid date")
				return true
			}
			return e.value(replaced)
		}
	}
	switch kind {
	case kindFunction:
		return false
	case kindBytes:
		e.out = append(base64.StdEncoding.AppendEncode(append(e.out, '"'), bytesOf(o)), '"')
	case kindRegExp, kindDate:
		e.out = appendQuoted(e.out, o.String())
	case kindBoxed:
		return e.value(e.unbox(o))
	case kindPromise:
		e.fail("%s is a promise", "Await it first. For an array of promises, use await Promise.all(array).")
	default:
		e.container(o, kind)
	}
	return true
}

func (e *encoder) toJSON(o *goja.Object) (goja.Value, bool) {
	if o.Get("toJSON") == nil {
		return nil, false
	}
	key := ""
	if n := len(e.path); n > 0 {
		if key = e.path[n-1].key; e.path[n-1].index >= 0 {
			key = strconv.Itoa(e.path[n-1].index)
		}
	}
	return invoke(o, "toJSON", e.vm.ToValue(key))
}

func (e *encoder) container(o *goja.Object, kind kind) {
	if slices.Contains(e.open, o) {
		e.fail("%s refers back to a value that contains it", "JSON cannot hold a cycle. Leave that property out.")
		return
	}
	if len(e.open) == protocol.MaxDepth {
		e.failure = protocol.Errorf(protocol.CodeTooLarge, "%s is nested more than %d deep", e.name, protocol.MaxDepth).
			WithHint("Flatten it.")
		return
	}
	e.open = append(e.open, o)
	switch {
	case kind == kindArray || kind == kindNumbers:
		e.array(o)
	case kind == kindError:
		e.properties(o, errorKeys(o))
	case kind == kindMap:
		e.mapping(o)
	case o.Prototype() != e.objectPrototype:
		e.instance(o)
	default:
		e.properties(o, o.Keys())
	}
	e.open = e.open[:len(e.open)-1]
}

// instance writes an object whose contents may not be in its properties.
func (e *encoder) instance(o *goja.Object) {
	switch tag := orUndefined(o.GetSymbol(goja.SymToStringTag)).String(); {
	case o.GetSymbol(goja.SymIterator) != nil:
		e.iterable(o)
	case o.GetSymbol(goja.SymAsyncIterator) != nil:
		e.fail("%s is an async iterator", "Collect its items first, with await Array.fromAsync(iterator).")
	case tag == "DataView":
		e.value(Must(e.vm.New(e.vm.Get("Uint8Array"), Get(o, "buffer"), Get(o, "byteOffset"), Get(o, "byteLength"))))
	case tag == "WeakMap" || tag == "WeakSet":
		e.fail("%s is a "+tag+", which cannot be listed", "Use a Map or a Set.")
	default:
		e.properties(o, o.Keys())
	}
}

func errorKeys(o *goja.Object) []string {
	keys := []string{"name", "message"}
	for _, key := range append(o.Keys(), "errors", "cause") {
		if !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	return keys
}

func (e *encoder) array(o *goja.Object) {
	e.out = append(e.out, '[')
	for i := range Get(o, "length").ToInteger() {
		if !e.item(int(i), o.GetIdx(i)) {
			break
		}
	}
	e.out = append(e.out, ']')
}

func (e *encoder) iterable(o *goja.Object) {
	e.out = append(e.out, '[')
	i := -1
	e.vm.ForOf(o, func(v goja.Value) bool {
		i++
		return e.item(i, v)
	})
	e.out = append(e.out, ']')
}

func (e *encoder) item(i int, v goja.Value) bool {
	if i > 0 {
		e.out = append(e.out, ',')
	}
	e.path = append(e.path, step{index: i})
	if !e.value(v) {
		e.out = append(e.out, "null"...)
	}
	e.path = e.path[:len(e.path)-1]
	return e.checkSize()
}

func (e *encoder) properties(o *goja.Object, keys []string) {
	e.out = append(e.out, '{')
	for i, key := range keys {
		// Keys that differ only in a lone surrogate become equal as Go strings, so skip the repeats.
		if strings.Contains(key, "\uFFFD") && slices.Contains(keys[:i], key) {
			continue
		}
		if !e.member(key, o.Get(key)) {
			break
		}
	}
	e.out = append(e.out, '}')
}

func (e *encoder) member(key string, v goja.Value) bool {
	start := len(e.out)
	if e.out[start-1] != '{' {
		e.out = append(e.out, ',')
	}
	e.out = append(appendQuoted(e.out, key), ':')
	e.path = append(e.path, step{key: key, index: -1})
	if !e.value(v) {
		e.out = e.out[:start]
	}
	e.path = e.path[:len(e.path)-1]
	return e.checkSize()
}

// mapping writes a Map as an object if that loses no key, and otherwise as pairs.
func (e *encoder) mapping(m *goja.Object) {
	names, fits := map[string]bool{}, true
	e.entries(m, func(key, _ goja.Value) bool {
		_, isObject := key.(*goja.Object)
		if fits = !isObject && !names[key.String()]; fits {
			names[key.String()] = true
		}
		return fits
	})
	if !fits {
		e.iterable(m)
		return
	}
	e.out = append(e.out, '{')
	e.entries(m, func(key, value goja.Value) bool { return e.member(key.String(), value) })
	e.out = append(e.out, '}')
}
