package plain

import (
	"math"
	"slices"
	"unsafe"

	"github.com/dop251/goja"
	"github.com/dop251/goja/unistring"
)

const (
	maxShapeKeys = 256
	maxShapes    = 1024
	maxSlab      = 64
)

// A Realm builds and reads the plain data of one VM.
type Realm struct {
	vm            *goja.Runtime
	object, array *goja.Object // empty ones, which others are copied from
	arrayShape    *shape       // once needed
}

// NewRealm returns the Realm of vm.
func NewRealm(vm *goja.Runtime) *Realm {
	return &Realm{vm: vm, object: vm.NewObject(), array: vm.NewArray()}
}

// A Builder makes the values of one JSON document.
//
// Each object is an allocation of its own, so that one which a script keeps holds no others alive.
type Builder struct {
	*Realm
	shapes   map[uint64]*shape // by signature; nil for one seen only once
	integers slab[int64]
	floats   slab[float64]
	strings  slab[string]
}

// A slab hands out small values from allocations that grow with its use.
type slab[T any] []T

func (s *slab[T]) hold(value T) *T {
	if len(*s) == cap(*s) {
		*s = make([]T, 0, min(2*cap(*s)+2, maxSlab))
	}
	*s = append(*s, value)
	return &(*s)[len(*s)-1]
}

// Integer makes a number of n, which must be a safe integer.
func (b *Builder) Integer(n int64) goja.Value {
	if !known {
		return b.vm.ToValue(n)
	}
	return integers.at(b.integers.hold(n))
}

// Float makes any number.
func (b *Builder) Float(f float64) goja.Value {
	if !known || f == math.Trunc(f) { // goja stores whole numbers in its own way
		return b.vm.ToValue(f)
	}
	return floats.at(b.floats.hold(f))
}

// ASCII makes a string of text, which must be ASCII.
func (b *Builder) ASCII(text string) goja.Value {
	if !known {
		return b.vm.ToValue(text)
	}
	return asciiStrings.at(b.strings.hold(text))
}

// Array makes an array of a copy of items.
func (r *Realm) Array(items []goja.Value) *goja.Object {
	if !known {
		all := make([]any, len(items))
		for i, item := range items {
			all[i] = item
		}
		return r.vm.NewArray(all...)
	}
	if r.arrayShape == nil {
		r.arrayShape = newShape([]string{"length"})
	}
	a := new(struct {
		goja.Object
		arrayObject
	})
	adopt(&a.Object, &a.baseObject, r.array)
	r.arrayShape.give(&a.baseObject, []goja.Value{lengths.at(&a.lengthProp)})
	a.values, a.length, a.objCount = slices.Clone(items), uint32(len(items)), len(items)
	a.lengthProp.writable = true
	return &a.Object
}

// Object makes an object. A repeated key keeps its first place and its last value.
func (b *Builder) Object(keys []string, values []goja.Value) *goja.Object {
	if !known {
		// Until it has a prototype, no key can reach a setter: not even __proto__.
		object := b.vm.CreateObject(nil)
		for i, key := range keys {
			_ = object.Set(key, values[i]) // cannot fail on a fresh object
		}
		_ = object.SetPrototype(b.object.Prototype())
		return object
	}
	o := new(struct {
		goja.Object
		baseObject
	})
	adopt(&o.Object, &o.baseObject, b.object)
	if shape := b.shapeOf(keys); shape != nil {
		shape.give(&o.baseObject, values)
		return &o.Object
	}
	o.values, o.propNames = make(properties, len(keys)), make([]unistring.String, 0, len(keys))
	for i, key := range keys {
		name := unistring.NewFromString(key)
		if o.values[name] = values[i]; len(o.values) > len(o.propNames) {
			o.propNames = append(o.propNames, name)
		}
	}
	return &o.Object
}

// adopt makes base the implementation of o, and copies sample's class and prototype.
func adopt(o *goja.Object, base *baseObject, sample *goja.Object) {
	*o = *sample
	selfOf(o).data = unsafe.Pointer(base)
	base.class, base.val, base.prototype, base.extensible = baseOf(sample).class, o, baseOf(sample).prototype, true
}

// A shape is what objects with the same keys in the same order can share.
type shape struct {
	keys  []string
	names []unistring.String // nil if a key is repeated
}

// copyMarker, just past the end of an object's names, makes goja copy them before any change.
const copyMarker = " "

func newShape(keys []string) *shape {
	s := &shape{keys: slices.Clone(keys)}
	if len(slices.Compact(slices.Sorted(slices.Values(keys)))) < len(keys) {
		return s
	}
	names := make([]unistring.String, len(keys)+1)
	for i, key := range keys {
		names[i] = unistring.NewFromString(key)
	}
	names[len(keys)] = copyMarker
	s.names = names[:len(keys)]
	return s
}

func (s *shape) give(base *baseObject, values []goja.Value) {
	base.values, base.propNames = make(properties, len(values)), s.names
	for i, name := range s.names {
		base.values[name] = values[i]
	}
}

// shapeOf returns the shared shape for keys. It returns nil the first time that keys are seen, and if they cannot share one.
func (b *Builder) shapeOf(keys []string) *shape {
	if len(keys) == 0 || len(keys) > maxShapeKeys {
		return nil
	}
	id := signature(keys)
	s, seen := b.shapes[id]
	switch {
	case !seen && len(b.shapes) < maxShapes:
		if b.shapes == nil {
			b.shapes = map[uint64]*shape{}
		}
		b.shapes[id] = nil
	case seen && s == nil:
		s = newShape(keys)
		b.shapes[id] = s
	}
	if s == nil || s.names == nil || !slices.Equal(s.keys, keys) {
		return nil
	}
	return s
}

// signature is a quick hash of keys, from their lengths and ends.
func signature(keys []string) (hash uint64) {
	for _, key := range keys {
		if hash = hash*31 + 1; key != "" {
			hash += uint64(len(key))<<16 | uint64(key[0])<<8 | uint64(key[len(key)-1])
		}
	}
	return hash
}
