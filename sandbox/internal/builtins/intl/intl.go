// Package intl is Intl, and the methods that rest on it such as toLocaleString.
//
// Patterns and names come from tables that go generate records from Node. They are Unicode
// CLDR's, and each is read when it is first needed. A locale or an option that the tables
// do not cover throws: it is never swapped for a near one.
package intl

//go:generate go run ./generate

import (
	"github.com/dop251/goja"

	"github.com/fermata/fermata/sandbox/internal/builtins/native"
)

// Namespace makes the Intl object. A date that a script leaves out is now.
func Namespace(vm *goja.Runtime, now func() int64) *goja.Object {
	namespace := vm.NewObject()
	defineClass(vm, namespace, "Collator", buildCollator)
	defineClass(vm, namespace, "DateTimeFormat", func(self instance, o *options) { buildDateTimeFormat(self, o, now) })
	defineClass(vm, namespace, "DisplayNames", buildDisplayNames)
	defineClass(vm, namespace, "ListFormat", buildListFormat)
	defineClass(vm, namespace, "NumberFormat", buildNumberFormat)
	defineClass(vm, namespace, "PluralRules", buildPluralRules)
	defineClass(vm, namespace, "RelativeTimeFormat", buildRelativeTimeFormat)
	native.Method(vm, namespace, "getCanonicalLocales", func(call goja.FunctionCall) goja.Value {
		return listLocales(vm, call.Argument(0), func(string) bool { return true })
	})
	native.Method(vm, namespace, "supportedValuesOf", func(call goja.FunctionCall) goja.Value {
		if key := call.Argument(0).String(); key != "timeZone" {
			panic(native.Error(vm, "RangeError", "The key %q is not supported; only timeZone is", key))
		}
		return vm.NewArray(table[[]any]("zoneIDs")...)
	})
	return namespace
}

// defineClass adds a constructor, which also works without new.
func defineClass(vm *goja.Runtime, namespace *goja.Object, name string, build func(instance, *options)) {
	var class *goja.Object
	class = native.Function(vm, name, func(call goja.ConstructorCall) *goja.Object {
		self := instance{vm, call.This}
		if call.NewTarget == nil {
			self.object = vm.CreateObject(class.Get("prototype").ToObject(vm))
		}
		o := readOptions(vm, call.Argument(0), call.Argument(1))
		build(self, o)
		self.method("resolvedOptions", func(goja.FunctionCall) any { return o.resolvedObject() })
		return self.object
	})
	native.Method(vm, class, "supportedLocalesOf", func(call goja.FunctionCall) goja.Value {
		return listLocales(vm, call.Argument(0), func(tag string) bool { return localeFor(tag) != nil })
	})
	native.Define(namespace, name, class)
}

// An instance is an object under construction. Its methods are its own, and so are bound to it.
type instance struct {
	vm     *goja.Runtime
	object *goja.Object
}

func (i instance) method(name string, body func(goja.FunctionCall) any) {
	native.Method(i.vm, i.object, name, func(call goja.FunctionCall) goja.Value { return i.vm.ToValue(body(call)) })
}

// formats adds format and formatToParts.
func (i instance) formats(format func(goja.FunctionCall) parts) {
	i.method("format", func(call goja.FunctionCall) any { return format(call).String() })
	i.method("formatToParts", func(call goja.FunctionCall) any { return format(call).array(i.vm) })
}

// lacks adds methods that throw a "not supported" error.
func (i instance) lacks(names ...string) {
	for _, name := range names {
		i.method(name, func(goja.FunctionCall) any {
			panic(i.vm.NewTypeError("%s is not supported; handle each end of the range by itself", name))
		})
	}
}
