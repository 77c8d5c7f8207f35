package plain

import (
	"reflect"
	"unsafe"

	"github.com/dop251/goja"
)

// A lazy object begins as a proxy with no traps. Whatever a script does to a proxy, goja first asks its
// handler for a trap. Ours then builds the real object, and makes it the implementation of both the proxy
// and its target. So that first operation reaches the real object, and later ones find no proxy.

// These three mirror goja's types of the same names.
type (
	proxyObject struct {
		baseObject baseObject
		target     *goja.Object
		handler    box
		call, ctor func() // they keep the size equal to goja's
	}
	jsProxyHandler struct{ handler *goja.Object }
	dynamicObject  struct {
		baseDynamicObject struct{ val, prototype *goja.Object }
		d                 goja.DynamicObject
	}
)

// The methods of those types, and of an ordinary object.
var objectMethods, proxyMethods, handlerMethods, dynamicMethods unsafe.Pointer

func learnProxies(vm *goja.Runtime) bool {
	handler := vm.NewDynamicObject(nil)
	proxy, err := vm.New(vm.Get("Proxy"), vm.NewObject(), handler)
	if err != nil || !mirrors(reflect.TypeFor[proxyObject](), inside(proxy).Type()) || !mirrors(reflect.TypeFor[dynamicObject](), inside(handler).Type()) ||
		!mirrors(reflect.TypeFor[jsProxyHandler](), inside(proxy).FieldByName("handler").Elem().Type().Elem()) {
		return false
	}
	objectMethods, proxyMethods, dynamicMethods = selfOf(vm.NewObject()).methods, selfOf(proxy).methods, selfOf(handler).methods
	handlerMethods = (*proxyObject)(selfOf(proxy).data).handler.methods
	return true
}

// A Source has the JSON that lazy objects are built from.
type Source interface {
	// Build makes the object or array that begins at an offset.
	Build(offset int) *goja.Object
}

// A lazy is all that a lazy object needs until it is built, in one allocation.
type lazy struct {
	proxyObject
	handler               jsProxyHandler
	traps                 dynamicObject
	targetObject, trapper goja.Object
	source                Source // nil once it is built
	offset                int
}

// Lazy returns an object or an array that is built on its first use. Go code that looks at an
// object's class or type must call [Load] first.
func (r *Realm) Lazy(source Source, offset int, isArray bool) *goja.Object {
	if !known {
		return source.Build(offset)
	}
	o, l := new(goja.Object), &lazy{source: source, offset: offset, targetObject: *r.object, trapper: *r.object}
	if isArray { // Array.isArray checks the target without calling a trap
		l.targetObject = *r.array
	}
	adopt(o, &l.baseObject, r.object)
	selfOf(o).methods = proxyMethods
	l.target, l.proxyObject.handler = &l.targetObject, box{handlerMethods, unsafe.Pointer(&l.handler)}
	l.handler.handler, l.traps.d = &l.trapper, l
	*selfOf(&l.trapper) = box{dynamicMethods, unsafe.Pointer(&l.traps)}
	return o
}

// Load builds o if it is still lazy.
func Load(o *goja.Object) {
	// goja leaves this field false in a real proxy, so it identifies a lazy one.
	if self := selfOf(o); known && self.methods == proxyMethods && baseOf(o).extensible {
		(*lazy)(self.data).Get("")
	}
}

// Get is called when goja looks up a trap. It builds the real object, and returns no trap.
func (l *lazy) Get(trap string) goja.Value {
	if l.source != nil {
		o, built := l.baseObject.val, l.source.Build(l.offset)
		baseOf(built).val, baseOf(built).privateElements = o, l.baseObject.privateElements
		*selfOf(o), *selfOf(l.target), l.source = *selfOf(built), *selfOf(built), nil
	}
	if trap == "set" { // goja would set a symbol key on the target's prototype, so make the real object the prototype of an empty target
		l.baseObject.prototype = l.baseObject.val
		*selfOf(l.target) = box{objectMethods, unsafe.Pointer(&l.baseObject)}
	}
	return nil
}

// No script can reach a handler, so goja calls none of these.
func (*lazy) Set(string, goja.Value) bool { return false }
func (*lazy) Has(string) bool             { return false }
func (*lazy) Delete(string) bool          { return false }
func (*lazy) Keys() []string              { return nil }
