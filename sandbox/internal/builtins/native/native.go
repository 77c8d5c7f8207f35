// Package native makes Go functions look and fail like the language's own.
//
// Nothing made here shows a Go name to a script, so a replay by another build sees the same.
package native

import (
	"fmt"

	"github.com/dop251/goja"
)

// A Func is the body of a function that scripts can call.
type Func = func(goja.FunctionCall) goja.Value

// Function wraps the body of a function or a constructor under the given name.
func Function[Body Func | func(goja.ConstructorCall) *goja.Object](vm *goja.Runtime, name string, body Body) *goja.Object {
	function := vm.ToValue(body).(*goja.Object)
	Check(function.DefineDataProperty("name", vm.ToValue(name), goja.FLAG_NOT_SET, goja.FLAG_NOT_SET, goja.FLAG_NOT_SET))
	return function
}

// Define sets a property as the standard library does: writable, configurable and not enumerable.
func Define(object *goja.Object, name string, value goja.Value) {
	Check(object.DefineDataProperty(name, value, goja.FLAG_TRUE, goja.FLAG_TRUE, goja.FLAG_FALSE))
}

// Method defines or replaces a method of object.
func Method(vm *goja.Runtime, object *goja.Object, name string, body Func) {
	Define(object, name, Function(vm, name, body))
}

// Body returns the Go function behind value, or nil if value is not a plain function. Unlike [goja.AssertFunction] it
// adds no cost to a call, and lets exceptions pass.
func Body(value goja.Value) Func {
	if _, callable := goja.AssertFunction(value); !callable {
		return nil
	}
	body, _ := value.Export().(Func)
	return body
}

// Check throws err, which came from goja, into the running script.
func Check(err error) {
	if err != nil {
		panic(err)
	}
}

// Error makes an error of a standard class, such as "RangeError", to panic with.
func Error(vm *goja.Runtime, class, format string, args ...any) *goja.Object {
	thrown, err := vm.New(vm.Get(class), vm.ToValue(fmt.Sprintf(format, args...)))
	Check(err)
	return thrown
}

// String converts value as a template literal does.
func String(vm *goja.Runtime, value goja.Value) goja.String {
	if text, ok := value.ToString().(goja.String); ok {
		return text
	}
	return vm.ToValue(value.String()).(goja.String) // ToString leaves other primitives as they are
}

// Call calls a method of this, and lets its exceptions pass.
func Call(vm *goja.Runtime, this goja.Value, method string, args ...goja.Value) goja.Value {
	function, callable := goja.AssertFunction(this.ToObject(vm).Get(method))
	if !callable {
		panic(vm.NewTypeError("%s is not a function", method))
	}
	result, err := function(this, args...)
	Check(err)
	return result
}
