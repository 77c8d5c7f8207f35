package script

import (
	"unsafe"

	"github.com/dop251/goja"

	"github.com/fermata/fermata/sandbox/internal/builtins"
	"github.com/fermata/fermata/sandbox/internal/compile"
	"github.com/fermata/fermata/sandbox/internal/values"
)

// A function is one that a script can call.
type function = func(goja.FunctionCall) goja.Value

// A global is a global variable that we define. With an accessor, its value is built on first read.
type global struct {
	name            string
	value, accessor goja.Value
}

func (r *Runtime) prepareGlobals() {
	r.globals = []global{
		{name: "api", value: r.namespace("")},
		r.lazy("atp", r.newATP),
		r.lazy("console", r.newConsole),
		r.lazy("context", r.newContext),
		r.callable("setTimeout", r.setTimeout), r.callable("clearTimeout", r.clearTimer),
		r.callable("setInterval", r.setInterval), r.callable("clearInterval", r.clearTimer),
		r.callable("setImmediate", r.setImmediate), r.callable("clearImmediate", r.clearTimer),
	}
	r.errors.constructor = r.vm.Get("Error")
	r.errors.heading, _ = goja.AssertFunction(values.Get(values.Get(r.errors.constructor, "prototype"), "toString"))
	r.hideAddresses()
	r.vm.Get("Promise") // every script needs Promise, so build it in advance
}

func (r *Runtime) installGlobals() {
	for _, g := range r.globals {
		r.define(g)
	}
	if r.program.HasPatchedPattern {
		r.vm.Get("RegExp") // building RegExp installs the patch that hides patched patterns
	}
	if r.program.NeedsThrowHook {
		r.define(r.callable(compile.ThrowHook, r.throwHook))
	}
	if r.program.NeedsKeysHook {
		r.define(r.callable(compile.KeysHook, builtins.NoteSortKeys(r.vm)))
	}
	if r.program.NeedsEvalHook {
		r.define(r.callable(compile.EvalHook, compile.LowerEvaluated(r.vm)))
	}
	if r.program.NeedsPowerHook {
		r.define(r.callable(compile.PowerHook, builtins.Power(r.vm)))
	}
}

// define does nothing if the script has frozen the global object.
func (r *Runtime) define(g global) {
	if g.accessor != nil {
		_ = r.vm.GlobalObject().DefineAccessorProperty(g.name, g.accessor, g.accessor, goja.FLAG_TRUE, goja.FLAG_FALSE)
	} else {
		_ = r.vm.GlobalObject().DefineDataProperty(g.name, g.value, goja.FLAG_TRUE, goja.FLAG_TRUE, goja.FLAG_FALSE)
	}
}

func (r *Runtime) callable(name string, f function) global {
	return global{name: name, value: r.function(name, f)}
}

func (r *Runtime) lazy(name string, build func() goja.Value) global {
	var value goja.Value
	return global{name: name, accessor: r.function(name, func(call goja.FunctionCall) goja.Value {
		if isSetter := len(call.Arguments) > 0; isSetter {
			value = call.Argument(0)
		} else if value == nil {
			value = build()
		}
		r.define(global{name: name, value: value})
		return value
	})}
}

// function wraps f under a fixed name, since a Go name would show in stack traces and differ between builds.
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
	text := unsafe.String(&data[0], len(data))
	if r.program.Version1() { // goja words a few errors differently for a lazy value
		return r.values.Parse(text, values.Exact)
	}
	return r.values.ParseLazily(text)
}
