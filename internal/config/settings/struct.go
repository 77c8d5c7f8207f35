package settings

import (
	"cmp"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strings"
	"time"
)

// A Reader makes the [Field] of a struct from its tags:
//
//	key:"name,options"  The key in the file; a field with none is not read. "a.b" is the key b under a.
//	oneof:"a b"         The words that a string may be.
//	as:"format"         The entry of Formats that reads a string. The default is [Text].
//	min:"4KiB"          The least size. The default is 1MB.
//	only:"a b"          The only keys of a struct that may be set here.
//
// The options are required, nonempty (for a list), and short: the mapping that holds the key may
// be written as that key's value alone. The other tags of a list or a map apply to its items.
//
// An int is a [Count] and an int64 a [Size]. A struct's Validate method runs once the struct is
// read, and its error continues a sentence that begins with the key.
type Reader struct {
	Formats map[string]func(*string) Field
	types   map[reflect.Type]func(any) Field
}

// Define has r read every value of type T with field.
func Define[T any](r *Reader, field func(*T) Field) {
	if r.types == nil {
		r.types = map[reflect.Type]func(any) Field{}
	}
	r.types[reflect.TypeFor[T]()] = func(into any) Field { return field(into.(*T)) }
}

// Struct decodes a mapping into the struct that into points to.
func (r *Reader) Struct(into any) Field { return r.structField(reflect.ValueOf(into).Elem(), "") }

// Keys returns the keys of the struct that into points to, for a caller that adds others.
func (r *Reader) Keys(into any) Keys { return r.keys(membersOf(reflect.ValueOf(into).Elem())) }

// A member is a struct field that has a key.
type member struct {
	key     string
	options []string
	tag     reflect.StructTag
	value   reflect.Value
}

func membersOf(v reflect.Value) (members []member) {
	for _, field := range reflect.VisibleFields(v.Type()) {
		if words := strings.Split(field.Tag.Get("key"), ","); words[0] != "" {
			members = append(members, member{words[0], words[1:], field.Tag, v.FieldByIndex(field.Index)})
		}
	}
	return members
}

func (r *Reader) structField(v reflect.Value, tag reflect.StructTag) Field {
	members := membersOf(v)
	if only := strings.Fields(tag.Get("only")); len(only) > 0 {
		members = slices.DeleteFunc(members, func(m member) bool { return !slices.Contains(only, strings.Split(m.key, ".")[0]) })
	}
	if checked, ok := v.Addr().Interface().(interface{ Validate() error }); ok {
		return r.object(members).Then(checked.Validate)
	}
	return r.object(members)
}

func (r *Reader) object(members []member) Field {
	var required []string
	var short *string
	for _, m := range members {
		if strings.Contains(m.key, ".") {
			continue
		}
		if slices.Contains(m.options, "required") {
			required = append(required, m.key)
		}
		if slices.Contains(m.options, "short") {
			short = stringAt(m.value)
		}
	}
	if short != nil {
		return TextOr(short, Object(r.keys(members), required...))
	}
	return Object(r.keys(members), required...)
}

func (r *Reader) keys(members []member) Keys {
	keys, nested := Keys{}, map[string][]member{}
	for _, m := range members {
		if outer, inner, dotted := strings.Cut(m.key, "."); dotted {
			m.key = inner
			nested[outer] = append(nested[outer], m)
			continue
		}
		keys[m.key] = r.field(m.value, m.tag).Then(func() error {
			if slices.Contains(m.options, "nonempty") && m.value.Len() == 0 { // an empty list looks like "none", but would match everything
				return errors.New("is empty; name at least one, or leave the key out to match all")
			}
			return nil
		})
	}
	for key, inner := range nested {
		keys[key] = r.object(inner)
	}
	return keys
}

func (r *Reader) field(v reflect.Value, tag reflect.StructTag) Field {
	if defined, ok := r.types[v.Type()]; ok {
		return defined(v.Addr().Interface())
	}
	switch into := v.Addr().Interface().(type) {
	case *bool:
		return Flag(into)
	case *int:
		return Count(into)
	case *int64:
		return Size(into, cmp.Or(tag.Get("min"), "1MB"))
	case *time.Duration:
		return Duration(into)
	case *json.RawMessage:
		return JSONObject(into)
	}
	switch {
	case v.Kind() == reflect.Struct:
		return r.structField(v, tag)
	case v.Kind() != reflect.String:
		return r.container(v, tag)
	case tag.Get("oneof") != "":
		return Choice(stringAt(v), strings.Fields(tag.Get("oneof"))...)
	case tag.Get("as") != "":
		return r.Formats[tag.Get("as")](stringAt(v))
	}
	return Text(stringAt(v))
}

// container reads a slice, a map or a pointer, which stays nil unless the file has it.
func (r *Reader) container(v reflect.Value, tag reflect.StructTag) Field {
	element := func(item *reflect.Value) Field {
		*item = reflect.New(v.Type().Elem()).Elem()
		return r.field(*item, tag)
	}
	switch v.Kind() {
	case reflect.Slice:
		var items []reflect.Value
		return List(&items, element).Then(func() error {
			if items != nil {
				v.Set(reflect.Append(reflect.MakeSlice(v.Type(), 0, len(items)), items...))
			}
			return nil
		})
	case reflect.Map:
		var items map[string]reflect.Value
		return Map(&items, element).Then(func() error {
			v.Set(reflect.MakeMap(v.Type()))
			for key, item := range items {
				v.SetMapIndex(reflect.ValueOf(key), item)
			}
			return nil
		})
	}
	var item reflect.Value
	return element(&item).Then(func() error {
		v.Set(item.Addr())
		return nil
	})
}

func stringAt(v reflect.Value) *string {
	return v.Addr().Convert(reflect.TypeFor[*string]()).Interface().(*string)
}
