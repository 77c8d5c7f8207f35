package script

import (
	"container/list"
	"strings"

	"github.com/dop251/goja"

	"github.com/fermata/fermata/protocol"
	"github.com/fermata/fermata/sandbox/internal/compile"
	"github.com/fermata/fermata/sandbox/internal/values"
	"github.com/fermata/fermata/sandbox/internal/wire"
)

// thrown keeps track of errors: those that we made, and rejections that nobody has handled.
type thrown struct {
	constructor goja.Value // Error
	// ours lets an uncaught error keep its code, in a way that no script can imitate.
	ours      map[*goja.Object]origin
	unhandled list.List // of *rejection, oldest first
	byPromise map[*goja.Promise]*list.Element
}

type origin struct {
	problem *protocol.Error
	at      compile.Position
}

type rejection struct {
	promise *goja.Promise
	problem *protocol.Error // once described
}

func (t *thrown) track(promise *goja.Promise, operation goja.PromiseRejectionOperation) {
	if operation == goja.PromiseRejectionReject {
		if t.byPromise == nil {
			t.byPromise = map[*goja.Promise]*list.Element{}
		}
		t.byPromise[promise] = t.unhandled.PushBack(&rejection{promise: promise})
	} else if element := t.byPromise[promise]; element != nil {
		t.unhandled.Remove(element)
		delete(t.byPromise, promise)
	}
}

func (t *thrown) firstUnhandled() *protocol.Error {
	if first := t.unhandled.Front(); first != nil {
		return clipped(first.Value.(*rejection).problem)
	}
	return nil
}

// undescribed returns the first unhandled rejection, unless it has its problem already.
func (t *thrown) undescribed() *rejection {
	if first := t.unhandled.Front(); first != nil && first.Value.(*rejection).problem == nil {
		return first.Value.(*rejection)
	}
	return nil
}

// newError makes the Error that a failed call throws.
func (r *Runtime) newError(problem *protocol.Error, at compile.Position) *goja.Object {
	object := values.Must(r.vm.New(r.errors.constructor, r.vm.ToValue(problem.Message)))
	set(object, "code", r.vm.ToValue(string(problem.Code)))
	if problem.Hint != "" {
		set(object, "hint", r.vm.ToValue(problem.Hint))
	}
	if problem.Status != 0 {
		set(object, "status", r.vm.ToValue(problem.Status))
	}
	if data, err := r.parse(problem.Data); err != nil {
		problem.Data = nil
	} else if problem.Data != nil {
		set(object, "data", data)
	}
	if r.errors.ours == nil {
		r.errors.ours = map[*goja.Object]origin{}
	}
	r.errors.ours[object] = origin{problem, at}
	return object
}

// describe reports what a script threw. The stack is where, if the value cannot say.
func (r *Runtime) describe(value goja.Value, stack []goja.StackFrame) *protocol.Error {
	problem := &protocol.Error{Code: protocol.CodeScriptError}
	object, _ := value.(*goja.Object)
	cause, isOurs := r.errors.ours[object]
	if isOurs {
		*problem = *cause.problem
	}
	if r.vm.Try(func() { problem.Name, problem.Message = r.nameAndMessage(value) }) != nil {
		problem.Message = "the script threw a value that cannot be read"
	}
	if isOurs {
		problem.Line, problem.Column, problem.Excerpt = 0, 0, ""
		r.program.Point(problem, cause.at)
		return problem
	}
	if object != nil && object.ClassName() == "Error" {
		stack = r.vm.Try(func() { panic(object) }).Stack() // goja's only way to where an Error was made
	}
	r.program.Point(problem, r.program.Locate(stack))
	if problem.Hint = hint(problem); problem.Name == "TypeError" {
		r.blameMiss(problem)
	}
	return problem
}

func (r *Runtime) nameAndMessage(value goja.Value) (name, message string) {
	if text := values.Get(value, "message"); goja.IsString(text) && text.String() != "" {
		if name := values.Get(value, "name"); goja.IsString(name) {
			return name.String(), text.String()
		}
	}
	return "", r.values.Format([]goja.Value{value}, wire.MaxTextBytes)
}

func hint(problem *protocol.Error) string {
	if missing, ok := strings.CutSuffix(problem.Message, " is not defined"); ok && problem.Name == "ReferenceError" {
		return missingGlobalHint(missing)
	}
	switch {
	case strings.HasPrefix(problem.Message, "Dynamic require of"): // what esbuild makes of import() and require()
		return compile.ModuleHint
	case problem.Name == "TypeError" && strings.Contains(problem.Message, "BigInt"):
		return "An integer past 2^53 arrives as a BigInt. Return it or pass it to a tool as it is, or convert it with String()."
	}
	return ""
}

func missingGlobalHint(name string) string {
	switch name {
	case "fetch", "XMLHttpRequest", "WebSocket", "axios", "Request", "Headers":
		return "Scripts have no network. Call a tool instead: await api.<source>.<tool>(args). Object.keys(api) lists the sources."
	case "require", "fs", "path", "os", "__dirname", "__filename", "Deno", "Bun":
		return compile.ModuleHint
	case "module", "exports":
		return "A script is not a module. Use return to give its result."
	case "process":
		return "Scripts have no process or environment. Their input is in context."
	case "window", "document", "localStorage", "navigator":
		return "Scripts do not run in a browser. Tools are at api.<source>.<tool>(args)."
	case "print", "echo":
		return "Scripts are JavaScript or TypeScript. Use return to give a result, and console.log for notes."
	case "sleep", "delay":
		return "To sleep, use: await new Promise(r => setTimeout(r, ms))"
	}
	return "Declare it first. Scripts are JavaScript or TypeScript, and call tools as in: return await api.<source>.<tool>(args)"
}

// clipped returns a copy of problem that is fit to send.
func clipped(problem *protocol.Error) *protocol.Error {
	fit := *problem
	for _, text := range []*string{&fit.Name, &fit.Message, &fit.Hint, &fit.Excerpt, (*string)(&fit.Code)} {
		*text = wire.Clip(*text, wire.MaxTextBytes)
	}
	return &fit
}
