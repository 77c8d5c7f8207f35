package builtins

import (
	"embed"
	"sync"

	"github.com/dop251/goja"

	"github.com/fermata/fermata/sandbox/internal/builtins/native"
)

//go:embed js/*.js
var sources embed.FS

// programs holds the modules that this process has compiled, by name.
var programs sync.Map

// A realm is what this package keeps for one runtime.
type realm struct {
	vm       *goja.Runtime
	hooks    Hooks
	modules  map[string]*goja.Object
	sortKeys []goja.Value // the latest arguments of [NoteSortKeys]
}

// realmKey names the property of the global object that holds its realm, of which a script sees no field.
var realmKey = goja.NewSymbol("realm")

func realmOf(vm *goja.Runtime) *realm {
	return vm.GlobalObject().GetSymbol(realmKey).Export().(*realm)
}

// module returns an object of what a script in js/ defines.
func (r *realm) module(name string) *goja.Object {
	if r.modules == nil {
		r.modules = map[string]*goja.Object{}
	}
	if r.modules[name] == nil {
		define, err := r.vm.RunProgram(compiled(name))
		native.Check(err)
		r.modules[name] = native.Body(define)(goja.FunctionCall{This: goja.Undefined(), Arguments: []goja.Value{r.host()}}).ToObject(r.vm)
	}
	return r.modules[name]
}

func compiled(name string) *goja.Program {
	program, ok := programs.Load(name)
	if !ok {
		source, err := sources.ReadFile("js/" + name + ".js")
		if err != nil {
			panic(err) // scripted names a file that is not there
		}
		program = goja.MustCompile("builtin:"+name, string(source), true)
		programs.Store(name, program)
	}
	return program.(*goja.Program)
}
