package script

import (
	"github.com/dop251/goja"

	"github.com/fermata/fermata/internal/codec/placeholder"
	"github.com/fermata/fermata/protocol"
	"github.com/fermata/fermata/sandbox/internal/builtins/native"
	"github.com/fermata/fermata/sandbox/internal/compile"
	"github.com/fermata/fermata/sandbox/internal/wire"
)

// callerDepth is how far down the stack to look for the line that made a call.
const callerDepth = 8

type calls struct {
	made   int
	inStep int
	open   map[int]func(*wire.Result) // by Seq
}

// send makes a call, and returns its Seq. settle gets the result, and is called from outside the VM.
func (r *Runtime) send(call wire.Call, settle func(*wire.Result)) int {
	if r.calls.inStep++; r.calls.inStep > wire.MaxStepCalls {
		r.abort(protocol.Errorf(protocol.CodeCallLimit, "the script made more than %d calls without waiting", wire.MaxStepCalls).
			WithHint("Look for a loop that lacks an await."))
	}
	if r.outcome.Failure != nil {
		return 0
	}
	if r.calls.open == nil {
		r.calls.open = map[int]func(*wire.Result){}
	}
	r.calls.made++
	call.Seq = r.calls.made
	r.calls.open[call.Seq] = settle
	r.server.Add(&call)
	return call.Seq
}

func (r *Runtime) deliver(result *wire.Result) {
	if settle, ok := r.calls.open[result.Seq]; ok {
		delete(r.calls.open, result.Seq)
		r.clock = result.Clock
		settle(result)
	}
}

// here is where in its source the script is now.
func (r *Runtime) here() compile.Position {
	var frames [callerDepth]goja.StackFrame
	return r.program.Locate(r.vm.CaptureCallStack(callerDepth, frames[:0]))
}

// A deferred is a promise returned to the script, with the functions that settle it.
type deferred struct {
	r               *Runtime
	promise         goja.Value
	at              compile.Position
	resolve, reject func(any) error
}

func (r *Runtime) deferred() *deferred {
	promise, resolve, reject := r.vm.NewPromise()
	return &deferred{r: r, promise: r.vm.ToValue(promise), at: r.here(), resolve: resolve, reject: reject}
}

func (p *deferred) fulfill(value goja.Value) { native.Check(p.resolve(value)) }

// refuse rejects the promise with an Error that points at the call, and returns the promise.
func (p *deferred) refuse(problem *protocol.Error) goja.Value {
	native.Check(p.reject(p.r.newError(problem, p.at)))
	return p.promise
}

// ask makes a call. Its value goes to use, and its failure rejects the promise.
func (p *deferred) ask(call wire.Call, use func(goja.Value)) goja.Value {
	call.Line = p.at.Line
	p.r.send(call, func(result *wire.Result) {
		p.r.runTask(func() {
			if result.Err != nil {
				p.refuse(result.Err)
			} else if result.Placeholder == wire.Lenient {
				p.r.lenient = true
				use(p.r.newPlaceholder(nil))
			} else if result.Placeholder > 0 {
				use(p.r.newPlaceholder(&placeholder.Reference{Call: result.Placeholder}))
			} else if value, err := p.r.parse(result.Value); err != nil {
				p.refuse(protocol.Errorf(protocol.CodeToolFailed, "the result is not valid JSON: %v", err))
			} else {
				use(value)
			}
		})
	})
	return p.promise
}

// request makes a call whose arguments are args, and returns a promise of its result.
func (r *Runtime) request(call wire.Call, args goja.Value) goja.Value {
	p := r.deferred()
	var problem *protocol.Error
	if call.Op == wire.OpTool && !r.program.Version1() {
		call.Args, problem = r.values.EncodeForTool(args)
	} else {
		call.Args, problem = r.values.Encode(args, "arguments", protocol.CodeInvalidArguments)
	}
	if problem != nil {
		return p.refuse(problem)
	}
	if call.Op == wire.OpTool && (call.Args == nil || call.Args[0] != '{') {
		if r.lookingAhead() && placeholder.In(call.Args) {
			return r.needValue("passes the whole of")
		}
		return p.refuse(notAnObject(call.Tool))
	}
	return p.ask(call, p.fulfill)
}

func notAnObject(tool string) *protocol.Error {
	return protocol.Errorf(protocol.CodeInvalidArguments, "%s takes one object of named arguments", tool).
		WithHint("Pass them by name, as in ({ id: 7 }).")
}
