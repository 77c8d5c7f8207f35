package builtins

import (
	"reflect"

	"github.com/dop251/goja"

	"github.com/fermata/fermata/sandbox/internal/builtins/native"
)

// recounting mends pop and shift, which leave goja's count of an array's items too high.
// The array would then lose every fast path, and emptying a queue of 20,000 would take many seconds.
func recounting(sample *goja.Object) mender {
	arrayType := native.Inside(sample).Type()
	self, _ := reflect.TypeFor[goja.Object]().FieldByName("self")
	items, _ := arrayType.Elem().FieldByName("values")
	count, _ := arrayType.Elem().FieldByName("objCount")
	return func(_ *goja.Runtime, standard native.Func) native.Func {
		return func(call goja.FunctionCall) goja.Value {
			removed := standard(call)
			object, isObject := call.This.(*goja.Object)
			if !isObject {
				return removed
			}
			if array := reflect.ValueOf(object).Elem().FieldByIndex(self.Index).Elem(); array.Type() == arrayType {
				counted := (*int)(array.Elem().FieldByIndex(count.Index).Addr().UnsafePointer())
				*counted = min(*counted, array.Elem().FieldByIndex(items.Index).Len())
			}
			return removed
		}
	}
}
