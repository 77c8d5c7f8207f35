package compile

import (
	"slices"
	"strings"

	"github.com/dop251/goja/ast"
	"github.com/dop251/goja/token"
	"github.com/dop251/goja/unistring"

	"github.com/fermata/fermata/sandbox/internal/builtins"
)

// KeysHook names the global function [builtins.NoteSortKeys]. No script can write this name.
const KeysHook = "<keys>"

// steadyCalls are the functions and methods that a sort key may use, as they only compute.
var steadyCalls = strings.Fields(`Date Number String parseFloat parseInt parse abs round floor ceil min max
	get has includes indexOf at slice split trim toLowerCase toUpperCase toString getTime valueOf`)

func maySort(code string) bool {
	return strings.Contains(code, ".sort(") || strings.Contains(code, ".toSorted(")
}

// exposeKeys passes the comparator of a sort through [KeysHook], with a function for each of its
// keys, if it is of the form (a, b) => key(a) - key(b) || key(b).localeCompare(key(a)) || ...
func exposeKeys(call *ast.CallExpression) (exposed bool) {
	if name := calleeName(call.Callee); name != "sort" && name != "toSorted" || len(call.ArgumentList) != 1 {
		return false
	}
	comparator, ok := call.ArgumentList[0].(*ast.ArrowFunctionLiteral)
	if !ok || comparator.Async || len(comparator.ParameterList.List) != 2 || !isSteady(comparator.ParameterList) {
		return false
	}
	at, args := comparator.Idx0(), []ast.Expression{comparator}
	for _, term := range alternatives(resultOf(comparator.Body)) {
		left, right, how := operands(term)
		if left == nil || !isSteady(left) || !isSteady(right) {
			return false
		}
		ofLeft, ofRight := comparator.ParameterList.List[0], comparator.ParameterList.List[1]
		if uses(left, ofRight) {
			ofLeft, ofRight, how = ofRight, ofLeft, how|builtins.SecondOnLeft
		}
		if uses(left, ofRight) || uses(right, ofLeft) {
			return false
		}
		args = append(args, &ast.NumberLiteral{Idx: at, Value: int64(how)}, keyFunction(comparator, ofLeft, left), keyFunction(comparator, ofRight, right))
	}
	call.ArgumentList[0] = hookCall(KeysHook, at, args...)
	return true
}

// resultOf returns nil for a body that does more than return a value.
func resultOf(body ast.ConciseBody) ast.Expression {
	if concise, ok := body.(*ast.ExpressionBody); ok {
		return concise.Expression
	}
	if list := body.(*ast.BlockStatement).List; len(list) == 1 {
		if only, ok := list[0].(*ast.ReturnStatement); ok {
			return only.Argument
		}
	}
	return nil
}

// alternatives splits e at each ||.
func alternatives(e ast.Expression) []ast.Expression {
	if or, ok := e.(*ast.BinaryExpression); ok && or.Operator == token.LOGICAL_OR {
		return slices.Concat(alternatives(or.Left), alternatives(or.Right))
	}
	return []ast.Expression{e}
}

// operands returns nils unless term compares two values.
func operands(term ast.Expression) (left, right ast.Expression, how builtins.Comparison) {
	switch term := term.(type) {
	case *ast.BinaryExpression:
		if term.Operator == token.MINUS {
			return term.Left, term.Right, 0
		}
	case *ast.CallExpression:
		if method, ok := term.Callee.(*ast.DotExpression); ok && method.Identifier.Name == "localeCompare" && len(term.ArgumentList) == 1 {
			return method.Left, term.ArgumentList[0], builtins.ByLocale
		}
	}
	return nil, nil, 0
}

// isSteady reports whether evaluating n once is as good as doing so at every comparison.
func isSteady(n ast.Node) bool {
	return !contains(n, func(n ast.Node) bool {
		switch n := n.(type) {
		case *ast.DotExpression, *ast.BracketExpression, *ast.OptionalChain, *ast.Optional, *ast.BinaryExpression, *ast.ConditionalExpression,
			*ast.Identifier, *ast.NumberLiteral, *ast.StringLiteral, *ast.BooleanLiteral, *ast.NullLiteral, *ast.ArrayPattern:
			return false
		case *ast.ParameterList:
			return n.Rest != nil
		case *ast.Binding:
			return n.Initializer != nil
		case *ast.ObjectPattern:
			return slices.ContainsFunc(n.Properties, func(p ast.Property) bool {
				short, ok := p.(*ast.PropertyShort)
				return ok && short.Initializer != nil
			})
		case *ast.PropertyKeyed:
			return n.Computed
		case *ast.UnaryExpression:
			return n.Operator != token.MINUS && n.Operator != token.PLUS && n.Operator != token.NOT
		case *ast.CallExpression:
			return !slices.Contains(steadyCalls, calleeName(n.Callee))
		case *ast.NewExpression:
			return calleeName(n.Callee) != "Date"
		}
		return true
	})
}

func calleeName(callee ast.Expression) string {
	switch callee := callee.(type) {
	case *ast.Identifier:
		return callee.Name.String()
	case *ast.DotExpression:
		return callee.Identifier.Name.String()
	}
	return ""
}

// uses reports whether e mentions a name that parameter binds.
func uses(e ast.Expression, parameter *ast.Binding) bool {
	return contains(parameter, func(n ast.Node) bool {
		bound, ok := n.(*ast.Identifier)
		return ok && mentions(e, bound.Name)
	})
}

func mentions(e ast.Expression, name unistring.String) bool {
	return contains(e, func(n ast.Node) bool {
		id, ok := n.(*ast.Identifier)
		return ok && id.Name == name
	})
}

// keyFunction keeps the comparator's positions, so that an error in a key points where it would have.
func keyFunction(comparator *ast.ArrowFunctionLiteral, parameter *ast.Binding, key ast.Expression) ast.Expression {
	function, parameters := *comparator, *comparator.ParameterList
	parameters.List = []*ast.Binding{parameter}
	function.ParameterList, function.Body = &parameters, &ast.ExpressionBody{Expression: key}
	return &function
}
