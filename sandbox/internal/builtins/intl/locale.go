package intl

import (
	"archive/zip"
	_ "embed"
	"io/fs"
	"slices"
	"strings"
	"sync"

	"github.com/dop251/goja"
	"github.com/go-json-experiment/json"
	"golang.org/x/text/language"

	"github.com/fermata/fermata/sandbox/internal/builtins/native"
)

const defaultLocale = "en-US"

//go:embed locales.zip
var packed string

var (
	archive = sync.OnceValue(func() *zip.Reader { return must(zip.NewReader(strings.NewReader(packed), int64(len(packed)))) })
	tables  sync.Map // path -> decoded table
	locales sync.Map // supported tag, as a script wrote it -> *locale
)

// table returns a file of locales.zip. Scripts share it, so it must not be changed.
func table[T any](path string) T {
	if known, ok := tables.Load(path); ok {
		return known.(T)
	}
	var decoded T
	if err := json.Unmarshal(must(fs.ReadFile(archive(), path)), &decoded, json.MatchCaseInsensitiveNames(true)); err != nil {
		panic(err)
	}
	tables.Store(path, decoded)
	return decoded
}

// must is for the embedded data, which only a broken build can fail to read.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A locale is one that the tables cover.
type locale struct {
	tag      string // canonical, and perhaps a bare language
	language string
	folder   string // of its tables, with the slash
}

// synonyms are other ways to write a supported locale.
var synonyms = map[string]string{"no": "nb-NO", "no-NO": "nb-NO", "tr-TR": "tr", "zh-Hans": "zh-CN", "zh-Hans-CN": "zh-CN", "zh-Hant": "zh-TW", "zh-Hant-TW": "zh-TW"}

// localeFor returns nil for a canonical tag that is not supported.
func localeFor(tag string) *locale {
	if tag == "default" { // a common idiom, which works in Node because there is no such language
		tag = defaultLocale
	}
	for _, known := range table[[]string]("locales") {
		if lang, _, _ := strings.Cut(known, "-"); tag == known || tag == lang || synonyms[tag] == known {
			return &locale{tag: tag, language: lang, folder: known + "/"}
		}
	}
	return nil
}

// resolveLocale reads a locales argument. Only the first of a list counts: Node would use it, so a later one would give another answer.
func resolveLocale(vm *goja.Runtime, argument goja.Value) *locale {
	written := defaultLocale
	if tags := tagsOf(vm, argument); len(tags) > 0 {
		written = tags[0]
	}
	if known, ok := locales.Load(written); ok {
		return known.(*locale)
	}
	found := localeFor(canonical(vm, written))
	if found == nil {
		panic(native.Error(vm, "RangeError", "The locale %q is not supported; use one of %s", written, strings.Join(table[[]string]("locales"), ", ")))
	}
	locales.Store(written, found)
	return found
}

func tagsOf(vm *goja.Runtime, argument goja.Value) (tags []string) {
	switch {
	case goja.IsString(argument):
		return []string{argument.String()}
	case goja.IsUndefined(argument):
		return nil
	}
	list := argument.ToObject(vm)
	if length := list.Get("length"); length != nil {
		for i := range length.ToInteger() {
			tag := list.GetIdx(i)
			if !goja.IsString(tag) {
				panic(vm.NewTypeError("Language ID should be string or object."))
			}
			tags = append(tags, tag.String())
		}
	}
	return tags
}

func canonical(vm *goja.Runtime, written string) string {
	if written == "default" {
		return written
	}
	tag, err := language.Raw.Parse(written)
	if err != nil || strings.Contains(written, "_") {
		panic(native.Error(vm, "RangeError", "Incorrect locale information provided: %q; write it like %q", written, defaultLocale))
	}
	return tag.String()
}

// listLocales returns the distinct canonical tags of a locales argument that keep accepts.
func listLocales(vm *goja.Runtime, argument goja.Value, keep func(tag string) bool) goja.Value {
	var kept []any
	for _, written := range tagsOf(vm, argument) {
		if tag := canonical(vm, written); keep(tag) && !slices.Contains(kept, any(tag)) {
			kept = append(kept, tag)
		}
	}
	return vm.NewArray(kept...)
}

// Language returns the language of a locales argument.
func Language(vm *goja.Runtime, locales goja.Value) string {
	return resolveLocale(vm, locales).language
}
