package compile

import (
	"slices"

	"github.com/dop251/goja/ast"
	"github.com/dop251/goja/file"
)

// A PlainCall is a call of a global, or of a member of one, that the script assumes to exist: it does not define the
// name, test for it, or catch the error.
type PlainCall struct {
	Path []string // such as api, shop and refund. It stops before a computed member

	places []file.Idx // of Path
	within *function
}

// Place returns where the script writes one name of a call's path.
func (p *Program) Place(call PlainCall, name int) Position {
	at := p.file.Position(int(call.places[name]) - p.file.Base())
	return p.original(at.Line, at.Column)
}

type function struct {
	node     ast.Node
	isScript bool
	handlers int // places in its own body that catch errors
}

// A callFinder ignores scopes: a name that is declared anywhere counts as declared everywhere.
type callFinder struct {
	script   *ast.BlockStatement
	within   *function
	tries    int // try blocks around the current node
	handlers int
	calls    []PlainCall
	// used holds the variables that appear other than at the start of a callee.
	used    map[string]bool
	dynamic bool // the script may make globals that it does not name
}

func plainCalls(tree *ast.Program, script *ast.BlockStatement) []PlainCall {
	f := callFinder{script: script, within: &function{}, used: map[string]bool{}}
	walk(tree, f.enter)
	return slices.DeleteFunc(f.calls, func(call PlainCall) bool {
		callerMayCatch := !call.within.isScript && f.handlers > call.within.handlers
		return f.dynamic || f.used[call.Path[0]] || callerMayCatch
	})
}

func (f *callFinder) enter(node ast.Node) bool {
	switch node := node.(type) {
	case *ast.FunctionLiteral, *ast.ArrowFunctionLiteral, *ast.ClassLiteral:
		return f.enterFunction(node)
	case *ast.TryStatement:
		return f.enterTry(node)
	case *ast.CallExpression:
		f.visitCall(node.Callee, node.ArgumentList)
		return false
	case *ast.NewExpression:
		f.visitCall(node.Callee, node.ArgumentList)
		return false
	case *ast.Identifier:
		f.used[node.Name.String()] = true
		f.dynamic = f.dynamic || reachesGlobals(node)
	case *ast.DotExpression:
		if _, maybeGlobal := node.Left.(*ast.ThisExpression); maybeGlobal {
			f.used[node.Identifier.Name.String()] = true
		}
	case *ast.ThisExpression:
		f.dynamic = f.dynamic || f.within.isScript
	case *ast.WithStatement:
		f.dynamic = true
	}
	return true
}

func reachesGlobals(id *ast.Identifier) bool {
	return id.Name == "globalThis" || id.Name == "global" || id.Name == "eval" || id.Name == "Function"
}

func (f *callFinder) enterFunction(node ast.Node) bool {
	outer := f.within
	if outer.node == node {
		return true
	}
	arrow, isArrow := node.(*ast.ArrowFunctionLiteral)
	f.within = &function{node: node, isScript: isArrow && arrow.Body == f.script}
	walk(node, f.enter)
	f.within = outer
	return false
}

func (f *callFinder) enterTry(try *ast.TryStatement) bool {
	if try.Catch == nil {
		return true
	}
	f.noteHandler()
	f.tries++
	walk(try.Body, f.enter)
	f.tries--
	walk(try.Catch, f.enter)
	walk(try.Finally, f.enter)
	return false
}

func (f *callFinder) noteHandler() {
	f.handlers++
	f.within.handlers++
}

func (f *callFinder) visitCall(callee ast.Expression, args []ast.Expression) {
	if method, ok := callee.(*ast.DotExpression); ok {
		if name := method.Identifier.Name; name == "catch" || name == "allSettled" || name == "any" || name == "then" && len(args) > 1 {
			f.noteHandler()
		}
	}
	call := f.pathOf(callee)
	switch path := call.Path; {
	case path == nil:
	case path[0] == "api" && slices.Contains(path, "hasOwnProperty"), path[0] == "atp" && slices.Contains(path, "tools"):
		f.used["api"] = true // it looks at what tools there are
	}
	if call.Path != nil && f.tries == 0 {
		f.calls = append(f.calls, call)
	}
	for _, arg := range args {
		walk(arg, f.enter)
	}
}

// pathOf reads a callee, and visits whatever in it is not a name. The path is nil unless it starts with a variable.
func (f *callFinder) pathOf(callee ast.Expression) PlainCall {
	call := PlainCall{within: f.within}
	prepend := func(name string, at file.Idx) {
		call.Path, call.places = slices.Insert(call.Path, 0, name), slices.Insert(call.places, 0, at)
	}
	for {
		switch e := callee.(type) {
		case *ast.DotExpression:
			prepend(e.Identifier.Name.String(), e.Identifier.Idx)
			callee = e.Left
		case *ast.BracketExpression:
			if literal, ok := e.Member.(*ast.StringLiteral); ok {
				prepend(literal.Value.String(), literal.Idx)
			} else {
				call.Path, call.places = nil, nil
				walk(e.Member, f.enter)
			}
			callee = e.Left
		case *ast.Identifier:
			f.dynamic = f.dynamic || reachesGlobals(e)
			prepend(e.Name.String(), e.Idx)
			return call
		default:
			walk(callee, f.enter)
			return PlainCall{}
		}
	}
}
