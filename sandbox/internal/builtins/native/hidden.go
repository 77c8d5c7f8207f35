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

// A Maker is a built-in class, called with or without new.
type Maker = func(args []goja.Value) goja.Value

// Intercept puts around between a built-in class and all who use it, goja included.
// Unlike a proxy, it leaves the class the same object, on which goja's fast paths depend.
func Intercept(class *goja.Object, around func(args []goja.Value, standard Maker) goja.Value) {
	call := Field(Inside(class), "f").Addr().Interface().(*Func)
	construct := Field(Inside(class), "construct").Addr().Interface().(*func([]goja.Value, *goja.Object) *goja.Object)
	standardCall, standardConstruct := *call, *construct
	*call = func(c goja.FunctionCall) goja.Value {
		return around(c.Arguments, func(args []goja.Value) goja.Value {
			return standardCall(goja.FunctionCall{This: c.This, Arguments: args})
		})
	}
	*construct = func(args []goja.Value, newTarget *goja.Object) *goja.Object {
		return around(args, func(args []goja.Value) goja.Value { return standardConstruct(args, newTarget) }).(*goja.Object)
	}
}
