// Package values carries values into and out of a VM.
//
// [Realm.Parse] builds ordinary objects straight from JSON, [Realm.Encode] gives each kind
// of value the one form that docs/language.md lists, and [Realm.Format] writes log lines.
// Reading a value can run script code, so whatever that throws passes through as a panic,
// as it does in any of goja's own functions.
package values

import (
	"math/big"
	"reflect"

	"github.com/dop251/goja"

	"github.com/fermata/fermata/sandbox/internal/plain"
)

// A Realm handles the values of one VM.
type Realm struct {
	// Placeholders maps each placeholder to the marker that it is encoded as. It is nil unless the VM is looking ahead.
	Placeholders map[*goja.Object]string

	vm              *goja.Runtime
	objectPrototype *goja.Object
	plain           *plain.Realm
}

// NewRealm returns the Realm of vm.
func NewRealm(vm *goja.Runtime) *Realm {
	return &Realm{vm: vm, objectPrototype: vm.NewObject().Prototype(), plain: plain.NewRealm(vm)}
}

// A kind is what an object is, whatever its prototype says.
type kind int

const (
	kindObject kind = iota
	kindArray
	kindFunction
	kindError
	kindDate
	kindRegExp
	kindBoxed
	kindMap
	kindSet
	kindPromise
	kindBytes
	kindNumbers // a typed array that is not of bytes
)

// goja tells some kinds only by the Go type that it would export.
var (
	plainType   = reflect.TypeFor[map[string]any]()
	mapType     = reflect.TypeFor[[][2]any]()
	setType     = reflect.TypeFor[[]any]()
	promiseType = reflect.TypeFor[*goja.Promise]()
	bigIntType  = reflect.TypeFor[*big.Int]()
	bytesType   = reflect.TypeFor[[]byte]()
	bufferType  = reflect.TypeFor[goja.ArrayBuffer]()
)

func kindOf(o *goja.Object) kind {
	plain.Load(o)
	if _, callable := goja.AssertFunction(o); callable {
		return kindFunction
	}
	switch o.ClassName() {
	case "Array":
		return kindArray
	case "Error":
		return kindError
	case "Date":
		return kindDate
	case "RegExp":
		return kindRegExp
	case "Number", "String", "Boolean":
		return kindBoxed
	}
	switch t := o.ExportType(); {
	case t == plainType || t == nil:
		return kindObject
	case t == mapType:
		return kindMap
	case t == setType:
		return kindSet
	case t == bigIntType:
		return kindBoxed
	case t == promiseType:
		return kindPromise
	case t == bytesType || t == bufferType:
		return kindBytes
	case t.Kind() == reflect.Slice:
		return kindNumbers
	}
	return kindObject
}

func (r *Realm) unbox(o *goja.Object) goja.Value {
	if o.ClassName() == "String" {
		return r.vm.ToValue(o.String())
	}
	return r.vm.ToValue(o.Export())
}

func bytesOf(o *goja.Object) []byte {
	exported := o.Export()
	if buffer, ok := exported.(goja.ArrayBuffer); ok {
		return buffer.Bytes()
	}
	data, _ := exported.([]byte)
	return data
}

// Bytes returns the memory of v, if it is a Uint8Array, an ArrayBuffer or the like.
func Bytes(v goja.Value) ([]byte, bool) {
	if o, ok := v.(*goja.Object); ok && kindOf(o) == kindBytes {
		return bytesOf(o), true
	}
	return nil, false
}

// Get returns a property of v, or undefined if v is not an object or lacks it.
func Get(v goja.Value, name string) goja.Value {
	if o, ok := v.(*goja.Object); ok {
		return orUndefined(o.Get(name))
	}
	return goja.Undefined()
}

// IsArray reports whether o is an array, and not a proxy of one.
func IsArray(o *goja.Object) bool { return kindOf(o) == kindArray }

// Items returns the elements of v, if it is an array.
func Items(v goja.Value) ([]goja.Value, bool) {
	o, ok := v.(*goja.Object)
	if !ok || kindOf(o) != kindArray && kindOf(o) != kindNumbers {
		return nil, false
	}
	var items []goja.Value
	for i := range Get(o, "length").ToInteger() {
		items = append(items, orUndefined(o.GetIdx(i)))
	}
	return items, true
}

func orUndefined(v goja.Value) goja.Value {
	if v == nil {
		return goja.Undefined()
	}
	return v
}

// Must throws err, if there is one, back into the VM that it came from.
func Must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// invoke calls a method of o. It reports false if there is none.
func invoke(o *goja.Object, method string, args ...goja.Value) (goja.Value, bool) {
	call, ok := goja.AssertFunction(o.Get(method))
	if !ok {
		return nil, false
	}
	return Must(call(o, args...)), true
}

// entries visits the keys and values of a Map.
func (r *Realm) entries(m *goja.Object, visit func(key, value goja.Value) bool) {
	r.vm.ForOf(m, func(entry goja.Value) bool { return visit(Get(entry, "0"), Get(entry, "1")) })
}
