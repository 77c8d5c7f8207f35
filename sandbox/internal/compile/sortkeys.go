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

// maxAlternatives bounds how often a comparator's parameters are compiled again, which is once for each key.
const maxAlternatives = 8

// pureCalls are the functions and methods that a sort key may use, as they only compute.
var pureCalls = strings.Fields(`Date Number String parseFloat parseInt parse abs round floor ceil min max
	get has includes indexOf at slice split trim toLowerCase toUpperCase toString getTime valueOf localeCompare`)

func maySort(code string) bool {
	return strings.Contains(code, ".sort(") || strings.Contains(code, ".toSorted(")
}

// mayHideCalls reports whether a sort key could run script code without a visible call: through a getter,
// a proxy, an iterator or a conversion. Tool results have none of those.
func mayHideCalls(script ast.Node) bool {
	defined := definableNames(script)
	return defined["get"] || defined["valueOf"] || defined["toString"] || contains(script, func(n ast.Node) bool {
		switch n := n.(type) {
		case *ast.PropertyKeyed:
			return n.Kind == ast.PropertyKindGet
		case *ast.MethodDefinition:
			return n.Kind == ast.PropertyKindGet
		}
		return slices.Contains([]string{"Proxy", "Symbol", "__defineGetter__", "eval", "Function"}, nameOf(n))
	})
}

// A keyFinder takes apart the comparators of one script.
type keyFinder struct {
	script    ast.Node
	redefined map[string]bool // once needed
}

// expose passes the comparator of a sort through [KeysHook], with a function for each of its
// keys, if it is of the form (a, b) => key(a) - key(b) || key(b).localeCompare(key(a)) || ...
func (f *keyFinder) expose(call *ast.CallExpression) (exposed bool) {
	if name := nameOf(call.Callee); name != "sort" && name != "toSorted" || len(call.ArgumentList) != 1 {
		return false
	}
	comparator := asArrow(call.ArgumentList[0])
	if comparator == nil || comparator.Async || len(comparator.ParameterList.List) != 2 || !f.isPure(comparator.ParameterList) {
		return false
	}
	terms := appendAlternatives(nil, resultOf(comparator.Body))
	if len(terms) > maxAlternatives {
		return false
	}
	at, args := comparator.Idx0(), []ast.Expression{call.ArgumentList[0]}
	for _, term := range terms {
		left, right, how := operands(term)
		if left == nil || !f.isPure(term) {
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

// asArrow returns e, or the arrow function that does the same if its body is pure, or nil.
func asArrow(e ast.Expression) *ast.ArrowFunctionLiteral {
	if plain, ok := e.(*ast.FunctionLiteral); ok && plain.Name == nil && !plain.Generator {
		return &ast.ArrowFunctionLiteral{Start: plain.Function, ParameterList: plain.ParameterList, Body: plain.Body, Async: plain.Async}
	}
	arrow, _ := e.(*ast.ArrowFunctionLiteral)
	return arrow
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

// appendAlternatives splits e at each ||.
func appendAlternatives(terms []ast.Expression, e ast.Expression) []ast.Expression {
	if or, ok := e.(*ast.BinaryExpression); ok && or.Operator == token.LOGICAL_OR {
		return appendAlternatives(appendAlternatives(terms, or.Left), or.Right)
	}
	return append(terms, e)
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

// isPure reports whether n has no side effects, so that it can be evaluated once and not at every comparison.
func (f *keyFinder) isPure(n ast.Node) bool {
	return !contains(n, func(n ast.Node) bool {
		switch n := n.(type) {
		case *ast.DotExpression, *ast.BracketExpression, *ast.OptionalChain, *ast.Optional, *ast.BinaryExpression, *ast.ConditionalExpression,
			*ast.NumberLiteral, *ast.StringLiteral, *ast.BooleanLiteral, *ast.NullLiteral, *ast.ArrayPattern:
			return false
		case *ast.Identifier:
			return n.Name == "arguments" || n.Name == "api" || n.Name == "atp" // a tool may be named get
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
			return !f.isPureCall(nameOf(n.Callee))
		case *ast.NewExpression:
			return nameOf(n.Callee) != "Date" || !f.isPureCall("Date")
		}
		return true
	})
}

// isPureCall does not trust a name that the script may have given to a function of its own.
func (f *keyFinder) isPureCall(name string) bool {
	if !slices.Contains(pureCalls, name) {
		return false
	}
	if f.redefined == nil {
		f.redefined = definableNames(f.script)
	}
	return !f.redefined[name]
}

// definableNames returns the names that script might define: those that it uses other than to call them or
// read a property.
func definableNames(script ast.Node) map[string]bool {
	names, onlyRead := map[string]bool{}, map[ast.Node]bool{}
	walk(script, func(n ast.Node) bool { // a node is visited before its parts
		switch n := n.(type) {
		case *ast.CallExpression:
			onlyRead[n.Callee] = true
		case *ast.NewExpression:
			onlyRead[n.Callee] = true
		case *ast.DotExpression:
			onlyRead[n.Left] = true
		case *ast.StringLiteral: // goja parses a method's name as a string literal too
			names[n.Value.String()] = true
		}
		if !onlyRead[n] {
			names[nameOf(n)] = true
		}
		return true
	})
	return names
}

// nameOf returns the name of a variable or a property, or else "".
func nameOf(n ast.Node) string {
	switch n := n.(type) {
	case *ast.Identifier:
		return n.Name.String()
	case *ast.DotExpression:
		return n.Identifier.Name.String()
	}
	return ""
}

// uses reports whether e mentions a name that parameter binds.
func uses(e ast.Expression, parameter *ast.Binding) bool {
	bound := map[unistring.String]bool{}
	walk(parameter, func(n ast.Node) bool {
		if id, ok := n.(*ast.Identifier); ok {
			bound[id.Name] = true
		}
		return true
	})
	return contains(e, func(n ast.Node) bool {
		id, ok := n.(*ast.Identifier)
		return ok && bound[id.Name]
	})
}

// keyFunction keeps the comparator's positions, so that an error in a key points where it would have.
func keyFunction(comparator *ast.ArrowFunctionLiteral, parameter *ast.Binding, key ast.Expression) ast.Expression {
	function, parameters := *comparator, *comparator.ParameterList
	parameters.List = []*ast.Binding{parameter}
	function.ParameterList, function.Body = &parameters, &ast.ExpressionBody{Expression: key}
	return &function
}
