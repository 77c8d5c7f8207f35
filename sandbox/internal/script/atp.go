package script

import (
	"math"

	"github.com/dop251/goja"

	"github.com/fermata/fermata/sandbox/internal/values"
	"github.com/fermata/fermata/sandbox/internal/wire"
)

func (r *Runtime) newATP() goja.Value {
	atp := r.vm.NewObject()
	for _, namespace := range wire.Builtins {
		enumerable := goja.ToFlag(namespace.Enumerable)
		_ = atp.DefineDataProperty(namespace.Name, r.newNamespace(namespace), goja.FLAG_TRUE, goja.FLAG_TRUE, enumerable) // cannot fail on a new object
	}
	set(atp, "embedding", r.newEmbedding())

	log := r.vm.NewObject()
	for _, level := range [...]string{"trace", "debug", "info", "warn", "error", "fatal"} {
		r.procedure(log, level, func(call goja.FunctionCall) { r.log(level, "", given(call)...) })
	}
	set(atp, "log", log)

	progress := r.vm.NewObject()
	r.procedure(progress, "report", r.reportProgress)
	set(atp, "progress", progress)
	if !r.program.Version1() {
		r.addFormats(atp)
		r.method(atp, "sleep", r.sleep)
	}
	return atp
}

// newNamespace makes methods that send their arguments to the server unchecked.
func (r *Runtime) newNamespace(namespace wire.Namespace) goja.Value {
	object := r.vm.NewObject()
	for _, method := range namespace.Methods {
		r.method(object, method, func(call goja.FunctionCall) goja.Value {
			var args []any
			for _, arg := range given(call) {
				args = append(args, arg)
			}
			return r.request(wire.Call{Op: namespace.Name + "." + method}, r.vm.NewArray(args...))
		})
	}
	return object
}

// given returns a call's arguments without any trailing undefined, which would become null.
func given(call goja.FunctionCall) []goja.Value {
	args := call.Arguments
	for len(args) > 0 && goja.IsUndefined(args[len(args)-1]) {
		args = args[:len(args)-1]
	}
	return args
}

// reportProgress takes (message, fraction) or ({current, total, message}).
func (r *Runtime) reportProgress(call goja.FunctionCall) {
	message, fraction := call.Argument(0), call.Argument(1).ToFloat()
	if report, ok := message.(*goja.Object); ok {
		message = values.Get(report, "message")
		fraction = values.Get(report, "current").ToFloat() / values.Get(report, "total").ToFloat()
	}
	var progress wire.Progress
	if !goja.IsUndefined(message) {
		progress.Message = r.text(message)
	}
	if !math.IsNaN(fraction) {
		progress.Fraction = new(min(max(fraction, 0), 1))
	}
	if r.reports.take(progress.Message) {
		r.server.Send(&progress)
	}
}
