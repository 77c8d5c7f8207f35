package builtins

import (
	"slices"

	"github.com/dop251/goja"

	"github.com/fermata/fermata/sandbox/internal/builtins/native"
)

// goja defines each item of a copied array as a property, which takes twenty times as long as copying them at once.

// plainItems returns the items of an array that can be copied directly: no subclass, accessor or Symbol.isConcatSpreadable.
func (open arrayOpener) plainItems(value goja.Value, prototype *goja.Object) ([]goja.Value, bool) {
	a, ok := open(value)
	if !ok || *a.irregular > 0 || int(*a.length) != len(*a.items) {
		return nil, false
	}
	object := value.(*goja.Object)
	class, _ := object.Get("constructor").(*goja.Object)
	return *a.items, object.Prototype() == prototype && class != nil && class.Get("prototype") == prototype &&
		class.GetSymbol(goja.SymSpecies) == class && object.GetSymbol(goja.SymIsConcatSpreadable) == nil
}

// adopt makes an array of items, unless there are holes among them.
func (open arrayOpener) adopt(vm *goja.Runtime, items []goja.Value) (goja.Value, bool) {
	made := vm.NewArray()
	a, _ := open(made)
	*a.items, *a.count, *a.length = items, len(items), uint32(len(items))
	return made, !slices.Contains(items, nil)
}

func (open arrayOpener) slice(vm *goja.Runtime, standard native.Func) native.Func {
	prototype := vm.NewArray().Prototype()
	return func(call goja.FunctionCall) goja.Value {
		items, plain := open.plainItems(call.This, prototype)
		from, fromKnown := indexIn(items, call.Argument(0), 0)
		to, toKnown := indexIn(items, call.Argument(1), len(items))
		if plain && fromKnown && toKnown && from < to {
			if made, ok := open.adopt(vm, slices.Clone(items[from:to])); ok {
				return made
			}
		}
		return standard(call)
	}
}

// indexIn reads an index that may count from the end. It reports false for one that would need converting.
func indexIn(items []goja.Value, index goja.Value, absent int) (int, bool) {
	if !goja.IsNumber(index) {
		return absent, goja.IsUndefined(index)
	}
	at, length := index.ToInteger(), int64(len(items))
	if at < 0 {
		at += length
	}
	return int(min(max(at, 0), length)), true
}

func (open arrayOpener) concat(vm *goja.Runtime, standard native.Func) native.Func {
	prototype := vm.NewArray().Prototype()
	return func(call goja.FunctionCall) goja.Value {
		first, plain := open.plainItems(call.This, prototype)
		parts := [][]goja.Value{first}
		for i := 0; plain && i < len(call.Arguments); i++ {
			parts = append(parts, nil)
			parts[i+1], plain = open.plainItems(call.Arguments[i], prototype)
		}
		if plain {
			if made, ok := open.adopt(vm, slices.Concat(parts...)); ok {
				return made
			}
		}
		return standard(call)
	}
}
