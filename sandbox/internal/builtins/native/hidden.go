package native

import (
	"reflect"

	"github.com/dop251/goja"
)

// Field opens an unexported field of the struct that pointer points to.
// It panics if a later goja has no such field.
func Field(pointer reflect.Value, name string) reflect.Value {
	hidden := pointer.Elem().FieldByName(name)
	return reflect.NewAt(hidden.Type(), hidden.Addr().UnsafePointer()).Elem()
}

// Inside returns a pointer to the struct that implements object.
func Inside(object *goja.Object) reflect.Value { return Field(reflect.ValueOf(object), "self").Elem() }

// BodyInPlace points to what a built-in function runs.
func BodyInPlace(function *goja.Object) *Func {
	return Field(Inside(function), "f").Addr().Interface().(*Func)
}

// A Maker is a built-in constructor, called with or without new.
type Maker = func(args []goja.Value) goja.Value

// Intercept wraps every call of a built-in constructor with around, goja's own calls included. Unlike a
// proxy, it keeps the constructor the same object, which goja's fast paths depend on.
func Intercept(class *goja.Object, around func(args []goja.Value, standard Maker, forSubclass bool) goja.Value) {
	call := BodyInPlace(class)
	construct := Field(Inside(class), "construct").Addr().Interface().(*func([]goja.Value, *goja.Object) *goja.Object)
	standardCall, standardConstruct := *call, *construct
	*call = func(c goja.FunctionCall) goja.Value {
		return around(c.Arguments, func(args []goja.Value) goja.Value {
			return standardCall(goja.FunctionCall{This: c.This, Arguments: args})
		}, false)
	}
	*construct = func(args []goja.Value, newTarget *goja.Object) *goja.Object {
		return around(args, func(args []goja.Value) goja.Value { return standardConstruct(args, newTarget) }, newTarget != nil && newTarget != class).(*goja.Object)
	}
}
