package script

import (
	"strings"

	"github.com/fermata/fermata/protocol"
	"github.com/fermata/fermata/sandbox/internal/compile"
	"github.com/fermata/fermata/sandbox/internal/wire"
)

const checkTheValue = "Look for a missing await, or return the value to see its real shape."

// explain adds a remedy to an uncaught exception.
func (r *Runtime) explain(problem *protocol.Error) {
	if missing, ok := strings.CutSuffix(problem.Message, " is not defined"); ok && problem.Name == "ReferenceError" {
		problem.Hint = r.missingGlobalHint(missing)
	} else if strings.HasPrefix(problem.Message, "Dynamic require of") { // what esbuild makes of import() and require()
		problem.Hint = compile.ModuleHint
	} else if problem.Name == "TypeError" {
		explainTypeError(problem)
		r.explainMiss(problem)
	}
}

func explainTypeError(problem *protocol.Error) {
	says := func(phrase string) bool { return strings.Contains(problem.Message, phrase) }
	switch {
	case says("BigInt"):
		problem.Hint = "An integer past 2^53 arrives as a BigInt. Return it or pass it to a tool as it is, or convert it with String()."
	case says("Cannot read property"):
		if strings.HasSuffix(problem.Message, " of undefined") { // which goja also says of null
			problem.Message += " or null"
		}
		problem.Hint = checkTheValue + " Use ?. for what may be absent."
	case says("Object has no member"):
		problem.Hint = "The value has no such method. " + checkTheValue
	case says("Value is not an object"):
		problem.Hint = "A function or an object was needed here. " + checkTheValue
	case says("is not iterable"), says("not object coercible"):
		problem.Hint = checkTheValue
	case says("proxy target is not a function"):
		problem.Message = "the value is not a function"
		problem.Hint = "A source is not a tool, and nor is a field of a result. Call api.<source>.<tool>(args). Object.keys(api.<source>) lists the tools."
	}
}

func (r *Runtime) missingGlobalHint(name string) string {
	if r.lookup(wire.Query{Source: name}).Found {
		return "Did you mean " + path(name, "") + "?"
	}
	switch name {
	case "fetch", "XMLHttpRequest", "WebSocket", "axios", "Request", "Headers":
		return "Scripts have no network. Call a tool instead: await api.<source>.<tool>(args). Object.keys(api) lists the sources. " +
			"To read a link that a source returned: await api.<source>.$fetch({url}), or readResource({uri}) for an MCP server."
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
		return "To sleep, use: await atp.sleep(ms)"
	}
	return "Declare it first. Scripts are JavaScript or TypeScript, and call tools as in: return await api.<source>.<tool>(args)"
}
