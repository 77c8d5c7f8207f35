package compile

import (
	"cmp"

	"github.com/dop251/goja"
	"github.com/dop251/goja/ast"
	"github.com/dop251/goja/parser"
)

// OnlyCalls reports whether the script uses a property name only in plain calls, as in
// x.name() or x.name.y(). Such a script is not testing whether the property exists.
func (p *Program) OnlyCalls(name string) bool {
	if p.onlyCalled == nil {
		p.onlyCalled = map[string]bool{}
		if tree, err := goja.Parse(fileName, p.wrapped(), parser.WithDisableSourceMaps); err == nil {
			noteCalls(tree, p.onlyCalled)
		}
	}
	return p.onlyCalled[name]
}

func (p *Program) wrapped() string { return cmp.Or(p.plan.Code, prefix+p.source+suffix) }

func noteCalls(tree *ast.Program, onlyCalled map[string]bool) {
	called := map[ast.Node]bool{}
	walk(tree, func(node ast.Node) bool { // a call is visited before its callee
		switch node := node.(type) {
		case *ast.CallExpression:
			if callee, ok := node.Callee.(*ast.DotExpression); ok {
				called[callee], called[callee.Left] = true, true
			}
		case *ast.DotExpression:
			name := node.Identifier.Name.String()
			soFar, seen := onlyCalled[name]
			onlyCalled[name] = called[node] && (soFar || !seen)
		case *ast.StringLiteral:
			onlyCalled[node.Value.String()] = false
		case *ast.PropertyShort:
			onlyCalled[node.Name.Name.String()] = false
		}
		return true
	})
}
