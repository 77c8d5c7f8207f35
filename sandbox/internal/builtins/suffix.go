package builtins

import (
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/dop251/goja"

	"github.com/fermata/fermata/sandbox/internal/builtins/native"
)

// goja stores a text that is not ASCII as a byte order mark followed by UTF-16 units. So it copies every slice, and a
// loop of rest = rest.slice(n) takes quadratic time. Here a long suffix is a view: it shares its parent's units, and
// the unit before it stands in for the mark. goja compares and hashes the mark too, so a script must never get a bare
// view. It gets the rope view + "", which goja flattens into a proper copy when it needs the text. Methods that only
// read a text are given the view, which saves that copy.

// longText is the shortest text that gets the fast paths. A shorter one is cheap to copy.
const longText = 256

var (
	unitsType = reflect.TypeFor[[]uint16]()
	emptyText = goja.StringFromUTF16(nil)
)

// viewOf returns the view in a rope, or else text as it is.
func viewOf(text goja.String) goja.String {
	text = text.ToString().(goja.String) // a rope that has been flattened returns its flat copy
	if rope := reflect.ValueOf(text); rope.Kind() == reflect.Pointer && rope.Type().Elem().Name() == "concatString" {
		if right, _ := native.Field(rope, "right").Interface().(goja.String); right != nil && right.Length() == 0 {
			return native.Field(rope, "left").Interface().(goja.String)
		}
	}
	return text
}

func asLongText(value goja.Value) (goja.String, bool) {
	text, ok := value.(goja.String)
	return text, ok && text.Length() >= longText
}

// readView passes a view to a method that only reads the text. The method must never return its receiver.
func readView(_ *goja.Runtime, standard native.Func) native.Func {
	return func(call goja.FunctionCall) goja.Value {
		if text, ok := asLongText(call.This); ok {
			call.This = viewOf(text)
		}
		return standard(call)
	}
}

// shareSuffix makes slice, substr and substring return a shared suffix. They agree when given one argument that is not negative.
func shareSuffix(_ *goja.Runtime, standard native.Func) native.Func {
	return func(call goja.FunctionCall) goja.Value {
		text, ok := asLongText(call.This)
		if !ok {
			return standard(call)
		}
		view := viewOf(text)
		if len(call.Arguments) == 1 && goja.IsNumber(call.Arguments[0]) {
			if suffix := suffixOf(view, call.Arguments[0].ToInteger()); suffix != nil {
				return suffix
			}
		}
		call.This = view
		return standard(call)
	}
}

func shareTrimmed(_ *goja.Runtime, standard native.Func) native.Func {
	return func(call goja.FunctionCall) goja.Value {
		if text, ok := asLongText(call.This); ok {
			view, start := viewOf(text), 0
			for start < view.Length() && strings.ContainsRune(goja.WhitespaceChars, rune(view.CharAt(start))) {
				start++
			}
			if suffix := suffixOf(view, int64(start)); suffix != nil {
				return suffix
			}
		}
		return standard(call)
	}
}

// suffixOf returns nil unless the suffix is long and not ASCII.
func suffixOf(view goja.String, start int64) goja.String {
	inside := reflect.ValueOf(view)
	if inside.Kind() != reflect.Slice || start < 0 || start > int64(view.Length()-longText) {
		return nil
	}
	units := inside.Convert(unitsType).Interface().([]uint16)
	if !keepsWide(units[1:], int(start)) {
		return nil
	}
	return reflect.ValueOf(units[start:]).Convert(inside.Type()).Interface().(goja.String).Concat(emptyText)
}

// keepsWide reports whether units[start:] has a unit that is not ASCII, given that units has one.
// It checks the dropped units first, so that a loop of slices stays linear.
func keepsWide(units []uint16, start int) bool {
	wide := func(unit uint16) bool { return unit >= utf8.RuneSelf }
	return !slices.ContainsFunc(units[:start], wide) || slices.ContainsFunc(units[start:], wide)
}

// joinLazily makes a rope, as + does. goja's concat copies the whole text.
func joinLazily(_ *goja.Runtime, standard native.Func) native.Func {
	return func(call goja.FunctionCall) goja.Value {
		text, ok := asLongText(call.This)
		if !ok {
			return standard(call)
		}
		return text.Concat(standard(goja.FunctionCall{This: emptyText, Arguments: call.Arguments}).(goja.String))
	}
}
