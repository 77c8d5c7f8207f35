// Package builtins gives a goja runtime the globals and the answers that scripts expect from Node.
//
// Nearly everything is made on first use, so a script pays only for what it touches.
// Time and randomness come from [Hooks] alone, and nothing is read from the machine:
// a replay sees what the first run saw.
package builtins

import (
	"time"

	"github.com/dlclark/regexp2/v2"
	"github.com/dop251/goja"
)

// Hooks are a script's only view of the world.
type Hooks struct {
	Now      func() int64 // the journalled clock, in milliseconds since the epoch
	Started  int64        // what Now gave when the script began
	Random   func([]byte) // fills its argument from the secret seed
	SetTimer func(ms float64, fire func())
}

// Setup changes process-wide settings. A worker calls it once, before its first script.
func Setup() {
	time.Local = time.UTC
	// The default fails /"(?:[^"\\]|\\.)*"/ on 30 kB. The worker's memory limit is the real bound.
	regexp2.DefaultOptimizationOptions.MaxBacktrackingStackSize = -1
}

// Install prepares a fresh runtime. It replaces the global object, so add other globals afterwards.
func Install(vm *goja.Runtime, hooks Hooks) {
	r := &realm{vm: vm, hooks: hooks}
	r.replaceGlobal()
	r.mendPrimitives()
}
