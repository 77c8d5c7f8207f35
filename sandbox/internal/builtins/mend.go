package builtins

import (
	"github.com/dop251/goja"

	"github.com/fermata/fermata/sandbox/internal/builtins/native"
)

func (r *realm) mendPrimitives() {
	arrays := r.vm.NewArray().Prototype()
	r.mendSort(arrays, "sort")
	r.mendSort(arrays, "toSorted")
}

func (r *realm) mend(_ string, object *goja.Object) goja.Value { return object }

// mendSort keeps ties in order when a comparator returns -0, which goja takes for "less".
func (r *realm) mendSort(arrays *goja.Object, name string) {
	sort := arrays.Get(name)
	native.Method(r.vm, arrays, name, func(call goja.FunctionCall) goja.Value {
		if compare := native.Body(call.Argument(0)); compare != nil {
			zero := r.vm.ToValue(0)
			call.Arguments = []goja.Value{r.vm.ToValue(func(pair goja.FunctionCall) goja.Value {
				if order := compare(pair).ToNumber(); order.ToFloat() != 0 {
					return order
				}
				return zero
			})}
		}
		return native.Body(sort)(call)
	})
}
