package builtins

import (
	"reflect"

	"github.com/dop251/goja"

	"github.com/fermata/fermata/sandbox/internal/builtins/native"
)

// goja stores a number as an integer or a float, and some built-ins, such as equality, assume that a whole
// number is stored as an integer. But ++, -- and unary minus can leave it a float. This file patches those
// built-ins and not the operators, which keeps loops fast and also covers eval.
var floatType = reflect.TypeOf(goja.NaN())

// canonical returns a whole number as an integer, as goja assumes, and nil (an array's hole) as undefined.
func canonical(vm *goja.Runtime, value goja.Value) goja.Value {
	switch reflect.TypeOf(value) {
	case floatType:
		return vm.ToValue(value.ToFloat())
	case nil:
		return goja.Undefined()
	}
	return value
}

func canonicalArguments(vm *goja.Runtime, standard native.Func) native.Func {
	return func(call goja.FunctionCall) goja.Value {
		for i, argument := range call.Arguments {
			call.Arguments[i] = canonical(vm, argument)
		}
		return standard(call)
	}
}

// patchKeys makes the named methods of Set or Map canonicalize their keys. The constructor calls them too.
func patchKeys(vm *goja.Runtime, class *goja.Object, methods ...string) {
	for _, name := range methods {
		replace(vm, class.Get("prototype").ToObject(vm), name, sinceVersion2(canonicalArguments))
	}
}

func canonicalGroups(vm *goja.Runtime, standard native.Func) native.Func {
	return func(call goja.FunctionCall) goja.Value {
		if keyOf := native.Body(call.Argument(1)); keyOf != nil {
			call.Arguments = []goja.Value{call.Argument(0), vm.ToValue(func(item goja.FunctionCall) goja.Value { return canonical(vm, keyOf(item)) })}
		}
		return standard(call)
	}
}

// includes searches for a number as a float, which finds it in either form.
func (open arrayOpener) includes(vm *goja.Runtime, standard native.Func) native.Func {
	return func(call goja.FunctionCall) goja.Value {
		switch wanted := call.Argument(0); {
		case goja.IsUndefined(wanted):
			open.recount(call.This)
		case !goja.IsNumber(wanted):
		case wanted.ToFloat() == 0: // goja compares zero with ===
			call.Arguments = []goja.Value{vm.ToValue(0), call.Argument(1)}
		default:
			call.Arguments = []goja.Value{reflect.ValueOf(wanted.ToFloat()).Convert(floatType).Interface().(goja.Value), call.Argument(1)}
		}
		return standard(call)
	}
}
