package builtins

import (
	"maps"
	"slices"

	"github.com/dop251/goja"

	"github.com/fermata/fermata/sandbox/internal/builtins/native"
)

// A realm supplies the globals of one runtime as they are asked for.
//
// The global object starts empty, with the realm as its prototype. The first read of a name
// falls through to the realm, which makes it an own property; later reads cost nothing extra.
// To inspect the global object a script names globalThis, and then the realm defines
// everything and steps aside.
type realm struct {
	vm       *goja.Runtime
	hooks    Hooks
	global   *goja.Object
	standard *goja.Object // goja's global object, itself lazy
	modules  map[string]*goja.Object
}

func (r *realm) replaceGlobal() {
	r.standard = r.vm.GlobalObject()
	r.global = r.vm.CreateObject(r.vm.NewDynamicObject(r))
	r.vm.SetGlobalObject(r.global)
}

// Has implements [goja.DynamicObject].
func (r *realm) Has(name string) bool {
	return moduleOf[name] != "" || r.standard.Get(name) != nil
}

// Get implements [goja.DynamicObject].
func (r *realm) Get(name string) goja.Value {
	if name == "globalThis" {
		r.defineAll()
		return r.global
	}
	return r.define(name)
}

// Set implements [goja.DynamicObject]. Assignments land on the global object, never here.
func (*realm) Set(string, goja.Value) bool { return false }

// Delete implements [goja.DynamicObject].
func (*realm) Delete(string) bool { return false }

// Keys implements [goja.DynamicObject]. No built-in global is enumerable.
func (*realm) Keys() []string { return nil }

// define makes a global and returns it, or nil if there is none of that name.
func (r *realm) define(name string) goja.Value {
	var value goja.Value
	if module := moduleOf[name]; module != "" {
		value = r.module(module).Get(name)
	} else if value = r.standard.Get(name); value == nil {
		return nil
	}
	object, isObject := value.(*goja.Object)
	if isObject {
		r.mend(name, object)
	}
	changeable := goja.ToFlag(isObject) // undefined, NaN and Infinity are constants
	native.Check(r.global.DefineDataProperty(name, value, changeable, changeable, goja.FLAG_FALSE))
	return value
}

func (r *realm) defineAll() {
	native.Define(r.global, "globalThis", r.global)
	for _, name := range append(r.standard.GetOwnPropertyNames(), slices.Sorted(maps.Keys(moduleOf))...) {
		if !slices.Contains(r.global.GetOwnPropertyNames(), name) {
			r.define(name)
		}
	}
	native.Check(r.global.SetPrototype(r.standard.Prototype()))
}
