package compile

import (
	"slices"
	"strings"

	"github.com/dop251/goja/ast"
)

// A variable is one that the script declares at its top level.
type variable struct {
	name      *ast.Identifier
	value     ast.Expression // a function literal, for a function declaration
	statement ast.Statement
}

func variables(body []ast.Statement) []variable {
	var all []variable
	for _, statement := range body {
		if s, ok := statement.(*ast.FunctionDeclaration); ok {
			all = append(all, variable{s.Function.Name, s.Function, s})
		}
		for _, b := range bindings(statement) {
			if name, ok := b.Target.(*ast.Identifier); ok {
				all = append(all, variable{name, b.Initializer, statement})
			}
		}
	}
	return all
}

func bindings(s ast.Statement) []*ast.Binding {
	switch s := s.(type) {
	case *ast.LexicalDeclaration:
		return s.List
	case *ast.VariableStatement:
		return s.List
	}
	return nil
}

func findVariable(body []ast.Statement, name string) (variable, bool) {
	for _, v := range variables(body) {
		if v.name.Name.String() == name {
			return v, true
		}
	}
	return variable{}, false
}

// parameters returns those of a function literal, and nil for any other expression.
func parameters(e ast.Expression) *ast.ParameterList {
	switch f := e.(type) {
	case *ast.FunctionLiteral:
		return f.ParameterList
	case *ast.ArrowFunctionLiteral:
		return f.ParameterList
	}
	return nil
}

// usedOutside reports whether any statement mentions v, besides its own and except.
func (v variable) usedOutside(body []ast.Statement, except ast.Statement) bool {
	return slices.ContainsFunc(body, func(s ast.Statement) bool {
		if s == except || s == v.statement && is[*ast.FunctionDeclaration](s) {
			return false
		}
		mentions := func(n ast.Node) bool {
			id, ok := n.(*ast.Identifier)
			return ok && id != v.name && id.Name == v.name.Name &&
				(s != v.statement || id.Idx < v.value.Idx0() || id.Idx >= v.value.Idx1())
		}
		return contains(s, mentions)
	})
}

// chooseEntry names the top-level variable to call or return as the script's result, or "" if the script needs none. It
// never picks a function that the script may call itself.
func chooseEntry(body []ast.Statement, exported string) (string, error) {
	body = withoutEmpty(body)
	if exported != "" {
		v, ok := findVariable(body, exported)
		if !ok {
			return "", nil
		}
		if is[*ast.Identifier](v.value) { // an alias
			if name, isFunction := uncalled(body, v.value, v.statement); isFunction {
				return name, nil
			}
		}
		if parameters(v.value) != nil && v.usedOutside(body, nil) {
			return "", nil
		}
		return exported, nil
	}
	if len(body) == 0 {
		return "", nil
	}
	if last, ok := body[len(body)-1].(*ast.ExpressionStatement); ok {
		name, _ := uncalled(body, last.Expression, last)
		return name, nil
	}
	return chooseDeclared(body)
}

// uncalled returns the name of the top-level function that e refers to, unless another statement also uses that function.
func uncalled(body []ast.Statement, e ast.Expression, statement ast.Statement) (name string, isFunction bool) {
	id, ok := e.(*ast.Identifier)
	if !ok {
		return "", false
	}
	v, _ := findVariable(body, id.Name.String())
	if isFunction = parameters(v.value) != nil; !isFunction || v.usedOutside(body, statement) {
		return "", isFunction
	}
	return id.Name.String(), true
}

// chooseDeclared picks the function to call in a script that only declares things.
func chooseDeclared(body []ast.Statement) (string, error) {
	if slices.ContainsFunc(body, isAction) {
		return "", nil
	}
	var unused []string
	for _, v := range variables(body) {
		list := parameters(v.value)
		if list == nil || v.usedOutside(body, nil) {
			continue
		}
		name := v.name.Name.String()
		if name == "main" {
			return name, nil
		}
		if !slices.ContainsFunc(list.List, needsCaller) || len(body) == 1 {
			unused = append(unused, name)
		}
	}
	switch {
	case len(unused) == 0 || slices.ContainsFunc(body, awaits):
		return "", nil
	case len(unused) == 1:
		return unused[0], nil
	}
	return "", syntaxError("the script declares "+strings.Join(unused, " and ")+", but calls none of them",
		"End it with a call, such as: return await "+unused[len(unused)-1]+"()")
}

// needsCaller reports whether a parameter marks its function as a helper, as in double(n).
func needsCaller(parameter *ast.Binding) bool {
	_, destructured := parameter.Target.(*ast.ObjectPattern)
	id, named := parameter.Target.(*ast.Identifier)
	return parameter.Initializer == nil && !destructured && (!named || !isGlobal(id.Name))
}

func isAction(s ast.Statement) bool {
	switch s := s.(type) {
	case *ast.FunctionDeclaration, *ast.ClassDeclaration, *ast.LexicalDeclaration, *ast.VariableStatement:
		return false
	case *ast.ExpressionStatement:
		return !is[*ast.StringLiteral](s.Expression) // a directive
	}
	return true
}

// awaits reports whether a declaration does work of its own, as in: const { id } = await f().
func awaits(s ast.Statement) bool {
	return slices.ContainsFunc(bindings(s), func(b *ast.Binding) bool {
		return parameters(b.Initializer) == nil && contains(b, is[*ast.AwaitExpression])
	})
}

func withoutEmpty(body []ast.Statement) []ast.Statement {
	for len(body) > 0 && is[*ast.EmptyStatement](body[len(body)-1]) {
		body = body[:len(body)-1]
	}
	return body
}
