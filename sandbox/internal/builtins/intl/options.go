package intl

import (
	"slices"
	"strings"

	"github.com/dop251/goja"

	"github.com/fermata/fermata/sandbox/internal/builtins/native"
)

// unset is a number option that the script left out.
const unset = -1

// options reads a locales and an options argument, throws for a bad value,
// and notes what was settled on for resolvedOptions.
type options struct {
	vm       *goja.Runtime
	locale   *locale
	object   *goja.Object // nil if left out
	resolved []setting
}

type setting struct {
	name  string
	value any
}

func readOptions(vm *goja.Runtime, locales, object goja.Value) *options {
	o := &options{vm: vm, locale: resolveLocale(vm, locales)}
	if !goja.IsUndefined(object) {
		o.object = object.ToObject(vm)
	}
	return o
}

// get returns nil for an option that is missing or undefined.
func (o *options) get(name string) goja.Value {
	if o.object != nil {
		if value := o.object.Get(name); !goja.IsUndefined(value) {
			return value
		}
	}
	return nil
}

// choice reads an option that has one of the allowed values. The first is the default, and may be "".
func (o *options) choice(name string, allowed ...string) string {
	value := o.get(name)
	if value == nil {
		return allowed[0]
	}
	if allowed[0] == "" {
		allowed = allowed[1:]
	}
	if !slices.Contains(allowed, value.String()) {
		panic(o.rangeError("Value %s out of range or not supported for option %s; use one of %s", value, name, strings.Join(allowed, ", ")))
	}
	return value.String()
}

// settle is choice for an option that resolvedOptions reports.
func (o *options) settle(name string, allowed ...string) string {
	value := o.choice(name, allowed...)
	if value != "" {
		o.report(name, value)
	}
	return value
}

func (o *options) flag(name string) bool {
	value := o.get(name)
	return value != nil && value.ToBoolean()
}

func (o *options) number(name string, least, most int) int {
	value := o.get(name)
	if value == nil {
		return unset
	}
	if n := value.ToFloat(); n >= float64(least) && n <= float64(most) {
		return int(n)
	}
	panic(o.rangeError("%s value is out of range.", name))
}

// refuse throws if the script gave any of these options.
func (o *options) refuse(names ...string) {
	for _, name := range names {
		if o.get(name) != nil {
			panic(o.rangeError("The option %s is not supported; leave it out", name))
		}
	}
}

func (o *options) rangeError(format string, args ...any) *goja.Object {
	return native.Error(o.vm, "RangeError", format, args...)
}

func (o *options) report(name string, value any) {
	o.resolved = append(o.resolved, setting{name, value})
}

func (o *options) resolvedObject() *goja.Object {
	return record(o.vm, append([]setting{{"locale", o.locale.tag}}, o.resolved...)...)
}

// record makes a plain object.
func record(vm *goja.Runtime, settings ...setting) *goja.Object {
	object := vm.NewObject()
	for _, s := range settings {
		value := s.value
		if list, ok := value.([]any); ok {
			value = vm.NewArray(list...)
		}
		native.Check(object.Set(s.name, value))
	}
	return object
}
