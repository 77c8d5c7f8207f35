package policy

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser"
	"github.com/expr-lang/expr/vm"
)

// facts are what a condition can see.
type facts struct {
	Args map[string]any `expr:"args"`
	Tool string         `expr:"tool"`
	User string         `expr:"user"`
	// Poll panics once the context has ended. Every predicate calls it, and expr recovers.
	Poll func() bool `expr:"$poll"`
	ctx  context.Context
	err  error
}

// A condition is a compiled `when`.
type condition struct {
	program *vm.Program
	// names are its string literals and property names, any of which may name an argument.
	names, foldedNames []string
	computesKeys       bool // so it may read any argument
}

func compileCondition(text string) (*condition, error) {
	program, err := expr.Compile(text, expr.Env(&facts{}), expr.AsBool(), expr.Patch(polling{}))
	if err != nil {
		return nil, fmt.Errorf("when: %w (write a condition such as args.amount > 100)", plain(err))
	}
	c := &condition{program: program}
	tree, _ := parser.Parse(text) // it has just compiled; the program's own tree is optimised
	ast.Walk(&tree.Node, c)
	return c, nil
}

// polling lets a condition be stopped. Predicates are its only loops.
type polling struct{}

// Visit makes a predicate poll first.
func (polling) Visit(node *ast.Node) {
	if predicate, ok := (*node).(*ast.PredicateNode); ok {
		poll := &ast.CallNode{Callee: &ast.IdentifierNode{Value: "$poll"}}
		predicate.Node = &ast.SequenceNode{Nodes: []ast.Node{poll, predicate.Node}}
	}
}

// Visit collects the condition's names.
func (c *condition) Visit(node *ast.Node) {
	switch node := (*node).(type) {
	case *ast.StringNode:
		c.names, c.foldedNames = append(c.names, node.Value), append(c.foldedNames, foldKey(node.Value))
	case *ast.BuiltinNode:
		c.computesKeys = c.computesKeys || node.Name == "get"
	case *ast.MemberNode:
		switch node.Property.(type) {
		case *ast.StringNode, *ast.IntegerNode:
		default:
			c.computesKeys = true
		}
	}
}

func newFacts(use Use, args json.RawMessage) *facts {
	f := &facts{Tool: use.Tool.FullName(), User: use.Caller.User, ctx: cmp.Or(use.Context, context.Background())}
	f.Poll = func() bool {
		if f.ctx.Err() != nil {
			panic(context.Cause(f.ctx))
		}
		return true
	}
	decoder := json.NewDecoder(bytes.NewReader(args))
	decoder.UseNumber()
	f.err = decoder.Decode(&f.Args)
	exactNumbers(f.Args)
	return f
}

// exactNumbers keeps whole numbers whole, so that long ids compare exactly.
func exactNumbers(value any) any {
	switch v := value.(type) {
	case map[string]any:
		for key, item := range v {
			v[key] = exactNumbers(item)
		}
	case []any:
		for i, item := range v {
			v[i] = exactNumbers(item)
		}
	case json.Number:
		if whole, err := v.Int64(); err == nil {
			return int(whole)
		}
		fraction, _ := v.Float64() // out of range is an infinity, which still compares
		return fraction
	}
	return value
}

// satisfy evaluates c. It fails if the result would differ for an upstream that reads keys leniently: see [foldKey].
func (f *facts) satisfy(c *condition) (bool, error) {
	if f.err != nil {
		return false, f.err
	}
	holds, err := c.run(f)
	if err != nil {
		return false, err
	}
	r := respeller{condition: c, ctx: f.ctx, folded: map[string]string{}, meant: map[string][]string{}}
	lenient := *f
	if lenient.Args, _ = r.respell(f.Args).(map[string]any); r.err != nil {
		return false, r.err
	}
	if r.changed != "" {
		if again, err := c.run(&lenient); err != nil || again != holds {
			return false, errors.New(r.changed)
		}
	}
	return holds, nil
}

func (c *condition) run(f *facts) (bool, error) {
	value, err := expr.Run(c.program, f)
	holds, _ := value.(bool)
	return holds, plain(err)
}

// plain drops the source line and caret that expr adds to its errors.
func plain(err error) error {
	if drawn, ok := errors.AsType[*file.Error](err); ok {
		return errors.New(drawn.Message)
	}
	return err
}
