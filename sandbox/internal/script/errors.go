package script

import (
	"container/list"
	"strings"

	"github.com/dop251/goja"

	"github.com/fermata/fermata/protocol"
	"github.com/fermata/fermata/sandbox/internal/builtins/native"
	"github.com/fermata/fermata/sandbox/internal/compile"
	"github.com/fermata/fermata/sandbox/internal/values"
	"github.com/fermata/fermata/sandbox/internal/wire"
)

// thrown keeps track of errors: those that we made, and rejections that nobody has handled.
type thrown struct {
	constructor goja.Value    // Error
	heading     goja.Callable // Error.prototype.toString
	// ours records the errors that we made, so that an uncaught one keeps its code and a script cannot forge one.
	ours      map[*goja.Object]origin
	unhandled list.List // of *rejection, oldest first
	byPromise map[*goja.Promise]*list.Element
	latest    throw
}

type origin struct {
	problem *protocol.Error
	at      compile.Position
}

type rejection struct {
	promise *goja.Promise
	problem *protocol.Error // once described
}

func (r *Runtime) trackRejection(promise *goja.Promise, operation goja.PromiseRejectionOperation) {
	t := &r.errors
	if operation == goja.PromiseRejectionReject {
		r.noteThrow(promise.Result())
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

// undescribed returns the first unhandled rejection, unless it has been described already.
func (t *thrown) undescribed() *rejection {
	if first := t.unhandled.Front(); first != nil && first.Value.(*rejection).problem == nil {
		return first.Value.(*rejection)
	}
	return nil
}

// hideAddresses rewords goja's complaint about an object with no toString or valueOf.
// It prints the Go struct, whose heap addresses would differ in a replay.
func (r *Runtime) hideAddresses() {
	native.Intercept(r.vm.Get("TypeError").(*goja.Object), func(args []goja.Value, standard native.Maker, _ bool) goja.Value {
		if len(args) == 1 && goja.IsString(args[0]) && strings.HasPrefix(args[0].String(), "Could not convert &{") {
			args = []goja.Value{r.vm.ToValue("Could not convert object to primitive value")}
		}
		return standard(args)
	})
}

// newError makes the Error that a failed call throws.
func (r *Runtime) newError(problem *protocol.Error, at compile.Position) *goja.Object {
	object := values.Must(r.vm.New(r.errors.constructor, r.vm.ToValue(problem.Message)))
	r.setStack(object, stackLine("", at))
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

// describe converts a thrown value to an error. The position comes from stack if the value has none.
func (r *Runtime) describe(value goja.Value, stack []goja.StackFrame) *protocol.Error {
	problem := &protocol.Error{Code: protocol.CodeScriptError}
	object, _ := value.(*goja.Object)
	cause, isOurs := r.errors.ours[object]
	if isOurs {
		*problem = *cause.problem
	}
	at := r.originOf(value, stack) // first, as reading the value may throw and overwrite the position
	if r.vm.Try(func() { problem.Name, problem.Message = r.nameAndMessage(value) }) != nil {
		problem.Message = "the script threw a value that cannot be read"
	}
	if isOurs {
		problem.Line, problem.Column, problem.Excerpt = 0, 0, ""
		r.program.Point(problem, cause.at)
		return problem
	}
	r.program.Point(problem, at)
	r.explain(problem)
	_ = r.vm.Try(func() { // a cause that cannot be read is left out
		if cause := values.Get(value, "cause"); isError(value) && !goja.IsUndefined(cause) {
			problem.Message += " (caused by " + r.text(cause) + ")"
		}
	})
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

// clipped returns a copy of problem that is fit to send.
func clipped(problem *protocol.Error) *protocol.Error {
	fit := *problem
	for _, text := range []*string{&fit.Name, &fit.Message, &fit.Hint, &fit.Excerpt, (*string)(&fit.Code)} {
		*text = wire.Clip(*text, wire.MaxTextBytes)
	}
	return &fit
}
