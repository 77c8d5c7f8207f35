package builtins

import (
	"slices"
	"sort"
	"strconv"

	"github.com/dop251/goja"

	"github.com/fermata/fermata/sandbox/internal/builtins/native"
	"github.com/fermata/fermata/sandbox/internal/values"
)

// sortThen makes sort or toSorted follow V8 when it is given a comparator. goja's treats -0 as "less",
// which reverses ties, and also differs when the comparator returns NaN.
func sortThen(finish func(vm *goja.Runtime, array *goja.Object, sorted []goja.Value) goja.Value) patcher {
	return func(vm *goja.Runtime, standard native.Func) native.Func {
		return func(call goja.FunctionCall) goja.Value {
			array, isObject := call.This.(*goja.Object)
			if native.Body(call.Argument(0)) == nil || !isObject || !values.IsArray(array) {
				return standard(call)
			}
			return finish(vm, array, sorted(vm, array, call.Argument(0)))
		}
	}
}

// sorted returns the items of array in order, then those that are undefined, then a nil for each hole.
func sorted(vm *goja.Runtime, array *goja.Object, comparator goja.Value) []goja.Value {
	length := array.Get("length").ToInteger()
	var items, undefined []goja.Value
	for i := range length {
		if item := array.GetIdx(i); goja.IsUndefined(item) {
			undefined = append(undefined, item)
		} else if item != nil {
			items = append(items, item)
		}
	}
	compare, pair := native.Body(comparator), make([]goja.Value, 2)
	before := func(later, earlier int) bool {
		pair[0], pair[1] = items[later], items[earlier]
		return compare(goja.FunctionCall{This: goja.Undefined(), Arguments: pair}).ToFloat() < 0
	}
	if len(items) >= shortSort {
		before = orderByKeys(vm, comparator, items, before)
	}
	places := make([]int, len(items))
	for i := range places {
		places[i] = i
	}
	mergeSort(places, before)
	all := make([]goja.Value, length)
	for i, place := range places {
		all[i] = items[place]
	}
	copy(all[len(items):], undefined)
	return all
}

func overwrite(_ *goja.Runtime, array *goja.Object, items []goja.Value) goja.Value {
	for i, item := range items {
		if item == nil {
			native.Check(array.Delete(strconv.Itoa(i)))
		} else {
			native.Check(array.Set(strconv.Itoa(i), item))
		}
	}
	return array
}

func newArray(vm *goja.Runtime, _ *goja.Object, items []goja.Value) goja.Value {
	all := make([]any, len(items))
	for i, item := range items {
		if all[i] = item; item == nil {
			all[i] = goja.Undefined()
		}
	}
	return vm.NewArray(all...)
}

// An order reports whether an item belongs before one that now precedes it. Both are given by their original indexes.
type order func(later, earlier int) bool

// Below shortSort items, a sort makes the very comparisons that V8 makes, so that even an
// inconsistent order gives Node's result.
const shortSort = 64

// mergeSort is stable.
func mergeSort(items []int, before order) {
	if len(items) < shortSort {
		insertRest(items, leadingRun(items, before), before)
		return
	}
	middle := len(items) / 2
	mergeSort(items[:middle], before)
	mergeSort(items[middle:], before)
	if before(items[middle], items[middle-1]) {
		merge(items, middle, before)
	}
}

// leadingRun counts the items at the start that rise or strictly fall, and leaves them rising.
func leadingRun(items []int, before order) int {
	if len(items) < 2 {
		return len(items)
	}
	falling, length := before(items[1], items[0]), 2
	for length < len(items) && before(items[length], items[length-1]) == falling {
		length++
	}
	if falling {
		slices.Reverse(items[:length])
	}
	return length
}

// insertRest places each item from start on among the sorted ones before it.
func insertRest(items []int, start int, before order) {
	for i := start; i < len(items); i++ {
		item := items[i]
		at := sort.Search(i, func(j int) bool { return before(item, items[j]) })
		copy(items[at+1:i+1], items[at:i])
		items[at] = item
	}
}

func merge(items []int, middle int, before order) {
	left, right := slices.Clone(items[:middle]), items[middle:]
	for at := 0; len(left) > 0; at++ {
		if len(right) > 0 && before(right[0], left[0]) {
			items[at], right = right[0], right[1:]
		} else {
			items[at], left = left[0], left[1:]
		}
	}
}
