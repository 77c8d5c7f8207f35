package builtins

import (
	"slices"

	"github.com/dop251/goja"

	"github.com/fermata/fermata/sandbox/internal/builtins/native"
)

// A Comparison says how a comparator compares two keys. With no flag, it subtracts the second item's key
// from the first's.
type Comparison int

// The flags of a [Comparison].
const (
	ByLocale Comparison = 1 << iota
	SecondOnLeft
)

// NoteSortKeys returns a function that records a comparator's keys, and returns the comparator. Its arguments are the
// comparator and then, for each || term, a [Comparison] and the left and right key functions. A sort with that
// comparator then computes each key once, and not at every comparison.
func NoteSortKeys(vm *goja.Runtime) native.Func {
	return func(call goja.FunctionCall) goja.Value {
		realmOf(vm).sortKeys = slices.Clone(call.Arguments)
		return call.Argument(0)
	}
}

// A criterion is one of the terms that a comparator joins with ||.
type criterion struct {
	how         Comparison
	left, right keys
}

// keys caches one operand's value for each item of a sort. A value is computed only when the comparator would first need
// it, since a later term may throw on items that never tie.
type keys struct {
	of    native.Func
	known []key
}

type key struct {
	value  goja.Value
	number float64
	ready  bool
	usable bool // if false, as for a BigInt or an error, the comparator itself must be called
}

func (k *keys) at(vm *goja.Runtime, items []goja.Value, i int, how Comparison) *key {
	if k.known == nil {
		k.known = make([]key, len(items))
	}
	found := &k.known[i]
	if !found.ready {
		found.ready = true
		_ = vm.Try(func() { // the comparator will throw it again
			found.value = k.of(goja.FunctionCall{This: goja.Undefined(), Arguments: items[i : i+1 : i+1]})
			if how&ByLocale != 0 {
				found.usable = goja.IsString(found.value)
			} else if isNumeric(found.value) {
				found.number, found.usable = found.value.ToFloat(), true
			}
		})
	}
	return found
}

func isNumeric(value goja.Value) bool {
	switch value := value.(type) {
	case *goja.Object:
		return value.ClassName() == "Date"
	case *goja.Symbol:
		return false
	}
	return !goja.IsBigInt(value)
}

// orderByKeys returns an order that uses the keys from [NoteSortKeys], or own if comparator's keys were not recorded.
func orderByKeys(vm *goja.Runtime, comparator goja.Value, items []goja.Value, own order) order {
	noted := realmOf(vm).sortKeys
	if len(noted) == 0 || !noted[0].SameAs(comparator) {
		return own
	}
	var criteria []criterion
	for c := range slices.Chunk(noted[1:], 3) {
		if len(c) < 3 || native.Body(c[1]) == nil || native.Body(c[2]) == nil {
			return own // the script found the function among the globals, and called it
		}
		criteria = append(criteria, criterion{Comparison(c[0].ToInteger()), keys{of: native.Body(c[1])}, keys{of: native.Body(c[2])}})
	}
	localeCompare, other := native.Body(vm.ToValue("").ToObject(vm).Get("localeCompare")), make([]goja.Value, 1)
	return func(later, earlier int) bool {
		for i := range criteria {
			c, onLeft, onRight := &criteria[i], later, earlier
			if c.how&SecondOnLeft != 0 {
				onLeft, onRight = earlier, later
			}
			left := c.left.at(vm, items, onLeft, c.how)
			if !left.usable || localeCompare == nil {
				return own(later, earlier)
			}
			right := c.right.at(vm, items, onRight, c.how)
			if !right.usable {
				return own(later, earlier)
			}
			difference := left.number - right.number
			if c.how&ByLocale != 0 {
				other[0] = right.value
				difference = localeCompare(goja.FunctionCall{This: left.value, Arguments: other}).ToFloat()
			}
			if difference < 0 || difference > 0 { // on NaN or 0, the next term decides
				return difference < 0
			}
		}
		return false
	}
}
