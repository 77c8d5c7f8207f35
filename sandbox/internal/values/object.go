package values

import (
	"reflect"
	"unsafe"

	"github.com/dop251/goja"
	"github.com/dop251/goja/unistring"
)

// A member is a key and a value of an object that is being parsed.
type member struct {
	key   string
	value goja.Value
}

// newObject makes a plain object. A repeated key keeps its first place and its last value.
func (r *Realm) newObject(members []member) *goja.Object {
	if layout.known {
		return r.fillObject(members)
	}
	// Until it has a prototype, no key can reach a setter: not even __proto__.
	object := r.vm.CreateObject(nil)
	for _, m := range members {
		_ = object.Set(m.key, m.value) // cannot fail on a fresh object
	}
	_ = object.SetPrototype(r.objectPrototype)
	return object
}

// fillObject writes straight into the two fields in which goja keeps an object's properties.
// goja's API adds them one at a time, each under a try and with room grown by doubling,
// which is most of the cost of a large result.
func (r *Realm) fillObject(members []member) *goja.Object {
	const smallMap = 8 // entries that a Go map holds without growing
	object := r.vm.NewObject()
	base := reflect.ValueOf(object).Elem().Field(0).Elem().UnsafePointer()
	values := (*map[unistring.String]goja.Value)(unsafe.Add(base, layout.values))
	if len(members) > smallMap {
		*values = make(map[unistring.String]goja.Value, len(members))
	}
	names := make([]unistring.String, 0, len(members))
	for _, m := range members {
		name := unistring.NewFromString(m.key)
		if (*values)[name] = m.value; len(*values) > len(names) {
			names = append(names, name)
		}
	}
	*(*[]unistring.String)(unsafe.Add(base, layout.names)) = names
	return object
}

// layout says where those fields are. It is not known if a later goja has changed them.
var layout = findLayout()

type objectLayout struct {
	known         bool
	values, names uintptr
}

func findLayout() objectLayout {
	self := reflect.ValueOf(goja.New().NewObject()).Elem().Field(0)
	if self.Kind() != reflect.Interface || self.Elem().Type().String() != "*goja.baseObject" {
		return objectLayout{}
	}
	base := self.Elem().Type().Elem()
	values, _ := base.FieldByName("values")
	names, _ := base.FieldByName("propNames")
	known := values.Type == reflect.TypeFor[map[unistring.String]goja.Value]() && names.Type == reflect.TypeFor[[]unistring.String]()
	return objectLayout{known, values.Offset, names.Offset}
}
