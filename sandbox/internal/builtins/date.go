package builtins

import (
	"strings"
	"time"
	"unicode"

	"github.com/dop251/goja"

	"github.com/fermata/fermata/sandbox/internal/builtins/intl"
	"github.com/fermata/fermata/sandbox/internal/builtins/native"
)

// mendDate returns a Date class whose constructor reads strings as Date.parse does.
func mendDate(vm *goja.Runtime, standard goja.Value) goja.Value {
	class := standard.ToObject(vm)
	dates := class.Get("prototype").ToObject(vm)
	construct, _ := goja.AssertConstructor(class)
	mended := vm.ToValue(vm.NewProxy(class, &goja.ProxyTrapConfig{
		Construct: func(_ *goja.Object, args []goja.Value, newTarget *goja.Object) *goja.Object {
			if len(args) == 1 && goja.IsString(args[0]) {
				args = []goja.Value{parsable(vm, args[0])}
			}
			date, err := construct(newTarget, args...)
			native.Check(err)
			return date
		},
	}))
	native.Define(dates, "constructor", mended)
	// goja's instanceof cannot see through a proxy.
	inherits := native.Body(dates.Get("isPrototypeOf"))
	hasInstance := native.Function(vm, "[Symbol.hasInstance]", func(call goja.FunctionCall) goja.Value {
		return inherits(goja.FunctionCall{This: call.This.ToObject(vm).Get("prototype"), Arguments: call.Arguments})
	})
	native.Check(class.DefineDataPropertySymbol(goja.SymHasInstance, hasInstance, goja.FLAG_FALSE, goja.FLAG_FALSE, goja.FLAG_FALSE))
	return mended
}

// parsable steers round goja's date parser where it parts from V8's. It refuses a lower-case t or z,
// and finds a date in a timestamp or in a code such as "Q3 2024".
func parsable(vm *goja.Runtime, value goja.Value) goja.Value {
	text := strings.ToUpper(value.String())
	if at := strings.IndexAny(text, digits); at >= 0 && (endsInCode(text[:at]) || startsWithTimestamp(text[at:])) {
		text = ""
	}
	return vm.ToValue(text)
}

const digits = "0123456789"

// endsInCode reports whether text ends in a word that is not a month.
func endsInCode(text string) bool {
	word := text[len(strings.TrimRightFunc(text, unicode.IsLetter)):]
	if word == "" {
		return false
	}
	_, err := time.Parse("Jan", word[:min(len(word), 3)])
	return err != nil
}

func startsWithTimestamp(text string) bool {
	text = strings.TrimLeft(text, "0")
	return len(text)-len(strings.TrimLeft(text, digits)) >= 10
}

func parseDate(vm *goja.Runtime, standard native.Func) native.Func {
	return func(call goja.FunctionCall) goja.Value {
		return standard(goja.FunctionCall{Arguments: []goja.Value{parsable(vm, call.Argument(0))}})
	}
}

func spellOutUTC(vm *goja.Runtime, standard native.Func) native.Func {
	return func(call goja.FunctionCall) goja.Value {
		return vm.ToValue(strings.Replace(standard(call).String(), "(UTC)", "(Coordinated Universal Time)", 1))
	}
}

func formatDate(method intl.DateMethod) mender {
	return func(vm *goja.Runtime, standard native.Func) native.Func {
		return func(call goja.FunctionCall) goja.Value {
			date, isObject := call.This.(*goja.Object)
			if !isObject || date.ClassName() != "Date" {
				return standard(call) // which throws
			}
			at, valid := date.Export().(time.Time)
			if !valid {
				return vm.ToValue("Invalid Date")
			}
			return vm.ToValue(method.Format(vm, at.UnixMilli(), call.Argument(0), call.Argument(1)))
		}
	}
}
