package compile

import (
	"reflect"

	"github.com/dop251/goja/ast"
)

// contains reports whether root, or any node under it, matches.
// The name after a dot is not visited, so it is never taken for a variable.
func contains(root ast.Node, match func(ast.Node) bool) bool {
	return search(reflect.ValueOf(root), match)
}

// declarationList repeats nodes that are elsewhere in the tree.
var declarationList = reflect.TypeFor[[]*ast.VariableDeclaration]()

// search uses reflection, as goja has no visitor.
func search(v reflect.Value, match func(ast.Node) bool) bool {
	switch v.Kind() {
	case reflect.Interface:
		return search(v.Elem(), match)
	case reflect.Pointer:
		switch node := v.Interface().(type) {
		case *ast.PropertyShort:
			return match(&node.Name) || search(v.Elem(), match)
		case ast.Node:
			return !v.IsNil() && (match(node) || search(v.Elem(), match))
		}
	case reflect.Struct:
		for i := range v.NumField() { //nolint:modernize // Fields also builds a StructField for each
			if search(v.Field(i), match) {
				return true
			}
		}
	case reflect.Slice:
		for i := 0; i < v.Len() && v.Type() != declarationList; i++ {
			if search(v.Index(i), match) {
				return true
			}
		}
	default:
	}
	return false
}
