package builtins

import (
	"strings"

	"github.com/dop251/goja"

	"github.com/fermata/fermata/sandbox/internal/builtins/intl"
	"github.com/fermata/fermata/sandbox/internal/builtins/native"
)

// scripted lists the globals that each module in js/ defines.
var scripted = []struct{ module, globals string }{
	{"async", "queueMicrotask"},
	{"buffer", "Buffer"},
	{"bytes", "TextDecoder TextEncoder atob btoa crypto"},
	{"clone", "structuredClone"},
	{"events", "AbortController AbortSignal Event EventTarget"},
	{"exception", "DOMException"},
	{"performance", "performance"},
	{"url", "URL URLSearchParams"},
}

// completeGlobals adds the globals that goja lacks, and what its classes lack.
func completeGlobals(globals template) {
	for _, script := range scripted {
		for name := range strings.FieldsSeq(script.globals) {
			globals.add(name, "globalThis", func(vm *goja.Runtime) goja.Value { return realmOf(vm).module(script.module).Get(name) })
		}
	}
	globals.add("Intl", "globalThis", func(vm *goja.Runtime) goja.Value { return intl.Namespace(vm, realmOf(vm).hooks.Now) })

	extend := func(name string, add func(*goja.Runtime, *goja.Object)) {
		globals.change(name, func(vm *goja.Runtime, class goja.Value) goja.Value {
			add(vm, class.ToObject(vm))
			return class
		})
	}
	extend("Array", addFromAsync)
	extend("Error", addCaptureStackTrace)
	extend("RegExp", refuseLegacyMatches)
	extend("Symbol", addDisposeSymbols)
	globals.change("Date", mendDate)
}

func addFromAsync(vm *goja.Runtime, class *goja.Object) {
	native.Method(vm, class, "fromAsync", func(call goja.FunctionCall) goja.Value {
		return native.Call(vm, realmOf(vm).module("async"), "fromAsync", call.Arguments...)
	})
}

func addCaptureStackTrace(vm *goja.Runtime, class *goja.Object) {
	native.Method(vm, class, "captureStackTrace", func(call goja.FunctionCall) goja.Value {
		target, ok := call.Argument(0).(*goja.Object)
		if !ok {
			panic(vm.NewTypeError("Invalid argument %s", call.Argument(0)))
		}
		var stack goja.StringBuilder
		describe := class.Get("prototype").ToObject(vm).Get("toString")
		stack.WriteString(native.String(vm, native.Call(vm, describe, "call", target)))
		for _, frame := range vm.CaptureCallStack(0, nil)[1:] {
			stack.WriteUTF8String("\n\tat ")
			frame.WriteToValueBuilder(&stack)
		}
		native.Define(target, "stack", stack.String())
		return goja.Undefined()
	})
}

// refuseLegacyMatches makes RegExp.$1 and its kin throw. In goja they would be undefined.
func refuseLegacyMatches(vm *goja.Runtime, class *goja.Object) {
	refuse := native.Function(vm, "get", func(goja.FunctionCall) goja.Value {
		panic(vm.NewTypeError("RegExp.$1 and the like are not supported; use the array that match or exec returns"))
	})
	for name := range strings.FieldsSeq("$1 $2 $3 $4 $5 $6 $7 $8 $9 $_ $& $+ $` $' input lastMatch lastParen leftContext rightContext") {
		native.Check(class.DefineAccessorProperty(name, refuse, nil, goja.FLAG_TRUE, goja.FLAG_FALSE))
	}
}

// addDisposeSymbols uses the registered symbols that esbuild's form of `using` falls back on.
func addDisposeSymbols(vm *goja.Runtime, class *goja.Object) {
	for _, name := range []string{"dispose", "asyncDispose"} {
		symbol := native.Body(class.Get("for"))(goja.FunctionCall{Arguments: []goja.Value{vm.ToValue("Symbol." + name)}})
		native.Check(class.DefineDataProperty(name, symbol, goja.FLAG_FALSE, goja.FLAG_FALSE, goja.FLAG_FALSE))
	}
}
