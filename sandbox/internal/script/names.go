package script

import (
	"strings"

	"github.com/dop251/goja"

	"github.com/fermata/fermata/protocol"
	"github.com/fermata/fermata/sandbox/internal/compile"
	"github.com/fermata/fermata/sandbox/internal/wire"
)

// checkNames fails a script before it runs, if it calls a name that does not exist. See [compile.PlainCall].
func (r *Runtime) checkNames() {
	down := map[string]bool{}
	for _, call := range r.program.PlainCalls {
		var problem *protocol.Error
		var name int
		switch root := call.Path[0]; root {
		case "api":
			problem, name = r.checkTool(call, down)
		case "atp":
			problem, name = r.checkBuiltin(call)
		default:
			if root != "arguments" && r.vm.Get(root) == nil { // listing the globals would build them all
				problem = &protocol.Error{Code: protocol.CodeScriptError, Name: "ReferenceError", Message: root + " is not defined", Hint: r.missingGlobalHint(root)}
			}
		}
		if problem != nil {
			problem.Hint = "Nothing was run. " + problem.Hint
			r.program.Point(problem, r.program.Place(call, name))
			r.fail(problem)
		}
		if r.outcome.Failure != nil {
			return
		}
	}
}

func (r *Runtime) isInherited(name string) bool { return r.vm.NewObject().Get(name) != nil }

// checkTool returns an error if the call's source or tool is missing, with that name's index in the path. It skips a
// source that is down.
func (r *Runtime) checkTool(call compile.PlainCall, down map[string]bool) (*protocol.Error, int) {
	var query wire.Query
	for i := 1; i < min(len(call.Path), 3); i++ {
		name := call.Path[i]
		if query.Source = call.Path[1]; i == 2 {
			query.Name = name
		}
		if down[query.Source] || isReserved(name) || r.isInherited(name) {
			break
		}
		if answer := r.lookupTentatively(query); answer.Unavailable != nil {
			down[query.Source] = true
		} else if !answer.Found {
			problem := r.notFound(query)
			problem.Name = "Error"
			return problem, i
		}
	}
	return nil, 0
}

// lookupTentatively looks a name up before the script runs. The answer is cached, unless the source is down: it may recover.
func (r *Runtime) lookupTentatively(query wire.Query) wire.Names {
	if answer, known := r.names.answers[query]; known {
		return answer
	}
	tentative := query
	tentative.Tentative = true
	r.lookup(tentative)
	answer, asked := r.names.answers[tentative]
	if asked && answer.Unavailable == nil {
		delete(r.names.answers, tentative)
		r.names.answers[query] = answer
	}
	return answer
}

func (r *Runtime) checkBuiltin(call compile.PlainCall) (*protocol.Error, int) {
	parent := r.vm.Get("atp").(*goja.Object)
	for i := 1; i < min(len(call.Path), 3) && !r.isInherited(call.Path[i]); i++ {
		member, exists := parent.Get(call.Path[i]).(*goja.Object)
		if !exists {
			owner := strings.Join(call.Path[:i], ".")
			return &protocol.Error{
				Code: protocol.CodeScriptError, Name: "TypeError", Message: "there is no " + owner + "." + call.Path[i],
				Hint: owner + " has " + strings.Join(parent.GetOwnPropertyNames(), ", ") + ".",
			}, i
		}
		parent = member
	}
	return nil, 0
}
