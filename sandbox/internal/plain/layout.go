// Package plain builds and reads plain data in goja's own memory layout.
//
// goja's API adds properties one at a time, each under a try and with room grown by doubling,
// which would be most of the cost of a large result. What this package builds are goja's ordinary
// objects and arrays, so no script can tell. It checks the layouts that it assumes when the
// process starts, and uses the API alone if a later goja or Go has changed them.
package plain

import (
	"reflect"
	"unsafe"

	"github.com/dop251/goja"
	"github.com/dop251/goja/unistring"
)

type properties = map[unistring.String]goja.Value

// These three mirror goja's types of the same names.
type (
	baseObject struct {
		class                           string
		val, prototype                  *goja.Object
		extensible                      bool
		values                          properties
		propNames                       []unistring.String
		lastSortedPropLen, idxPropCount int
		symValues                       *opaque
		privateElements                 map[*opaque]*opaque
	}
	arrayObject struct {
		baseObject               baseObject
		values                   []goja.Value
		length                   uint32
		objCount, propValueCount int
		lengthProp               valueProperty
	}
	valueProperty struct {
		value                                        goja.Value
		writable, configurable, enumerable, accessor bool
		getterFunc, setterFunc                       *goja.Object
	}
	opaque struct{}
)

// A box is an interface value: the methods of a type, and a pointer to a value of it.
// A [goja.Object] begins with one, which holds its implementation.
type box struct{ methods, data unsafe.Pointer }

func boxOf(v goja.Value) box            { return *(*box)(unsafe.Pointer(&v)) }
func selfOf(o *goja.Object) *box        { return (*box)(unsafe.Pointer(o)) }
func baseOf(o *goja.Object) *baseObject { return (*baseObject)(selfOf(o).data) }

// A kind is one of goja's types of value, whose memory is a T.
type kind[T any] struct{ methods unsafe.Pointer }

// kindOf reports false if the memory of sample is not a T.
func kindOf[T any](sample goja.Value) (kind[T], bool) {
	return kind[T]{boxOf(sample).methods}, reflect.TypeOf(sample).Kind() == reflect.TypeFor[T]().Kind()
}

func (k kind[T]) at(data *T) goja.Value {
	return *(*goja.Value)(unsafe.Pointer(&box{k.methods, unsafe.Pointer(data)}))
}

func (k kind[T]) holds(v goja.Value) bool { return boxOf(v).methods == k.methods }

var (
	integers, floats, booleans, asciiStrings = kind[int64]{}, kind[float64]{}, kind[bool]{}, kind[string]{}
	lengths                                  kind[valueProperty]

	// known says that goja's memory layout matches the types in this file. If false, only goja's API is used.
	known = learnLayout()
)

func learnLayout() bool {
	vm := goja.New()
	object, array := vm.NewObject(), vm.NewArray()
	self := reflect.TypeFor[goja.Object]().Field(0)
	if self.Name != "self" || self.Type.Kind() != reflect.Interface {
		return false
	}
	if !mirrors(reflect.TypeFor[baseObject](), inside(object).Type()) || !mirrors(reflect.TypeFor[arrayObject](), inside(array).Type()) ||
		!beginsWith(inside(object.Prototype()).Type(), inside(object).Type()) || !beginsWith(inside(array.Prototype()).Type(), inside(object).Type()) {
		return false
	}
	var ok [4]bool
	integers, ok[0] = kindOf[int64](vm.ToValue(1))
	floats, ok[1] = kindOf[float64](vm.ToValue(0.5))
	booleans, ok[2] = kindOf[bool](vm.ToValue(true))
	asciiStrings, ok[3] = kindOf[string](vm.ToValue("a"))
	lengths.methods = boxOf(baseOf(array).values["length"]).methods
	return ok == [4]bool{true, true, true, true} && learnProxies(vm)
}

// inside returns the implementation of o.
func inside(o *goja.Object) reflect.Value { return reflect.ValueOf(o).Elem().Field(0).Elem().Elem() }

// mirrors reports whether two types have the same fields in the same places.
func mirrors(ours, theirs reflect.Type) bool {
	if ours == reflect.TypeFor[box]() {
		return theirs.Kind() == reflect.Interface
	}
	if ours.Kind() != theirs.Kind() || ours.Size() != theirs.Size() {
		return false
	}
	if ours.Kind() != reflect.Struct {
		return ours == theirs || ours.Kind() == reflect.Pointer || ours.Kind() == reflect.Func || ours == reflect.TypeFor[map[*opaque]*opaque]()
	}
	same := ours.NumField() == theirs.NumField()
	for i := 0; same && i < ours.NumField(); i++ {
		a, b := ours.Field(i), theirs.Field(i)
		same = a.Name == b.Name && a.Offset == b.Offset && mirrors(a.Type, b.Type)
	}
	return same
}

func beginsWith(outer, inner reflect.Type) bool {
	return outer == inner || outer.Kind() == reflect.Struct && beginsWith(outer.Field(0).Type, inner)
}
