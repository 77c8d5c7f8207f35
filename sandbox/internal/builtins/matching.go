package builtins

import (
	"reflect"
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/dlclark/regexp2/v2"
	"github.com/dop251/goja"

	"github.com/fermata/fermata/sandbox/internal/builtins/native"
	"github.com/fermata/fermata/sandbox/internal/plain"
)

// A matcher keeps a loop of matches over a long text from taking quadratic time. At each match goja would decode the
// whole text, or compare it with the last one, and would search all of it for a sticky pattern.
type matcher struct {
	exec     goja.Value   // the standard RegExp.prototype.exec
	arrays   *goja.Object // Array.prototype
	anchored map[*regexp2.Regexp]*regexp2.Regexp

	// The latest text, as UTF-16 units. Its code points and their positions are computed only for a pattern with the u flag.
	text          goja.String
	units, points []rune
	positions     []int
}

// ExpectMatching installs the faster matcher if code seems to use regular expressions. It affects only speed.
func ExpectMatching(vm *goja.Runtime, code string) {
	if slices.ContainsFunc([]string{".exec(", ".test(", ".match", ".search("}, func(call string) bool { return strings.Contains(code, call) }) {
		vm.Get("RegExp")
	}
}

// speedUpMatching changes the methods in place, as goja leaves its fast paths if one is replaced.
func speedUpMatching(vm *goja.Runtime, prototype *goja.Object) {
	m := &matcher{exec: prototype.Get("exec"), arrays: vm.NewArray().Prototype()}
	match := prototype.GetSymbol(goja.SymMatch)
	for _, method := range []goja.Value{m.exec, prototype.Get("test"), match, prototype.GetSymbol(goja.SymSearch)} {
		body := native.BodyInPlace(method.(*goja.Object))
		*body = m.around(*body, method == match)
	}
}

// around wraps a method that searches for one match. It skips match with the g flag, which is already linear, and which
// an anchored engine would stop at the first empty match.
func (m *matcher) around(standard native.Func, isMatch bool) native.Func {
	return func(call goja.FunctionCall) goja.Value {
		text, isLong := asLongText(call.Argument(0))
		re, isRegExp := plain.OpenRegExp(call.This)
		if !isLong || !isRegExp || isMatch && re.Global() {
			return standard(call)
		}
		// A view (see suffix.go) must not reach script code, such as its own exec or a setter for a match's input.
		if call.This.(*goja.Object).Get("exec") != m.exec || m.arrays.Get("input") != nil {
			return standard(call)
		}
		view := viewOf(text)
		if reflect.TypeOf(view).Kind() == reflect.Pointer {
			view.CharAt(0) // flattens a rope, so that ToString returns the flat text
			view = view.ToString().(goja.String)
		}
		sticky, options := re.Flags()
		last, runes, positions := re.Decoded()
		if last == nil || spanOf(last) != spanOf(view) {
			runes, positions = m.decode(view, options&regexp2.Unicode != 0)
		}
		re.SetDecoded(identical{view}, runes, positions)
		if engine := re.Engine(); sticky {
			defer func(usual *regexp2.Regexp) { *engine = usual }(*engine)
			*engine = m.anchor(*engine, options)
		}
		result := standard(goja.FunctionCall{This: call.This, Arguments: []goja.Value{view}})
		if match, ok := result.(*goja.Object); ok {
			native.Check(match.Set("input", text))
		}
		return result
	}
}

// anchor returns an engine that matches only where it starts.
func (m *matcher) anchor(engine *regexp2.Regexp, options regexp2.RegexOptions) *regexp2.Regexp {
	if m.anchored[engine] == nil {
		if m.anchored == nil || len(m.anchored) == maxKeptPatterns {
			m.anchored = map[*regexp2.Regexp]*regexp2.Regexp{}
		}
		m.anchored[engine] = regexp2.MustCompile(`(?u:\G)(?:`+engine.String()+`)`, options) // without the u option, \G means the letter G
	}
	return m.anchored[engine]
}

// decode returns what [plain.RegExp.Decoded] would. A suffix of the latest text shares its runes.
func (m *matcher) decode(text goja.String, byPoint bool) (runes []rune, positions []int) {
	length, hasPairs := text.Length(), m.points != nil && len(m.points) < len(m.units)
	if m.text == nil || spanOf(text).last != spanOf(m.text).last || length > len(m.units) || length < len(m.units) && byPoint && (hasPairs || m.points == nil) {
		m.text, m.units, m.points, m.positions = text, make([]rune, length), nil, nil
		for i := range m.units {
			m.units[i] = rune(text.CharAt(i))
		}
	}
	skipped := len(m.units) - length
	if !byPoint {
		return m.units[skipped:], nil
	}
	if m.points == nil {
		m.points, m.positions = joinPairs(m.units)
	}
	return m.points[skipped:], m.positions[:len(m.positions)-skipped]
}

// joinPairs returns the code points of units, and the position of each and of the end. A lone surrogate is kept as it is.
func joinPairs(units []rune) (points []rune, positions []int) {
	points, positions = make([]rune, 0, len(units)), make([]int, 0, len(units)+1)
	for i := 0; i < len(units); i++ {
		points, positions = append(points, units[i]), append(positions, i)
		if i+1 < len(units) {
			if point := utf16.DecodeRune(units[i], units[i+1]); point != unicode.ReplacementChar {
				points[len(points)-1] = point
				i++
			}
		}
	}
	return points, append(positions, len(units))
}

// A span says where a text is in memory. Two with the same last byte are suffixes of one text.
type span struct {
	last   uintptr
	length int
}

func spanOf(text goja.String) span {
	switch inside := reflect.ValueOf(text); inside.Kind() {
	case reflect.String:
		return span{inside.Pointer() + uintptr(inside.Len()) - 1, inside.Len()}
	case reflect.Slice:
		return span{inside.Pointer() + 2*uintptr(inside.Len()) - 1, text.Length()}
	case reflect.Pointer:
		return span{inside.Pointer(), text.Length()}
	}
	return span{}
}

// identical is a text that goja can compare with itself without reading it.
type identical struct{ anyText }

type anyText = goja.String // embedding goja.String directly would hide its String method

func (i identical) SameAs(other goja.Value) bool {
	text, ok := other.(goja.String)
	return ok && spanOf(text) == spanOf(i.anyText)
}
