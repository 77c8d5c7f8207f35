package builtins

import (
	"math"
	"math/big"
	"strings"

	"github.com/dop251/goja"

	"github.com/fermata/fermata/sandbox/internal/builtins/intl"
	"github.com/fermata/fermata/sandbox/internal/builtins/native"
)

// mendPrimitives replaces the methods that a script can reach without naming a global.
// Every run pays for each of these, about a microsecond.
func (r *realm) mendPrimitives() {
	arrays := r.vm.NewArray().Prototype()
	r.mendSort(arrays, "sort")
	r.mendSort(arrays, "toSorted")
	native.Method(r.vm, r.prototypeOf(""), "localeCompare", r.localeCompare)
	formatNumber := native.Function(r.vm, "toLocaleString", r.formatNumber)
	native.Define(r.prototypeOf(0), "toLocaleString", formatNumber)
	native.Define(r.prototypeOf(new(big.Int)), "toLocaleString", formatNumber)
}

func (r *realm) prototypeOf(primitive any) *goja.Object {
	return r.vm.ToValue(primitive).ToObject(r.vm).Prototype()
}

// mend completes one of goja's globals, when a script first names it.
func (r *realm) mend(name string, global *goja.Object) {
	switch name {
	case "Array":
		native.Method(r.vm, global, "fromAsync", func(call goja.FunctionCall) goja.Value {
			return native.Body(r.module("async").Get("fromAsync"))(call)
		})
	case "Date":
		r.mendDate(global)
	case "Error":
		native.Method(r.vm, global, "captureStackTrace", r.captureStackTrace)
	case "Math":
		native.Method(r.vm, global, "log10", func(call goja.FunctionCall) goja.Value { return r.vm.ToValue(log10(call.Argument(0).ToFloat())) })
	case "RegExp":
		r.refuseLegacyMatches(global)
	case "Symbol":
		r.addDisposeSymbols(global)
	}
}

// mendSort keeps ties in order when a comparator returns -0, which goja takes for "less".
func (r *realm) mendSort(arrays *goja.Object, name string) {
	sort := arrays.Get(name)
	native.Method(r.vm, arrays, name, func(call goja.FunctionCall) goja.Value {
		if compare := native.Body(call.Argument(0)); compare != nil {
			zero := r.vm.ToValue(0)
			call.Arguments = []goja.Value{r.vm.ToValue(func(pair goja.FunctionCall) goja.Value {
				if order := compare(pair).ToNumber(); order.ToFloat() != 0 {
					return order
				}
				return zero
			})}
		}
		return native.Body(sort)(call)
	})
}

func (r *realm) localeCompare(call goja.FunctionCall) goja.Value {
	if goja.IsUndefined(call.This) || goja.IsNull(call.This) {
		panic(r.vm.NewTypeError("String.prototype.localeCompare called on null or undefined"))
	}
	return r.vm.ToValue(intl.Compare(r.vm, call.This.String(), call.Argument(0).String(), call.Argument(1), call.Argument(2)))
}

func (r *realm) formatNumber(call goja.FunctionCall) goja.Value {
	return r.vm.ToValue(intl.FormatNumber(r.vm, call.This, call.Argument(0), call.Argument(1)))
}

func (r *realm) mendDate(class *goja.Object) {
	dates := class.Get("prototype").ToObject(r.vm)
	getTime := native.Body(dates.Get("getTime"))
	replace := func(name string, method intl.DateMethod) {
		native.Method(r.vm, dates, name, func(call goja.FunctionCall) goja.Value {
			ms := getTime(call)
			if goja.IsNaN(ms) {
				return r.vm.ToValue("Invalid Date")
			}
			return r.vm.ToValue(method.Format(r.vm, ms.ToInteger(), call.Argument(0), call.Argument(1)))
		})
	}
	replace("toLocaleString", intl.ToLocaleString)
	replace("toLocaleDateString", intl.ToLocaleDateString)
	replace("toLocaleTimeString", intl.ToLocaleTimeString)
}

// captureStackTrace gives its argument the stack of the caller.
func (r *realm) captureStackTrace(call goja.FunctionCall) goja.Value {
	target, ok := call.Argument(0).(*goja.Object)
	if !ok {
		panic(r.vm.NewTypeError("Invalid argument %s", call.Argument(0)))
	}
	var stack goja.StringBuilder
	describe := native.Body(r.standard.Get("Error").ToObject(r.vm).Get("prototype").ToObject(r.vm).Get("toString"))
	stack.WriteString(native.String(r.vm, describe(goja.FunctionCall{This: target})))
	for _, frame := range r.vm.CaptureCallStack(0, nil)[1:] {
		stack.WriteUTF8String("\n\tat ")
		frame.WriteToValueBuilder(&stack)
	}
	native.Define(target, "stack", stack.String())
	return goja.Undefined()
}

// log10 is exact at powers of ten, where scripts take its floor to count digits.
func log10(x float64) float64 {
	log := math.Log10(x)
	if whole := math.Round(log); math.Abs(whole) <= 308 && math.Pow10(int(whole)) == x {
		return whole
	}
	return log
}

// refuseLegacyMatches makes RegExp.$1 and its kin throw. In goja they would be undefined.
func (r *realm) refuseLegacyMatches(class *goja.Object) {
	refuse := native.Function(r.vm, "get", func(goja.FunctionCall) goja.Value {
		panic(r.vm.NewTypeError("RegExp.$1 and the like are not supported; use the array that match or exec returns"))
	})
	for name := range strings.FieldsSeq("$1 $2 $3 $4 $5 $6 $7 $8 $9 $_ $& $+ $` $' input lastMatch lastParen leftContext rightContext") {
		native.Check(class.DefineAccessorProperty(name, refuse, nil, goja.FLAG_TRUE, goja.FLAG_FALSE))
	}
}

// addDisposeSymbols uses the registered symbols that esbuild's form of `using` falls back on.
func (r *realm) addDisposeSymbols(class *goja.Object) {
	for _, name := range []string{"dispose", "asyncDispose"} {
		symbol := native.Body(class.Get("for"))(goja.FunctionCall{Arguments: []goja.Value{r.vm.ToValue("Symbol." + name)}})
		native.Check(class.DefineDataProperty(name, symbol, goja.FLAG_FALSE, goja.FLAG_FALSE, goja.FLAG_FALSE))
	}
}
