package builtins

import (
	"math/big"
	"strconv"
	"strings"
	"unsafe"

	"github.com/dop251/goja"

	"github.com/fermata/fermata/protocol"
	"github.com/fermata/fermata/sandbox/internal/builtins/native"
	"github.com/fermata/fermata/sandbox/internal/plain"
	"github.com/fermata/fermata/sandbox/internal/values"
)

// patchJSON makes JSON faster, and has it keep the digits of a 64-bit id as calls do.
func patchJSON(vm *goja.Runtime, json *goja.Object) {
	replace(vm, json, "parse", parseJSON)
	replace(vm, json, "stringify", sinceVersion2(writeBigInts(native.Body(json.Get("rawJSON")))))
	replace(vm, json, "stringify", stringifyJSON)
}

// parseJSON uses the parser of tool results, which is several times as fast as goja's.
func parseJSON(vm *goja.Runtime, standard native.Func) native.Func {
	realm, integers := values.NewRealm(vm), values.Exact
	if realmOf(vm).hooks.Version1 {
		integers = values.Rounded
	}
	return func(call goja.FunctionCall) goja.Value {
		reviver := native.Body(call.Argument(1))
		if reviver != nil && integers == values.Rounded {
			return standard(call)
		}
		value, err := realm.Parse(call.Argument(0).String(), integers)
		if err != nil {
			panic(native.Error(vm, "SyntaxError", "%v", err))
		}
		if reviver == nil {
			return value
		}
		root := vm.NewObject()
		native.Check(root.DefineDataProperty("", value, goja.FLAG_TRUE, goja.FLAG_TRUE, goja.FLAG_TRUE))
		return revive(vm, reviver, root, "")
	}
}

// revive passes a property through reviver, children first, as JSON.parse does.
func revive(vm *goja.Runtime, reviver native.Func, holder *goja.Object, key string) goja.Value {
	value := values.Get(holder, key)
	if object, ok := value.(*goja.Object); ok {
		var keys []string
		if values.IsArray(object) {
			for i := range object.Get("length").ToInteger() {
				keys = append(keys, strconv.FormatInt(i, 10))
			}
		} else {
			keys = object.Keys()
		}
		for _, key := range keys { // a property that the reviver has frozen stays as it is
			if revived := revive(vm, reviver, object, key); goja.IsUndefined(revived) {
				_ = object.Delete(key)
			} else {
				_ = object.DefineDataProperty(key, revived, goja.FLAG_TRUE, goja.FLAG_TRUE, goja.FLAG_TRUE)
			}
		}
	}
	return reviver(goja.FunctionCall{This: holder, Arguments: []goja.Value{vm.ToValue(key), value}})
}

// writeBigInts makes JSON.stringify write a BigInt as digits, unless the script's toJSON or replacer converts it first.
func writeBigInts(rawJSON native.Func) patcher {
	digitsOf := func(value goja.Value) goja.Value {
		if !goja.IsBigInt(value) {
			return value
		}
		return rawJSON(goja.FunctionCall{Arguments: []goja.Value{value}})
	}
	return func(vm *goja.Runtime, standard native.Func) native.Func {
		return func(call goja.FunctionCall) goja.Value {
			replacer := native.Body(call.Argument(1))
			if _, isObject := call.Argument(1).(*goja.Object); isObject && replacer == nil {
				// The second argument is a list of keys, so no replacer can be passed. Give BigInt a temporary toJSON instead.
				if bigInts := vm.ToValue(new(big.Int)).ToObject(vm).Prototype(); bigInts.Get("toJSON") == nil {
					native.Method(vm, bigInts, "toJSON", func(call goja.FunctionCall) goja.Value { return digitsOf(call.This) })
					defer func() { _ = bigInts.Delete("toJSON") }()
				}
				return standard(call)
			}
			call.Arguments = []goja.Value{call.Argument(0), vm.ToValue(func(property goja.FunctionCall) goja.Value {
				if replacer == nil {
					return digitsOf(property.Argument(1))
				}
				return digitsOf(replacer(property))
			}), call.Argument(2)}
			return standard(call)
		}
	}
}

// stringifyJSON writes plain data itself, and leaves the rest to goja.
func stringifyJSON(vm *goja.Runtime, standard native.Func) native.Func {
	const maxIndent = 10
	realm := plain.NewRealm(vm)
	return func(call goja.FunctionCall) goja.Value {
		object, isObject := call.Argument(0).(*goja.Object)
		space := call.Argument(2)
		if !isObject || !isNothing(call.Argument(1)) || !isNothing(space) && !goja.IsNumber(space) {
			return standard(call)
		}
		indent := strings.Repeat(" ", int(min(max(space.ToInteger(), 0), maxIndent)))
		if text := realm.JSON(object, indent, protocol.MaxValueBytes); text != nil {
			return vm.ToValue(unsafe.String(&text[0], len(text)))
		}
		return standard(call)
	}
}
