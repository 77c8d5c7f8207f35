package script

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dop251/goja"

	"github.com/fermata/fermata/protocol"
	"github.com/fermata/fermata/sandbox/internal/compile"
	"github.com/fermata/fermata/sandbox/internal/wire"
)

const maxMisses = 16

// names caches the script's lookups in the catalogue.
type names struct {
	answers map[wire.Query]wire.Names
	misses  []miss // the latest is last
}

// A miss is a read of a name that does not exist.
type miss struct {
	query wire.Query
	at    compile.Position
}

// lookup asks each question of the server once.
func (r *Runtime) lookup(query wire.Query) wire.Names {
	answer, known := r.names.answers[query]
	if known || len(query.Source) > wire.MaxNameBytes || len(query.Name) > wire.MaxNameBytes {
		return answer
	}
	if len(r.names.answers) == wire.MaxQueries {
		r.abort(protocol.Errorf(protocol.CodeCallLimit, "the script looked up more than %d names under api", wire.MaxQueries).
			WithHint("Object.keys(api.<source>) lists them all at once."))
		return answer
	}
	if r.names.answers == nil {
		r.names.answers = map[wire.Query]wire.Names{}
	}
	if !r.deadline.Stop() {
		r.abort(wire.Timeout())
		return answer
	}
	answer = r.server.Lookup(query)
	r.deadline.Reset(time.Duration(answer.Budget))
	r.names.answers[query] = answer
	return answer
}

// mustLookup throws if the source is down.
func (r *Runtime) mustLookup(query wire.Query) wire.Names {
	answer := r.lookup(query)
	if answer.Unavailable != nil {
		panic(r.newError(answer.Unavailable, r.here()))
	}
	return answer
}

// A namespace is api, or api.<source>.
type namespace struct {
	r       *Runtime
	source  string                // "" for api
	members map[string]goja.Value // known to exist; nil until first read
}

func (r *Runtime) namespace(source string) goja.Value {
	n := &namespace{r: r, source: source}
	return r.vm.ToValue(r.vm.NewProxy(r.vm.NewObject(), &goja.ProxyTrapConfig{
		Get: n.get, GetSym: n.getSymbol, Has: n.has, OwnKeys: n.keys, GetOwnPropertyDescriptor: n.describe,
		Set: func(*goja.Object, string, goja.Value, goja.Value) bool {
			panic(r.vm.NewTypeError("%s cannot be changed", path(source, "")))
		},
		DefineProperty:    func(*goja.Object, string, goja.PropertyDescriptor) bool { return false },
		PreventExtensions: func(*goja.Object) bool { return false },
	}))
}

// path is how a script writes a namespace, or a member of one.
func path(source, name string) string {
	return strings.Join(slices.DeleteFunc([]string{"api", source, name}, func(s string) bool { return s == "" }), ".")
}

func (n *namespace) query(name string) wire.Query {
	if n.source == "" {
		return wire.Query{Source: name}
	}
	return wire.Query{Source: n.source, Name: name}
}

// isReserved reports whether await or JSON.stringify would call a property of this name implicitly.
func isReserved(name string) bool { return name == "then" || name == "toJSON" || name == "" }

func (n *namespace) member(name string) goja.Value {
	member, exists := n.members[name]
	if member != nil || isReserved(name) || !exists && !n.r.mustLookup(n.query(name)).Found {
		return member
	}
	if n.source == "" {
		member = n.r.namespace(name)
	} else {
		member = n.r.function(name, func(call goja.FunctionCall) goja.Value { return n.call(name, call.Argument(0)) })
	}
	n.remember(name, member)
	return member
}

func (n *namespace) remember(name string, member goja.Value) {
	if n.members == nil {
		n.members = map[string]goja.Value{}
	}
	n.members[name] = member
}

func (n *namespace) call(name string, args goja.Value) goja.Value {
	answer := n.r.lookup(n.query(name))
	if !answer.Found {
		return n.r.deferred().refuse(cmp.Or(answer.Unavailable, n.r.notFound(n.query(name))))
	}
	if goja.IsUndefined(args) {
		args = n.r.vm.CreateObject(nil)
	}
	return n.r.request(wire.Call{Op: wire.OpTool, Tool: answer.Tool}, args)
}

func (n *namespace) get(target *goja.Object, name string, _ goja.Value) goja.Value {
	if member := n.member(name); member != nil {
		return member
	}
	if inherited := target.Get(name); inherited != nil {
		return inherited
	}
	if isReserved(name) {
		return goja.Undefined()
	}
	if n.r.program.OnlyCalls(name) { // the call would throw anyway, with a less useful error
		panic(n.r.newError(n.r.notFound(n.query(name)), n.r.here()))
	}
	names := &n.r.names
	names.misses = append(names.misses[max(0, len(names.misses)-maxMisses):], miss{n.query(name), n.r.here()})
	return goja.Undefined()
}

// getSymbol keeps String(api.shop) from calling a tool that is named toString.
func (n *namespace) getSymbol(_ *goja.Object, symbol *goja.Symbol, _ goja.Value) goja.Value {
	if symbol != goja.SymToPrimitive {
		return goja.Undefined()
	}
	return n.r.function("toPrimitive", func(goja.FunctionCall) goja.Value {
		return n.r.vm.ToValue("[" + path(n.source, "") + "]")
	})
}

func (n *namespace) has(_ *goja.Object, name string) bool { return n.member(name) != nil }

func (n *namespace) keys(*goja.Object) *goja.Object {
	var keys []any
	for _, name := range n.r.mustLookup(wire.Query{Source: n.source, List: true}).Names {
		n.remember(name, n.members[name])
		keys = append(keys, name)
	}
	return n.r.vm.NewArray(keys...)
}

func (n *namespace) describe(_ *goja.Object, name string) goja.PropertyDescriptor {
	member := n.member(name)
	if member == nil {
		return goja.PropertyDescriptor{}
	}
	return goja.PropertyDescriptor{Value: member, Enumerable: goja.FLAG_TRUE, Configurable: goja.FLAG_TRUE}
}

func (r *Runtime) notFound(query wire.Query) *protocol.Error {
	what, parent := "tool", query.Source
	if query.Name == "" {
		what, parent = "source", ""
	}
	problem := protocol.Errorf(protocol.CodeToolNotFound, "there is no %s %s", what, path(query.Source, query.Name))
	problem.Hint = "Object.keys(" + path(parent, "") + ") lists the " + what + "s."
	var nearest []string
	for _, name := range r.names.answers[query].Names {
		nearest = append(nearest, path(parent, name))
	}
	if len(nearest) > 0 {
		problem.Hint = "Did you mean " + strings.Join(nearest, " or ") + "? " + problem.Hint
	}
	return problem
}

// explainMiss adds a hint to a TypeError that was caused by a name that does not exist.
func (r *Runtime) explainMiss(problem *protocol.Error) {
	usedUndefined := strings.Contains(problem.Message, "undefined")
	for _, m := range slices.Backward(r.names.misses) {
		called := strings.Contains(problem.Message, "no member '"+m.query.Name+"'") ||
			m.query.Name == "" && strings.Contains(problem.Message, "no member '"+m.query.Source+"'")
		if called || usedUndefined && m.at.Line == problem.Line {
			cause := r.notFound(m.query)
			problem.Code, problem.Message, problem.Hint = cause.Code, cause.Message, cause.Hint
			return
		}
	}
	// The undefined value may have come from a miss on another line, but nothing proves it.
	if n := len(r.names.misses); n > 0 && usedUndefined {
		last := r.names.misses[n-1]
		problem.Hint = fmt.Sprintf("On line %d, %v", last.at.Line, r.notFound(last.query))
	}
}
