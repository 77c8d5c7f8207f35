package builtins

import (
	"reflect"
	"slices"

	"github.com/dop251/goja"

	"github.com/fermata/fermata/sandbox/internal/builtins/native"
)

// An array points to the unexported fields of a goja array.
type array struct {
	items      *[]goja.Value // nil at a hole
	length     *uint32
	count      *int // of items that are not holes
	extensible *bool
	resizable  *bool // its length may be written
	irregular  *int  // items with attributes of their own, as in a frozen array
}

// isFull reports whether the array is not empty, has only ordinary items and, going by goja's count, has no holes.
func (a array) isFull() bool {
	return *a.count > 0 && *a.count == len(*a.items) && *a.count == int(*a.length) && *a.irregular == 0 && (*a.items)[0] != nil
}

// An arrayOpener reports false for any value but an ordinary array.
type arrayOpener func(goja.Value) (array, bool)

// newArrayOpener looks up the fields once, since arrays are opened in tight loops.
func newArrayOpener(sample *goja.Object) arrayOpener {
	arrayType := native.Inside(sample).Type()
	index := func(t reflect.Type, name string) int {
		field, _ := t.Elem().FieldByName(name)
		return field.Index[0]
	}
	self := index(reflect.TypeFor[*goja.Object](), "self")
	items, length := index(arrayType, "values"), index(arrayType, "length")
	count, irregular := index(arrayType, "objCount"), index(arrayType, "propValueCount")
	extensible, _ := arrayType.Elem().FieldByName("extensible")
	lengthProp, _ := arrayType.Elem().FieldByName("lengthProp")
	writable, _ := lengthProp.Type.FieldByName("writable")
	return func(value goja.Value) (array, bool) {
		object, isObject := value.(*goja.Object)
		if !isObject {
			return array{}, false
		}
		inside := reflect.ValueOf(object).Elem().Field(self).Elem()
		if inside.Type() != arrayType {
			return array{}, false
		}
		a := inside.Elem()
		return array{
			items: (*[]goja.Value)(a.Field(items).Addr().UnsafePointer()), length: (*uint32)(a.Field(length).Addr().UnsafePointer()),
			count: (*int)(a.Field(count).Addr().UnsafePointer()), irregular: (*int)(a.Field(irregular).Addr().UnsafePointer()),
			extensible: (*bool)(a.FieldByIndex(extensible.Index).Addr().UnsafePointer()),
			resizable:  (*bool)(a.Field(lengthProp.Index[0]).Field(writable.Index[0]).Addr().UnsafePointer()),
		}, true
	}
}

// shift takes constant time. goja moves each item by way of its property, so that emptying
// a queue of 20,000 would take many seconds.
func (open arrayOpener) shift(_ *goja.Runtime, standard native.Func) native.Func {
	return func(call goja.FunctionCall) goja.Value {
		a, ok := open(call.This)
		if !ok || !a.isFull() {
			return standard(call)
		}
		first := (*a.items)[0]
		(*a.items)[0], *a.items = nil, (*a.items)[1:]
		*a.length--
		*a.count--
		return first
	}
}

// makeRoom gives the array spare capacity, as push does. Otherwise goja's splice reallocates at every call.
func (open arrayOpener) makeRoom(_ *goja.Runtime, standard native.Func) native.Func {
	return func(call goja.FunctionCall) goja.Value {
		if a, ok := open(call.This); ok {
			*a.items = slices.Grow(*a.items, len(call.Arguments))
		}
		return standard(call)
	}
}

// recountIfUneven corrects a stale item count, which would force every shift or unshift onto the slow path.
func (open arrayOpener) recountIfUneven(_ *goja.Runtime, standard native.Func) native.Func {
	return func(call goja.FunctionCall) goja.Value {
		if a, ok := open(call.This); ok && *a.count != len(*a.items) {
			open.recount(call.This)
		}
		return standard(call)
	}
}

// unshift takes constant time on average, as it leaves room in front of the array that it was last called on.
func (open arrayOpener) unshift(vm *goja.Runtime, standard native.Func) native.Func {
	var backing []goja.Value
	return func(call goja.FunctionCall) goja.Value {
		a, ok := open(call.This)
		if !ok || !a.isFull() || !*a.extensible || !*a.resizable {
			return standard(call)
		}
		had, added := len(*a.items), len(call.Arguments)
		room := cap(backing) - cap(*a.items)
		if room < added || &backing[room] != &(*a.items)[0] {
			room = had + added
			backing = make([]goja.Value, 2*room)
			copy(backing[room:], *a.items)
		}
		*a.items, *a.count, *a.length = backing[room-added:room+had], had+added, uint32(had+added)
		copy(*a.items, call.Arguments)
		return vm.ToValue(had + added)
	}
}

// pop decrements the array's item count. goja's does not, and then misjudges whether the array has holes.
func (open arrayOpener) pop(_ *goja.Runtime, standard native.Func) native.Func {
	return func(call goja.FunctionCall) goja.Value {
		a, ok := open(call.This)
		if !ok || *a.irregular > 0 || *a.length == 0 || int(*a.length) > len(*a.items) || (*a.items)[*a.length-1] == nil {
			return standard(call)
		}
		*a.count--
		return standard(call)
	}
}

// recount corrects an array's item count. After map, a shortened length and other operations, goja's count can wrongly
// say that there are no holes. Some methods then return a nil value instead of undefined.
func (open arrayOpener) recount(value goja.Value) {
	a, ok := open(value)
	if !ok {
		return
	}
	*a.count = 0
	for _, item := range *a.items {
		if item != nil {
			*a.count++
		}
	}
}

// splice recounts only if the removed range has a hole, since a recount reads the whole array.
func (open arrayOpener) splice(_ *goja.Runtime, standard native.Func) native.Func {
	return func(call goja.FunctionCall) goja.Value {
		if a, ok := open(call.This); ok {
			removed := *a.items
			if from, known := indexIn(removed, call.Argument(0), 0); known {
				if removed = removed[from:]; goja.IsNumber(call.Argument(1)) {
					removed = removed[:min(max(call.Argument(1).ToInteger(), 0), int64(len(removed)))]
				}
			}
			if slices.Contains(removed, nil) {
				open.recount(call.This)
			}
		}
		return standard(call)
	}
}

// recountThis recounts the receiver before the method runs. Use it only for methods that read the whole array anyway.
func (open arrayOpener) recountThis(_ *goja.Runtime, standard native.Func) native.Func {
	return func(call goja.FunctionCall) goja.Value {
		open.recount(call.This)
		return standard(call)
	}
}

// recountArgument is like recountThis, for a function whose argument i is the array.
func (open arrayOpener) recountArgument(i int) patcher {
	return sinceVersion2(func(_ *goja.Runtime, standard native.Func) native.Func {
		return func(call goja.FunctionCall) goja.Value {
			open.recount(call.Argument(i))
			return standard(call)
		}
	})
}
