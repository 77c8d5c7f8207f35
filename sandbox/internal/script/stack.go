package script

import (
	"fmt"
	"strings"

	"github.com/dop251/goja"

	"github.com/fermata/fermata/sandbox/internal/builtins/native"
	"github.com/fermata/fermata/sandbox/internal/compile"
	"github.com/fermata/fermata/sandbox/internal/values"
)

const maxStackLines = 10

// mayReadStacks reports whether source might read an error's stack. Other scripts skip the cost of [Runtime.traceErrors].
func mayReadStacks(source string) bool {
	return strings.Contains(source, "stack") || strings.Contains(source, "getOwnProperty") || strings.Contains(source, "ownKeys")
}

// traceErrors gives each new Error a stack with the source's line numbers. goja's own holds bytecode offsets, which mean
// nothing to a script and could differ in a replay.
func (r *Runtime) traceErrors() {
	for class := range strings.FieldsSeq("Error AggregateError EvalError RangeError ReferenceError SyntaxError TypeError URIError") {
		native.Intercept(r.vm.Get(class).(*goja.Object), func(args []goja.Value, standard native.Maker, _ bool) goja.Value {
			made := standard(args).(*goja.Object)
			r.captureStack(made)
			return made
		})
	}
}

func (r *Runtime) captureStack(target *goja.Object) {
	var lines []string
	for _, frame := range r.outsideConstructors(r.vm.CaptureCallStack(4*maxStackLines, nil)) {
		if at := r.program.Locate([]goja.StackFrame{frame}); at.Line > 0 && len(lines) < maxStackLines {
			lines = append(lines, stackLine(frame.FuncName(), at))
		}
	}
	r.setStack(target, lines...)
}

func stackLine(function string, at compile.Position) string {
	if function == "" || function == "<anonymous>" {
		return fmt.Sprintf("\n    at script:%d:%d", at.Line, at.Column)
	}
	return fmt.Sprintf("\n    at %s (script:%d:%d)", function, at.Line, at.Column)
}

func (r *Runtime) setStack(target *goja.Object, lines ...string) {
	heading := values.Must(r.errors.heading(target)).String()
	native.Define(target, "stack", r.vm.ToValue(heading+strings.Join(lines, "")))
}

// outsideConstructors drops the innermost frames that belong to the error's own constructors.
func (r *Runtime) outsideConstructors(stack []goja.StackFrame) []goja.StackFrame {
	for len(stack) > 1 && (stack[0].SrcName() == "<native>" || r.program.CallsSuper(r.program.Locate(stack[:1]))) {
		stack = stack[1:]
	}
	return stack
}

// A throw is the latest value other than an Error that the script threw, or rejected a promise with.
type throw struct {
	value goja.Value
	at    compile.Position
}

func (t throw) is(value goja.Value) bool { return t.value != nil && t.value.SameAs(value) }

// noteThrow records where a value was first thrown, even as it passes from promise to promise.
func (r *Runtime) noteThrow(value goja.Value) {
	if !isError(value) && !r.errors.latest.is(value) {
		r.errors.latest = throw{value, r.here()}
	}
}

func (r *Runtime) throwHook(call goja.FunctionCall) goja.Value {
	r.errors.latest = throw{} // the same value may come from another line
	r.noteThrow(call.Argument(0))
	return call.Argument(0)
}

// originOf returns where a thrown value came from, and falls back on stack.
func (r *Runtime) originOf(value goja.Value, stack []goja.StackFrame) compile.Position {
	if isError(value) {
		stack = r.vm.Try(func() { panic(value) }).Stack() // the only way to get an Error's original stack from goja
		stack = r.outsideConstructors(stack)
	} else if stack == nil && r.errors.latest.is(value) {
		return r.errors.latest.at
	}
	return r.program.Locate(stack)
}

func isError(value goja.Value) bool {
	object, ok := value.(*goja.Object)
	return ok && object.ClassName() == "Error"
}
