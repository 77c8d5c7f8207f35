package plain

import (
	"reflect"
	"unsafe"

	"github.com/dlclark/regexp2/v2"
	"github.com/dop251/goja"
)

// These four mirror goja's types of the same names.
type (
	regexpObject struct {
		baseObject baseObject
		pattern    *regexpPattern
		source     goja.String
		standard   bool
	}
	regexpPattern struct {
		src                                                    string //nolint:unused // it keeps the other fields at goja's offsets
		global, ignoreCase, multiline, dotAll, sticky, unicode bool
		regexp2Wrapper                                         *regexp2Wrapper
	}
	regexp2Wrapper struct {
		rx    *regexp2.Regexp
		cache *regexp2MatchCache
	}
	regexp2MatchCache struct {
		target goja.String
		runes  []rune
		posMap []int
	}
)

// regexpMethods are those of goja's regular expressions, or nil if they are not as this file has them.
var regexpMethods unsafe.Pointer

// LearnRegExp checks the layout of a regular expression. Until then, [OpenRegExp] finds none.
func LearnRegExp(sample *goja.Object) {
	ours, theirs := reflect.TypeFor[*regexpObject](), inside(sample).Addr().Type()
	for _, next := range []string{"pattern", "regexp2Wrapper", "cache", "target"} {
		if !known || !mirrors(ours.Elem(), theirs.Elem()) {
			return
		}
		a, _ := ours.Elem().FieldByName(next)
		b, _ := theirs.Elem().FieldByName(next)
		ours, theirs = a.Type, b.Type
	}
	regexpMethods = selfOf(sample).methods
}

// A RegExp is the inside of a script's regular expression.
type RegExp struct{ pattern *regexpPattern }

// OpenRegExp reports false for any other value.
func OpenRegExp(v goja.Value) (RegExp, bool) {
	o, ok := v.(*goja.Object)
	if !ok || selfOf(o).methods != regexpMethods {
		return RegExp{}, false
	}
	return RegExp{(*regexpObject)(selfOf(o).data).pattern}, true
}

// Global reports whether it has the g flag.
func (r RegExp) Global() bool { return r.pattern.global }

// Flags returns whether it is sticky, and the options that its engine was compiled with.
func (r RegExp) Flags() (sticky bool, options regexp2.RegexOptions) {
	p := r.pattern
	when := func(flag bool, option regexp2.RegexOptions) regexp2.RegexOptions {
		if flag {
			return option
		}
		return 0
	}
	return p.sticky, regexp2.ECMAScript | when(p.ignoreCase, regexp2.IgnoreCase) | when(p.multiline, regexp2.Multiline) |
		when(p.dotAll, regexp2.Singleline) | when(p.unicode, regexp2.Unicode)
}

// Engine points to its compiled pattern, so that the caller can swap that.
func (r RegExp) Engine() **regexp2.Regexp { return &r.pattern.regexp2Wrapper.rx }

// Decoded returns the text of its last match, if any, as the engine read it. With the u flag, positions are those of the runes.
func (r RegExp) Decoded() (text goja.String, runes []rune, positions []int) {
	if c := r.pattern.regexp2Wrapper.cache; c != nil {
		return c.target, c.runes, c.posMap
	}
	return nil, nil, nil
}

// SetDecoded fills goja's cache, so that the next match on text does not decode it again.
func (r RegExp) SetDecoded(text goja.String, runes []rune, positions []int) {
	r.pattern.regexp2Wrapper.cache = &regexp2MatchCache{text, runes, positions}
}
