package builtins

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode/utf16"

	"github.com/dop251/goja"

	"github.com/fermata/fermata/sandbox/internal/builtins/native"
)

// never is a pattern that cannot match.
const never = `\b\B`

// patternPart finds a character class, an escape, or a character that takes two UTF-16 units.
var patternPart = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?s)\[(?:\\.|[^\]])*\]|\\u[[:xdigit:]]{4}|\\.|[\x{10000}-\x{10FFFF}]`)
})

// MendPattern returns a pattern with the same meaning that regexp2 matches correctly, which is usually the same one.
//
// Without the u flag, an emoji is two surrogates. regexp2 keeps prefixes, runs of characters and
// classes in Go strings, where all surrogates look alike, so /🔴|🎉/ would find neither. The mended
// pattern has no prefix, no surrogate in a run, and a different range of noncharacters in each class.
func MendPattern(pattern, flags string) string {
	if strings.Contains(flags, "u") || strings.HasSuffix(pattern, "|"+never) || !MayHoldSurrogates(pattern) {
		return pattern
	}
	alone := func(unit string) string { return "(?:(?!" + never + ")" + unit + "(?!" + never + "))" }
	classes := 0
	return patternPart().ReplaceAllStringFunc(pattern, func(part string) string {
		switch {
		case !MayHoldSurrogates(part):
			return part
		case part[0] == '\\':
			return alone(part)
		case part[0] == '[':
			classes++
			members := strings.TrimPrefix(part[1:], "^")
			return fmt.Sprintf(`%s\uFDD%X-\uFDE%X%s`, part[:len(part)-len(members)], classes%16, classes/16%16, members)
		}
		high, low := utf16.EncodeRune([]rune(part)[0])
		return alone(fmt.Sprintf(`\u%X`, high)) + alone(fmt.Sprintf(`\u%X`, low))
	}) + "|" + never
}

// MayHoldSurrogates reports whether text has a character that takes two UTF-16 units, or the escape of either unit.
func MayHoldSurrogates(text string) bool {
	return strings.Contains(text, `\ud`) || strings.Contains(text, `\uD`) ||
		strings.ContainsFunc(text, func(r rune) bool { return utf16.RuneLen(r) == 2 })
}

func mendRegExp(vm *goja.Runtime, class *goja.Object) {
	refuseLegacyMatches(vm, class)
	native.Intercept(class, func(args []goja.Value, standard native.Maker) goja.Value {
		return standard(withMendedPattern(vm, goja.FunctionCall{Arguments: args}))
	})
}

// mendPatternArgument is for the methods that make a regular expression of a string.
func mendPatternArgument(vm *goja.Runtime, standard native.Func) native.Func {
	return func(call goja.FunctionCall) goja.Value {
		call.Arguments = withMendedPattern(vm, call)
		return standard(call)
	}
}

// withMendedPattern returns the arguments of a call that takes a pattern and its flags.
func withMendedPattern(vm *goja.Runtime, call goja.FunctionCall) []goja.Value {
	if !goja.IsString(call.Argument(0)) {
		return call.Arguments
	}
	pattern, flags := call.Argument(0).String(), ""
	if goja.IsString(call.Argument(1)) {
		flags = call.Argument(1).String()
	}
	if mended := MendPattern(pattern, flags); mended != pattern {
		return slices.Concat([]goja.Value{vm.ToValue(mended)}, call.Arguments[1:])
	}
	return call.Arguments
}

// refuseLegacyMatches makes RegExp.$1 and its kin throw. In goja they would be undefined.
func refuseLegacyMatches(vm *goja.Runtime, class *goja.Object) {
	refuse := native.Function(vm, "get", func(goja.FunctionCall) goja.Value {
		panic(vm.NewTypeError("RegExp.$1 and the like are not supported; use the array that match or exec returns"))
	})
	for name := range strings.FieldsSeq("$1 $2 $3 $4 $5 $6 $7 $8 $9 $_ $& $+ $` $' input lastMatch lastParen leftContext rightContext") {
		native.Check(class.DefineAccessorProperty(name, refuse, nil, goja.FLAG_TRUE, goja.FLAG_FALSE))
	}
}
