package compile

import (
	"reflect"

	"github.com/dop251/goja/ast"
)

// contains reports whether root, or any node under it, matches.
func contains(root ast.Node, match func(ast.Node) bool) (found bool) {
	walk(root, func(node ast.Node) bool {
		found = found || match(node)
		return !found
	})
	return found
}

func is[T ast.Node](node ast.Node) bool {
	_, ok := node.(T)
	return ok
}

// walk visits root and, wherever enter returns true, the nodes under it.
// The name after a dot is not visited, so it is never taken for a variable.
func walk(root ast.Node, enter func(ast.Node) bool) { descend(reflect.ValueOf(root), enter) }

// declarationList repeats nodes that are elsewhere in the tree.
var declarationList = reflect.TypeFor[[]*ast.VariableDeclaration]()

// descend uses reflection, as goja has no visitor.
func descend(v reflect.Value, enter func(ast.Node) bool) {
	switch v.Kind() {
	case reflect.Interface:
		descend(v.Elem(), enter)
	case reflect.Pointer:
		switch node := v.Interface().(type) {
		case *ast.PropertyShort:
			enter(&node.Name)
			descend(v.Elem(), enter)
		case ast.Node:
			if !v.IsNil() && enter(node) {
				descend(v.Elem(), enter)
			}
		}
	case reflect.Struct:
		for i := range v.NumField() { //nolint:modernize // Fields also builds a StructField for each
			descend(v.Field(i), enter)
		}
	case reflect.Slice:
		for i := 0; i < v.Len() && v.Type() != declarationList; i++ {
			descend(v.Index(i), enter)
		}
	default:
	}
}
