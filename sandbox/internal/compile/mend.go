package compile

import (
	"slices"
	"strings"

	"github.com/dop251/goja/ast"
	"github.com/dop251/goja/file"
	"github.com/dop251/goja/unistring"

	"github.com/fermata/fermata/sandbox/internal/builtins"
)

// ThrowHook names a global function that a program passes a value through before it throws it,
// since only an Error knows where it came from. No script can write this name.
const ThrowHook = "<throw>"

// mend edits the tree of code where goja or esbuild would give a wrong answer, lose a position, or sort slowly.
func (p *Program) mend(tree *ast.Program, code string) {
	if p.plan.Map != "" {
		tree.Body = slices.DeleteFunc(tree.Body, isGeneratorDriver)
	}
	if strings.Count(code, "throw") == strings.Count(code, "throw new ") && !builtins.MayHoldFaultyPattern(code) && !p.plan.SortKeys {
		return // which spares most scripts the walk
	}
	script := tree.Body[len(tree.Body)-1]
	keys := keyFinder{script: script}
	contains(script, func(n ast.Node) bool {
		switch n := n.(type) {
		case *ast.RegExpLiteral:
			if mended := builtins.MendPattern(n.Pattern, n.Flags); mended != n.Pattern {
				n.Pattern, p.HasMendedPattern = mended, true
			}
		case *ast.ThrowStatement:
			p.NeedsThrowHook = true
			n.Argument = hookCall(ThrowHook, n.Throw, n.Argument)
		case *ast.CallExpression:
			if p.plan.SortKeys && keys.expose(n) {
				p.NeedsKeysHook = true
			}
		}
		return false
	})
}

func hookCall(name unistring.String, at file.Idx, args ...ast.Expression) ast.Expression {
	return &ast.CallExpression{Callee: &ast.Identifier{Name: name, Idx: at}, ArgumentList: args, LeftParenthesis: at, RightParenthesis: at}
}

// isGeneratorDriver finds the helper of esbuild's for which [builtins] has a sound global.
func isGeneratorDriver(s ast.Statement) bool {
	_, found := findVariable([]ast.Statement{s}, "__asyncGenerator")
	return found
}
