package script

import (
	"unsafe"

	"github.com/dop251/goja"

	"github.com/fermata/fermata/sandbox/internal/values"
)

// A function is one that a script can call.
type function = func(goja.FunctionCall) goja.Value

func (r *Runtime) installGlobals() {
	r.errors.constructor = r.vm.Get("Error")
	r.global("api", r.namespace(""))
	r.lazyGlobal("atp", r.newATP)
	r.lazyGlobal("console", r.newConsole)
	r.lazyGlobal("context", r.newContext)
	r.installTimers()
	r.speedUpJSON()
}

func (r *Runtime) global(name string, value goja.Value) {
	_ = r.vm.GlobalObject().DefineDataProperty(name, value, goja.FLAG_TRUE, goja.FLAG_TRUE, goja.FLAG_FALSE) // fails if frozen
}

// lazyGlobal defines a global that is built when it is first read.
func (r *Runtime) lazyGlobal(name string, build func() goja.Value) {
	var value goja.Value
	access := r.vm.ToValue(func(call goja.FunctionCall) goja.Value {
		if isSetter := len(call.Arguments) > 0; isSetter {
			value = call.Argument(0)
		} else if value == nil {
			value = build()
		}
		r.global(name, value)
		return value
	})
	_ = r.vm.GlobalObject().DefineAccessorProperty(name, access, access, goja.FLAG_TRUE, goja.FLAG_FALSE)
}

// function names f, since a Go name would show in stack traces and differ between builds.
func (r *Runtime) function(name string, f function) *goja.Object {
	object := r.vm.ToValue(f).(*goja.Object)
	_ = object.DefineDataProperty("name", r.vm.ToValue(name), goja.FLAG_FALSE, goja.FLAG_TRUE, goja.FLAG_FALSE)
	return object
}

func (r *Runtime) method(object *goja.Object, name string, f function) {
	set(object, name, r.function(name, f))
}

// procedure is a method that returns nothing.
func (r *Runtime) procedure(object *goja.Object, name string, f func(goja.FunctionCall)) {
	r.method(object, name, func(call goja.FunctionCall) goja.Value {
		f(call)
		return goja.Undefined()
	})
}

// set adds a property to an object of ours, whatever setters its prototype has been given.
func set(object *goja.Object, name string, value goja.Value) {
	_ = object.DefineDataProperty(name, value, goja.FLAG_TRUE, goja.FLAG_TRUE, goja.FLAG_TRUE)
}

func (r *Runtime) newContext() goja.Value {
	if context, _ := r.parse(r.context); context != nil && !goja.IsUndefined(context) && !goja.IsNull(context) {
		return context
	}
	return r.vm.NewObject()
}

// parse builds the value of JSON that came from the server, where nil is undefined.
func (r *Runtime) parse(data []byte) (goja.Value, error) {
	if len(data) == 0 {
		return goja.Undefined(), nil
	}
	// A frame's bytes never change, so its strings need no copy.
	return r.values.Parse(unsafe.String(&data[0], len(data)), values.Exact)
}

// speedUpJSON gives JSON.parse the parser of tool results, which is several times as fast as goja's.
func (r *Runtime) speedUpJSON() {
	json := r.vm.Get("JSON").(*goja.Object)
	standard, _ := goja.AssertFunction(json.Get("parse"))
	_ = json.Set("parse", r.function("parse", func(call goja.FunctionCall) goja.Value {
		if _, hasReviver := goja.AssertFunction(call.Argument(1)); hasReviver {
			return values.Must(standard(call.This, call.Arguments...))
		}
		value, err := r.values.Parse(call.Argument(0).String(), values.Rounded)
		if err != nil {
			panic(values.Must(r.vm.New(r.vm.Get("SyntaxError"), r.vm.ToValue(err.Error()))))
		}
		return value
	}))
}
