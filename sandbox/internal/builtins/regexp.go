package builtins

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dop251/goja"

	"github.com/fermata/fermata/sandbox/internal/builtins/native"
)

const maxKeptPatterns = 64

func patchRegExp(vm *goja.Runtime, class *goja.Object) {
	refuseLegacyMatches(vm, class)
	prototype := class.Get("prototype").ToObject(vm)
	showAsWritten(vm, prototype)
	speedUpMatching(vm, prototype)
	compiled := map[[2]string]goja.Value{} // by pattern and flags, as matchAll compiles its pattern at every call
	native.Intercept(class, func(args []goja.Value, standard native.Maker, forSubclass bool) goja.Value {
		// New flags may need a different patch.
		if len(args) > 1 && goja.IsString(args[1]) {
			if model, ok := args[0].(*goja.Object); ok && model.ClassName() == "RegExp" {
				args = []goja.Value{model.Get("source"), args[1]}
			}
		}
		call := goja.FunctionCall{Arguments: args}
		pattern, flags := call.Argument(0), call.Argument(1)
		if forSubclass || !goja.IsString(pattern) || !goja.IsString(flags) || strings.Contains(pattern.String(), "\uFFFD") { // maybe a lone surrogate
			return standard(withPatchedPattern(vm, call))
		}
		key := [2]string{pattern.String(), flags.String()}
		if compiled[key] == nil {
			if len(compiled) == maxKeptPatterns {
				clear(compiled)
			}
			compiled[key] = standard(withPatchedPattern(vm, call))
		}
		made, err := vm.New(class, compiled[key])
		native.Check(err)
		return made
	})
}

// showAsWritten hides from source and toString what [PatchPattern] did.
func showAsWritten(vm *goja.Runtime, prototype *goja.Object) {
	property := native.Call(vm, vm.Get("Object"), "getOwnPropertyDescriptor", prototype, vm.ToValue("source"))
	standard := native.Body(property.ToObject(vm).Get("get"))
	source := native.Function(vm, "get source", func(call goja.FunctionCall) goja.Value {
		source := standard(call)
		if written := asWritten(source.String()); written != source.String() {
			return vm.ToValue(written)
		}
		return source
	})
	native.Check(prototype.DefineAccessorProperty("source", source, nil, goja.FLAG_TRUE, goja.FLAG_FALSE))
	native.Method(vm, prototype, "toString", func(call goja.FunctionCall) goja.Value {
		this := call.This.ToObject(vm)
		return vm.ToValue(fmt.Sprintf("/%v/%v", this.Get("source"), this.Get("flags")))
	})
}

// patchPatternArgument applies [PatchPattern] in the String methods that turn a string argument into a RegExp.
func patchPatternArgument(vm *goja.Runtime, standard native.Func) native.Func {
	return func(call goja.FunctionCall) goja.Value {
		call.Arguments = withPatchedPattern(vm, call)
		return standard(call)
	}
}

// withPatchedPattern returns the arguments of a call that takes a pattern and its flags.
func withPatchedPattern(vm *goja.Runtime, call goja.FunctionCall) []goja.Value {
	if !goja.IsString(call.Argument(0)) {
		return call.Arguments
	}
	pattern, flags := call.Argument(0).String(), ""
	if goja.IsString(call.Argument(1)) {
		flags = call.Argument(1).String()
	}
	if patched := PatchPattern(pattern, flags); patched != pattern {
		return slices.Concat([]goja.Value{vm.ToValue(patched)}, call.Arguments[1:])
	}
	return call.Arguments
}

// refuseLegacyMatches makes RegExp.$1 and the other legacy properties throw. In goja they would be undefined.
func refuseLegacyMatches(vm *goja.Runtime, class *goja.Object) {
	refuse := native.Function(vm, "get", func(goja.FunctionCall) goja.Value {
		panic(vm.NewTypeError("RegExp.$1 and the like are not supported; use the array that match or exec returns"))
	})
	for name := range strings.FieldsSeq("$1 $2 $3 $4 $5 $6 $7 $8 $9 $_ $& $+ $` $' input lastMatch lastParen leftContext rightContext") {
		native.Check(class.DefineAccessorProperty(name, refuse, nil, goja.FLAG_TRUE, goja.FLAG_FALSE))
	}
}
