package builtins

import (
	"embed"
	"sync"

	"github.com/dop251/goja"

	"github.com/fermata/fermata/sandbox/internal/builtins/intl"
	"github.com/fermata/fermata/sandbox/internal/builtins/native"
)

//go:embed js/*.js
var sources embed.FS

// moduleOf names the module that defines each added global.
var moduleOf = map[string]string{
	"AbortController": "events",
	"AbortSignal":     "events",
	"Buffer":          "buffer",
	"DOMException":    "exception",
	"Event":           "events",
	"EventTarget":     "events",
	"Intl":            "intl",
	"TextDecoder":     "bytes",
	"TextEncoder":     "bytes",
	"URL":             "url",
	"URLSearchParams": "url",
	"atob":            "bytes",
	"btoa":            "bytes",
	"crypto":          "bytes",
	"performance":     "performance",
	"queueMicrotask":  "async",
	"structuredClone": "clone",
}

// programs holds the modules that this process has compiled, by name.
var programs sync.Map

// module returns an object of what the named module defines.
func (r *realm) module(name string) *goja.Object {
	if r.modules == nil {
		r.modules = map[string]*goja.Object{}
	}
	if r.modules[name] == nil {
		r.modules[name] = r.load(name)
	}
	return r.modules[name]
}

func (r *realm) load(name string) *goja.Object {
	if name == "intl" { // the one module written in Go
		exports := r.vm.NewObject()
		native.Define(exports, "Intl", intl.Namespace(r.vm, r.hooks.Now))
		return exports
	}
	define, err := r.vm.RunProgram(compiled(name))
	native.Check(err)
	return native.Body(define)(goja.FunctionCall{This: goja.Undefined(), Arguments: []goja.Value{r.host()}}).ToObject(r.vm)
}

func compiled(name string) *goja.Program {
	program, ok := programs.Load(name)
	if !ok {
		source, err := sources.ReadFile("js/" + name + ".js")
		if err != nil {
			panic(err) // moduleOf names a file that is not there
		}
		program = goja.MustCompile("builtin:"+name, string(source), true)
		programs.Store(name, program)
	}
	return program.(*goja.Program)
}
