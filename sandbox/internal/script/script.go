// Package script runs one script in one VM, and gives it api, atp, console, timers, a clock
// and random values.
//
// All that a script sees comes from [wire.Script] and the results delivered to it, so the
// same messages always lead to the same calls. The package enforces no memory limit and
// cannot stop a built-in, so it belongs in a worker.
package script

import (
	"time"

	"github.com/dop251/goja"
	"github.com/dop251/goja/parser"

	"github.com/fermata/fermata/protocol"
	"github.com/fermata/fermata/sandbox/internal/builtins"
	"github.com/fermata/fermata/sandbox/internal/compile"
	"github.com/fermata/fermata/sandbox/internal/values"
	"github.com/fermata/fermata/sandbox/internal/wire"
)

// maxCallDepth is modest because goja takes quadratic time to unwind through built-ins.
const maxCallDepth = 2500

// A Server is the worker's connection to the server.
type Server interface {
	Add(wire.Message)  // sent when the step ends
	Send(wire.Message) // sent at once, so that it arrives even if the worker is killed
	Lookup(wire.Query) wire.Names
}

// A Runtime is a VM for one script.
type Runtime struct {
	server  Server
	vm      *goja.Runtime
	values  *values.Realm
	program *compile.Program
	context []byte
	globals []global

	enter    goja.Callable // runs task, and then the microtasks
	task     func()
	deadline *time.Timer // of the current step

	clock   int64
	random  randomSource
	lenient bool // placeholders never stop the script: see [wire.Lenient]

	result  *goja.Promise // nil once it has been reported
	calls   calls
	timers  timers
	names   names
	errors  thrown
	logs    eventBudget
	reports eventBudget
	outcome wire.Done // of the current step
}

// New returns a Runtime whose first [Runtime.Step] must bring a script.
// It does all that can be done without the script, so a worker calls it while it has nothing to do.
func New(server Server) *Runtime {
	vm := goja.New()
	vm.SetMaxCallStackSize(maxCallDepth)
	vm.SetParserOptions(parser.WithDisableSourceMaps) // otherwise eval could read a source map from disk
	r := &Runtime{server: server, vm: vm, values: values.NewRealm(vm)}
	vm.SetTimeSource(func() time.Time { return time.UnixMilli(r.clock) })
	vm.SetRandSource(r.random.float)
	vm.SetPromiseRejectionTracker(r.trackRejection)
	r.enter, _ = goja.AssertFunction(vm.ToValue(func(goja.FunctionCall) goja.Value {
		r.task()
		return goja.Undefined()
	}))
	r.prepareGlobals()
	return r
}

// Step starts the script if run has one, and delivers its results in turn.
func (r *Runtime) Step(run *wire.Run) *wire.Done {
	r.outcome, r.calls.inStep = wire.Done{}, 0
	r.deadline = time.AfterFunc(time.Duration(run.Budget), func() { r.vm.Interrupt(wire.Timeout()) })
	r.advance(run)
	// Once the timer has fired, the VM is left interrupted even if the step got to its end.
	if !r.deadline.Stop() && r.outcome.Failure == nil {
		r.fail(wire.Timeout())
	}
	if r.outcome.Failure == nil {
		r.outcome.Unhandled = r.errors.firstUnhandled()
	}
	r.outcome.Drawn = r.random.drawn
	r.outcome.Over = r.outcome.Failure != nil || r.result == nil && len(r.calls.open) == 0
	return &r.outcome
}

func (r *Runtime) advance(run *wire.Run) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case *goja.InterruptedError: // while a built-in was loading, before the script began
			r.fail(cause.Value().(*protocol.Error))
		default:
			r.fail(wire.Crash(cause))
		}
	}()
	if run.Script != nil {
		r.start(run.Script)
	}
	for i := 0; i < len(run.Results) && r.outcome.Failure == nil; i++ {
		r.deliver(&run.Results[i])
	}
}

func (r *Runtime) start(script *wire.Script) {
	var failure *protocol.Error
	if script.Compiled != nil {
		r.program, failure = compile.Load(script.Source, script.Compiled)
	} else {
		r.program, failure = compile.Source(script.Source)
	}
	if failure != nil {
		r.fail(failure)
		return
	}
	r.clock, r.context, r.random.sources = script.Clock, script.Context, script.Draws
	builtins.Install(r.vm, builtins.Hooks{
		Now: func() int64 { return r.clock }, Started: script.Clock, Random: r.random.fill,
		SetTimer:     func(ms float64, fire func()) { r.setTimer(&timer{fire: fire}, ms) },
		CaptureStack: r.captureStack, Version1: r.program.Version1(),
	})
	r.installGlobals()
	r.checkNames()
	builtins.ExpectMatching(r.vm, script.Source)
	if mayReadStacks(script.Source) {
		r.traceErrors()
	}
	r.runTask(func() { r.result = values.Must(r.vm.RunProgram(r.program.Code)).Export().(*goja.Promise) })
	if script.Compiled == nil && r.calls.made > 0 {
		r.server.Add(&wire.Compiled{Data: r.program.Save()})
	}
}

// runTask runs task and its microtasks, and then reports the script's state. Reporting can run script
// code, so it happens after every task, however results are grouped into steps.
func (r *Runtime) runTask(task func()) {
	r.run(task)
	for r.outcome.Failure == nil {
		if r.result != nil && r.result.State() != goja.PromiseStatePending {
			r.run(r.conclude)
		} else if rejection := r.errors.undescribed(); rejection != nil {
			r.run(func() { rejection.problem = r.describe(rejection.promise.Result(), nil) })
		} else {
			return
		}
	}
}

func (r *Runtime) conclude() {
	settled := r.result
	r.result = nil
	if settled.State() == goja.PromiseStateRejected {
		r.fail(r.describe(settled.Result(), nil))
	} else if value, failure := r.values.Encode(settled.Result(), "result", protocol.CodeInvalidResult); failure != nil {
		r.fail(failure)
	} else {
		r.server.Add(&wire.Returned{Value: value})
	}
}

// run is the only way into the VM. Whatever escapes from task fails the script.
func (r *Runtime) run(task func()) {
	if r.outcome.Failure != nil {
		return
	}
	r.task = task
	_, err := r.enter(nil)
	switch err := err.(type) { //nolint:errorlint // unwrapping an exception runs script code
	case *goja.InterruptedError:
		r.fail(r.located(err.Value().(*protocol.Error), err.Stack()))
	case *goja.StackOverflowError:
		r.fail(r.located(wire.StackOverflow(), err.Stack()))
	case *goja.Exception:
		r.run(func() { r.fail(r.describe(err.Value(), err.Stack())) })
	}
}

// fail ends the script. The first cause stands.
func (r *Runtime) fail(failure *protocol.Error) {
	if r.outcome.Failure == nil {
		r.outcome.Failure = clipped(failure)
	}
}

// abort ends the script from inside a function that it called, in a way that it cannot catch.
func (r *Runtime) abort(failure *protocol.Error) {
	r.fail(r.located(failure, r.vm.CaptureCallStack(0, nil)))
	r.vm.Interrupt(failure)
}

func (r *Runtime) located(failure *protocol.Error, stack []goja.StackFrame) *protocol.Error {
	r.program.Point(failure, r.program.Locate(stack))
	return failure
}
