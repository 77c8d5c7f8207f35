package compile

import (
	"slices"
	"strings"

	"github.com/dop251/goja/ast"
	"github.com/dop251/goja/file"
	"github.com/dop251/goja/token"
	"github.com/dop251/goja/unistring"

	"github.com/fermata/fermata/sandbox/internal/builtins"
)

// ThrowHook names a global function that every thrown value is passed through, to record its position: a value that is
// not an Error has none of its own. No script can write this name.
const ThrowHook = "<throw>"

// These name the global functions [builtins.Power] and [LowerEvaluated].
const (
	PowerHook = "<power>"
	EvalHook  = "<eval>"
)

// patch edits the tree of code where goja or esbuild would give a wrong answer, lose a position, or sort slowly.
func (p *Program) patch(tree *ast.Program, code string) {
	if p.plan.Map != "" {
		tree.Body = slices.DeleteFunc(tree.Body, isGeneratorDriver)
	}
	reroute := !p.Version1() && (strings.Contains(code, "**") || strings.Contains(code, "eval(") || strings.Contains(code, "Function("))
	if strings.Count(code, "throw") == strings.Count(code, "throw new ") && !builtins.MayHoldFaultyPattern(code) && !p.plan.SortKeys && !reroute {
		return // most scripts need no patch, so skip the walk
	}
	script := tree.Body[len(tree.Body)-1]
	keys := keyFinder{script: script}
	walk(script, func(n ast.Node) bool {
		if reroute {
			p.reroute(n)
		}
		switch n := n.(type) {
		case *ast.RegExpLiteral:
			if patched := builtins.PatchPattern(n.Pattern, n.Flags); patched != n.Pattern {
				n.Pattern, p.HasPatchedPattern = patched, true
			}
		case *ast.ThrowStatement:
			p.NeedsThrowHook = true
			n.Argument = hookCall(ThrowHook, n.Throw, n.Argument)
		case *ast.CallExpression:
			if p.plan.SortKeys && keys.expose(n) {
				p.NeedsKeysHook = true
			}
		}
		return true
	})
}

// reroute sends ** through [PowerHook], and the code passed to eval or Function through [EvalHook].
func (p *Program) reroute(n ast.Node) {
	switch n := n.(type) {
	case *ast.BinaryExpression:
		if n.Operator == token.EXPONENT { // becomes hook(x, y) ?? null, as the node must stay binary
			p.NeedsPowerHook = true
			n.Operator, n.Left, n.Right = token.COALESCE, hookCall(PowerHook, n.Idx0(), n.Left, n.Right), &ast.NullLiteral{Idx: n.Idx1()}
		}
	case *ast.AssignExpression:
		if _, isVariable := n.Left.(*ast.Identifier); isVariable && n.Operator == token.EXPONENT {
			p.NeedsPowerHook = true
			n.Operator, n.Right = token.ASSIGN, hookCall(PowerHook, n.Idx0(), n.Left, n.Right)
		}
	case *ast.CallExpression:
		p.rerouteCode(n.Callee, n.ArgumentList)
	case *ast.NewExpression:
		p.rerouteCode(n.Callee, n.ArgumentList)
	}
}

func (p *Program) rerouteCode(callee ast.Expression, args []ast.Expression) {
	global, isVariable := callee.(*ast.Identifier) // a tool may be named eval
	if !isVariable || global.Name != "eval" && global.Name != "Function" || len(args) == 0 {
		return
	}
	code := &args[len(args)-1]
	if _, isSpread := (*code).(*ast.SpreadElement); !isSpread {
		p.NeedsEvalHook = true
		*code = hookCall(EvalHook, global.Idx, *code)
	}
}

func hookCall(name unistring.String, at file.Idx, args ...ast.Expression) ast.Expression {
	return &ast.CallExpression{Callee: &ast.Identifier{Name: name, Idx: at}, ArgumentList: args, LeftParenthesis: at, RightParenthesis: at}
}

// isGeneratorDriver recognises esbuild's generator helper, which is replaced by a global from [builtins].
func isGeneratorDriver(s ast.Statement) bool {
	_, found := findVariable([]ast.Statement{s}, "__asyncGenerator")
	return found
}
