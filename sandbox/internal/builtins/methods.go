package builtins

import (
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/dop251/goja"

	"github.com/fermata/fermata/sandbox/internal/builtins/intl"
	"github.com/fermata/fermata/sandbox/internal/builtins/native"
)

// A patcher makes one runtime's version of a method, given goja's.
type patcher func(vm *goja.Runtime, standard native.Func) native.Func

func (patch patcher) method(vm *goja.Runtime, name string, standard goja.Value) goja.Value {
	method := native.Function(vm, name, patch(vm, native.Body(standard)))
	native.Check(method.DefineDataProperty("length", standard.ToObject(vm).Get("length"), goja.FLAG_NOT_SET, goja.FLAG_NOT_SET, goja.FLAG_NOT_SET))
	return method
}

// override patches a method of an object that has a template, in every runtime.
func override(object *goja.Object, name string, patch patcher) {
	templateOf(object).change(name, func(vm *goja.Runtime, standard goja.Value) goja.Value { return patch.method(vm, name, standard) })
}

// replace patches a method of one runtime's object.
func replace(vm *goja.Runtime, object *goja.Object, name string, patch patcher) {
	native.Define(object, name, patch.method(vm, name, object.Get(name)))
}

// sinceVersion2 applies a patch only to scripts that began under version 2 or later, so that older ones
// replay unchanged.
func sinceVersion2(patch patcher) patcher {
	return func(vm *goja.Runtime, standard native.Func) native.Func {
		var chosen native.Func // at the first call, as some methods are made before there is a script
		return func(call goja.FunctionCall) goja.Value {
			if chosen == nil {
				if chosen = standard; !realmOf(vm).hooks.Version1 {
					chosen = patch(vm, standard)
				}
			}
			return chosen(call)
		}
	}
}

// overrideMethods replaces the goja methods that behave differently from Node's, or are far slower. It reaches their
// templates through vm.
func overrideMethods(vm *goja.Runtime, opener arrayOpener) {
	prototypeOf := func(primitive any) *goja.Object { return vm.ToValue(primitive).ToObject(vm).Prototype() }

	arrays := vm.NewArray().Prototype()
	override(arrays, "pop", opener.pop)
	override(arrays, "shift", opener.shift)
	override(arrays, "shift", sinceVersion2(opener.recountIfUneven))
	override(arrays, "unshift", sinceVersion2(opener.unshift))
	override(arrays, "splice", opener.makeRoom)
	override(arrays, "unshift", sinceVersion2(opener.recountIfUneven))
	override(arrays, "slice", sinceVersion2(opener.slice))
	override(arrays, "concat", sinceVersion2(opener.concat))
	override(arrays, "sort", sortThen(overwrite))
	override(arrays, "toSorted", sortThen(newArray))
	override(arrays, "toLocaleString", formatItems)
	override(arrays, "includes", sinceVersion2(opener.includes))
	override(arrays, "splice", sinceVersion2(opener.splice))
	for _, name := range []string{"toReversed", "toSorted", "toSpliced", "with"} {
		override(arrays, name, sinceVersion2(opener.recountThis))
	}
	override(vm.Get("Function").ToObject(vm).Prototype(), "apply", opener.recountArgument(1))
	override(vm.Get("Object").ToObject(vm), "is", sinceVersion2(canonicalArguments))

	texts := prototypeOf("")
	for _, name := range []string{"match", "matchAll", "search"} {
		override(texts, name, patchPatternArgument)
	}
	for name := range strings.FieldsSeq("at charAt charCodeAt codePointAt endsWith includes indexOf lastIndexOf startsWith") {
		override(texts, name, readView)
	}
	for _, name := range []string{"slice", "substr", "substring"} {
		override(texts, name, shareSuffix)
	}
	override(texts, "trimStart", shareTrimmed)
	override(texts, "concat", joinLazily)
	override(texts, "localeCompare", localeCompare)
	override(texts, "toLocaleLowerCase", changeCase(unicode.TurkishCase.ToLower))
	override(texts, "toLocaleUpperCase", changeCase(unicode.TurkishCase.ToUpper))

	override(prototypeOf(0), "toLocaleString", formatNumber)
	override(prototypeOf(new(big.Int)), "toLocaleString", formatNumber)
	override(vm.GlobalObject(), "parseInt", roundOnce)
	templateOf(vm.Get("Number").ToObject(vm)).change("parseInt", func(vm *goja.Runtime, _ goja.Value) goja.Value { return vm.Get("parseInt") })
	override(vm.Get("Number").ToObject(vm), "isSafeInteger", sinceVersion2(canonicalArguments))
	override(vm.Get("Math").ToObject(vm), "log10", exactLog10)
	override(vm.Get("Math").ToObject(vm), "pow", sinceVersion2(nearestPower))

	class := vm.Get("Date").ToObject(vm)
	override(class, "parse", parseDate)
	dates := class.Get("prototype").ToObject(vm)
	override(dates, "toString", spellOutUTC)
	override(dates, "toTimeString", spellOutUTC)
	override(dates, "toLocaleString", formatDate(intl.ToLocaleString))
	override(dates, "toLocaleDateString", formatDate(intl.ToLocaleDateString))
	override(dates, "toLocaleTimeString", formatDate(intl.ToLocaleTimeString))
}

func localeCompare(vm *goja.Runtime, standard native.Func) native.Func {
	return func(call goja.FunctionCall) goja.Value {
		if isNothing(call.This) {
			return standard(call) // which throws
		}
		return vm.ToValue(intl.Compare(vm, call.This.String(), call.Argument(0).String(), call.Argument(1), call.Argument(2)))
	}
}

// changeCase heeds Turkish, the one supported language with rules of its own.
func changeCase(turkish func(rune) rune) patcher {
	return func(vm *goja.Runtime, standard native.Func) native.Func {
		return func(call goja.FunctionCall) goja.Value {
			if !isNothing(call.This) && len(call.Arguments) > 0 && intl.Language(vm, call.Argument(0)) == "tr" {
				call.This = vm.ToValue(strings.Map(turkish, call.This.String()))
			}
			return standard(call)
		}
	}
}

func formatNumber(vm *goja.Runtime, _ native.Func) native.Func {
	return func(call goja.FunctionCall) goja.Value {
		return vm.ToValue(intl.FormatNumber(vm, call.This, call.Argument(0), call.Argument(1)))
	}
}

// formatItems passes the locale and options on to each item, which goja does not.
func formatItems(vm *goja.Runtime, standard native.Func) native.Func {
	return func(call goja.FunctionCall) goja.Value {
		if len(call.Arguments) == 0 {
			return standard(call)
		}
		args := slices.Clone(call.Arguments)
		var texts []string
		vm.ForOf(call.This, func(item goja.Value) bool {
			text := ""
			if !isNothing(item) {
				text = native.Call(vm, item, "toLocaleString", args...).String()
			}
			texts = append(texts, text)
			return true
		})
		return vm.ToValue(strings.Join(texts, ","))
	}
}

// exactLog10 makes Math.log10 exact at powers of ten, since scripts take its floor to count digits.
func exactLog10(vm *goja.Runtime, _ native.Func) native.Func {
	return func(call goja.FunctionCall) goja.Value {
		x := call.Argument(0).ToFloat()
		log := math.Log10(x)
		if whole := math.Round(log); math.Abs(whole) <= 308 && math.Pow10(int(whole)) == x {
			log = whole
		}
		return vm.ToValue(log)
	}
}

// roundOnce makes parseInt agree with Number on a long decimal, which goja rounds at every digit.
func roundOnce(vm *goja.Runtime, standard native.Func) native.Func {
	return func(call goja.FunctionCall) goja.Value {
		parsed, radix := standard(call), call.Argument(1)
		isDecimal := goja.IsUndefined(radix) || radix.SameAs(vm.ToValue(10))
		if !(math.Abs(parsed.ToFloat()) > 1<<53) || !isDecimal || !goja.IsString(call.Argument(0)) {
			return parsed
		}
		text := strings.TrimLeftFunc(call.Argument(0).String(), func(r rune) bool { return !unicode.IsDigit(r) })
		exact, _ := strconv.ParseFloat(text[:len(text)-len(strings.TrimLeft(text, digits))], 64)
		if exact == 0 { // it began with 0x
			return parsed
		}
		return vm.ToValue(math.Copysign(exact, parsed.ToFloat()))
	}
}

func isNothing(value goja.Value) bool { return goja.IsUndefined(value) || goja.IsNull(value) }
