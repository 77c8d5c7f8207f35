package builtins

import (
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/dop251/goja"

	"github.com/fermata/fermata/sandbox/internal/builtins/intl"
	"github.com/fermata/fermata/sandbox/internal/builtins/native"
)

// patchDate makes the constructor read strings as Date.parse does.
func patchDate(vm *goja.Runtime, class *goja.Object) {
	native.Intercept(class, func(args []goja.Value, standard native.Maker, _ bool) goja.Value {
		if len(args) == 1 && goja.IsString(args[0]) {
			args = []goja.Value{parsable(vm, args[0])}
		}
		return standard(args)
	})
}

// parsable works around the differences between goja's date parser and V8's. goja's refuses a lower-case t
// or z and a trailing \r, yet accepts a timestamp, a code such as "Q3 2024", and "0000-00-00".
func parsable(vm *goja.Runtime, value goja.Value) goja.Value {
	text := value.String()
	if _, err := time.Parse(time.RFC3339, text); err == nil {
		return vm.ToValue(text) // the common case, which needs no workaround
	}
	text = strings.Map(upperOrSpace, text)
	at := strings.IndexAny(text, digits)
	if at >= 0 && (endsInCode(text[:at]) || startsWithTimestamp(text[at:]) || startsWithTwoYears(text[at:])) {
		text = ""
	}
	return vm.ToValue(spaceBeforeOffset(text))
}

func upperOrSpace(r rune) rune {
	if unicode.IsSpace(r) {
		return ' '
	}
	return unicode.ToUpper(r)
}

// spaceBeforeOffset keeps goja from taking the sign in "2024-01-05 10:00-05:00" for a separator.
func spaceBeforeOffset(text string) string {
	colon := strings.IndexByte(text, ':')
	if colon < 0 || strings.HasSuffix(strings.TrimRight(text[:colon], digits), "T") {
		return text
	}
	rest := strings.TrimLeft(text[colon:], digits+":.,")
	if !strings.HasPrefix(rest, "-") {
		return text
	}
	return text[:len(text)-len(rest)] + " " + rest
}

// startsWithTwoYears reports whether two numbers of a date such as "2024/01/45" can be neither day nor month.
func startsWithTwoYears(text string) bool {
	const separators = "-/."
	date := text[:len(text)-len(strings.TrimLeft(text, digits+separators))]
	years := 0
	for field := range strings.FieldsFuncSeq(date, func(r rune) bool { return strings.ContainsRune(separators, r) }) {
		if n, _ := strconv.Atoi(field); n < 1 || n > 31 {
			years++
		}
	}
	return years > 1
}

const digits = "0123456789"

// endsInCode reports whether text ends in a word that is not a month.
func endsInCode(text string) bool {
	word := text[len(strings.TrimRightFunc(text, unicode.IsLetter)):]
	if word == "" {
		return false
	}
	_, err := time.Parse("Jan", word[:min(len(word), 3)])
	return err != nil
}

func startsWithTimestamp(text string) bool {
	text = strings.TrimLeft(text, "0")
	return len(text)-len(strings.TrimLeft(text, digits)) >= 10
}

func parseDate(vm *goja.Runtime, standard native.Func) native.Func {
	return func(call goja.FunctionCall) goja.Value {
		return standard(goja.FunctionCall{Arguments: []goja.Value{parsable(vm, call.Argument(0))}})
	}
}

func spellOutUTC(vm *goja.Runtime, standard native.Func) native.Func {
	return func(call goja.FunctionCall) goja.Value {
		return vm.ToValue(strings.Replace(standard(call).String(), "(UTC)", "(Coordinated Universal Time)", 1))
	}
}

func formatDate(method intl.DateMethod) patcher {
	return func(vm *goja.Runtime, standard native.Func) native.Func {
		return func(call goja.FunctionCall) goja.Value {
			date, isObject := call.This.(*goja.Object)
			if !isObject || date.ClassName() != "Date" {
				return standard(call) // which throws
			}
			at, valid := date.Export().(time.Time)
			if !valid {
				return vm.ToValue("Invalid Date")
			}
			return vm.ToValue(method.Format(vm, at.UnixMilli(), call.Argument(0), call.Argument(1)))
		}
	}
}
