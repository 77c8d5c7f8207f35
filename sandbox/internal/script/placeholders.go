package script

import (
	"slices"

	"github.com/dop251/goja"

	"github.com/fermata/fermata/internal/codec/placeholder"
	"github.com/fermata/fermata/protocol"
	"github.com/fermata/fermata/sandbox/internal/values"
	"github.com/fermata/fermata/sandbox/internal/wire"
)

// absentFields read as undefined on a placeholder, so that it looks like neither a promise nor a failure.
var absentFields = []string{"then", "error", "errors", "isError"}

// lookingAhead reports whether the script has been given a placeholder.
func (r *Runtime) lookingAhead() bool { return r.values.Placeholders != nil }

// needValue ends a look-ahead that cannot go on with a placeholder.
func (r *Runtime) needValue(what string) goja.Value {
	r.abort(protocol.Errorf(wire.CodeValueNeeded, "%s", what))
	return goja.Undefined()
}

// newPlaceholder returns a value that records the path which is read from it. With a nil
// reference it stands for something computed, which may be kept but not sent.
func (r *Runtime) newPlaceholder(reference *placeholder.Reference) goja.Value {
	marker := func(text bool) string {
		if reference == nil {
			return placeholder.Computed
		}
		return placeholder.Reference{Call: reference.Call, Path: reference.Path, Text: text}.Marker()
	}
	convert := func(text bool) goja.Value {
		return r.vm.ToValue(func(call goja.FunctionCall) goja.Value {
			switch {
			case !text || !call.Argument(0).StrictEquals(r.vm.ToValue("number")):
				return r.vm.ToValue(marker(text))
			case r.lenient:
				return goja.NaN()
			}
			return r.needValue("calculates with")
		})
	}
	target := r.vm.ToValue(func(goja.FunctionCall) goja.Value { return nil }).(*goja.Object) // a function, so that the proxy is callable
	object := r.vm.ToValue(r.vm.NewProxy(target, &goja.ProxyTrapConfig{
		Get: func(_ *goja.Object, key string, _ goja.Value) goja.Value {
			switch {
			case slices.Contains(absentFields, key):
				return goja.Undefined()
			case key == "toJSON", key == "toString":
				return convert(key == "toString")
			case reference == nil:
				return r.newPlaceholder(nil)
			}
			return r.newPlaceholder(&placeholder.Reference{Call: reference.Call, Path: append(slices.Clip(reference.Path), key)})
		},
		GetSym: func(_ *goja.Object, key *goja.Symbol, _ goja.Value) goja.Value {
			switch key {
			case goja.SymToPrimitive:
				return convert(true)
			case goja.SymIterator, goja.SymAsyncIterator:
				if !r.lenient {
					return r.needValue("iterates over")
				}
				return r.vm.ToValue(func(goja.FunctionCall) goja.Value {
					items := r.vm.NewArray(r.newPlaceholder(nil))
					iterate, _ := goja.AssertFunction(items.GetSymbol(goja.SymIterator))
					return values.Must(iterate(items))
				})
			}
			return goja.Undefined()
		},
		Apply: func(_ *goja.Object, _ goja.Value, args []goja.Value) goja.Value {
			for _, arg := range args { // a callback might make calls
				callback, isFunction := goja.AssertFunction(arg)
				if !isFunction || r.values.Placeholders[arg.(*goja.Object)] != "" {
					continue
				}
				if !r.lenient {
					return r.needValue("iterates over")
				}
				values.Must(callback(goja.Undefined(), r.newPlaceholder(nil), r.newPlaceholder(nil)))
			}
			return r.newPlaceholder(nil)
		},
		Has: func(_ *goja.Object, key string) bool { return !slices.Contains(absentFields, key) },
		Set: func(*goja.Object, string, goja.Value, goja.Value) bool { return true },
		// A copy, as by spreading, gets one marker key. So it counts as computed: it may be kept but not sent.
		OwnKeys: func(*goja.Object) *goja.Object { return r.vm.NewArray(placeholder.Computed) },
		GetOwnPropertyDescriptor: func(*goja.Object, string) goja.PropertyDescriptor {
			return goja.PropertyDescriptor{Value: goja.Undefined(), Enumerable: goja.FLAG_TRUE, Configurable: goja.FLAG_TRUE}
		},
	})).(*goja.Object)
	if r.values.Placeholders == nil {
		r.values.Placeholders = map[*goja.Object]string{}
	}
	r.values.Placeholders[object] = marker(false)
	return object
}
