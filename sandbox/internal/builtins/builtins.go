// Package builtins gives a goja runtime the globals and the behaviour that scripts expect from Node.
//
// Nearly everything is made on first use, so a script pays only for what it touches.
// Time and randomness come from [Hooks] alone, and nothing is read from the machine:
// a replay sees what the first run saw.
package builtins

import (
	"sync"
	"time"

	"github.com/dlclark/regexp2/v2"
	"github.com/dop251/goja"

	"github.com/fermata/fermata/sandbox/internal/builtins/native"
	"github.com/fermata/fermata/sandbox/internal/plain"
)

// Hooks are a script's only view of the world.
type Hooks struct {
	Now          func() int64 // the journalled clock, in milliseconds since the epoch
	Started      int64        // what Now gave when the script began
	Random       func([]byte) // fills its argument from the secret seed
	SetTimer     func(ms float64, fire func())
	CaptureStack func(*goja.Object) // gives its argument a stack property
	Version1     bool               // the script began under sandbox version 1, and keeps its behaviour
}

// Setup changes goja and the local time zone for the whole process.
// A worker calls it before it makes a runtime. Later calls do nothing.
func Setup() { setupOnce.Do(setup) }

var setupOnce sync.Once

func setup() {
	time.Local = time.UTC
	vm := goja.New()
	opener := newArrayOpener(vm.NewArray())
	overrideMethods(vm, opener)
	completeGlobals(templateOf(vm.GlobalObject()), opener)
	sample, _ := vm.RunString("/./")
	plain.LearnRegExp(sample.(*goja.Object))
	// The default fails /"(?:[^"\\]|\\.)*"/ on 30 kB. The worker's memory limit is the real bound.
	regexp2.DefaultOptimizationOptions.MaxBacktrackingStackSize = -1
}

// Install gives a runtime its hooks. Every runtime needs it before it runs a script.
func Install(vm *goja.Runtime, hooks Hooks) {
	held := vm.ToValue(&realm{vm: vm, hooks: hooks})
	native.Check(vm.GlobalObject().DefineDataPropertySymbol(realmKey, held, goja.FLAG_FALSE, goja.FLAG_FALSE, goja.FLAG_FALSE))
}
