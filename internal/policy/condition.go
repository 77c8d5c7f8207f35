package policy

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/vm"
)

// facts are what a condition can see.
type facts struct {
	Args map[string]any `expr:"args"`
	Tool string         `expr:"tool"`
	User string         `expr:"user"`
	err  error
}

func compileCondition(text string) (*vm.Program, error) {
	program, err := expr.Compile(text, expr.Env(&facts{}), expr.AsBool())
	if err != nil {
		return nil, fmt.Errorf("when: %w (write a condition such as args.amount > 100)", plain(err))
	}
	return program, nil
}

func newFacts(use Use, args json.RawMessage) *facts {
	f := &facts{Tool: use.Tool.FullName(), User: use.Caller.User}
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

func (f *facts) satisfy(condition *vm.Program) (bool, error) {
	if f.err != nil {
		return false, f.err
	}
	value, err := expr.Run(condition, f)
	holds, _ := value.(bool)
	return holds, plain(err)
}

// plain drops the drawing that expr adds to its errors.
func plain(err error) error {
	if drawn, ok := errors.AsType[*file.Error](err); ok {
		return errors.New(drawn.Message)
	}
	return err
}
