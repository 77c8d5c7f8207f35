package policy

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/fermata/fermata/protocol"
)

// Rights are what a saved script may call unasked.
type Rights []protocol.Right

// conditions caches the compiled conditions of rights, by text. Rights come from journals, so they cannot be compiled ahead.
var conditions, _ = lru.New[string, *condition](4096) // fails only if the size is 0

// CheckToolPattern checks a pattern of one source's tools. The error's text is meant to follow the config key's name.
func CheckToolPattern(pattern string) error {
	if source, tool, _ := strings.Cut(pattern, "."); source == "" || tool == "" || strings.Contains(source, "*") {
		return errors.New("must name one source and its tools, such as shop.refund or shop.get*")
	}
	return nil
}

// CheckRight is [CheckToolPattern] for a right and its condition.
func CheckRight(right protocol.Right) error {
	if err := CheckToolPattern(right.Tool); err != nil || right.When == "" {
		return err
	}
	if err := CheckCondition(right.When); err != nil {
		return fmt.Errorf("has a when that %w", err)
	}
	return nil
}

// Name reports whether any right is for the tool, whatever its condition. An alias does not count.
func (rights Rights) Name(tool *protocol.ToolDefinition) bool {
	return slices.ContainsFunc(rights, func(r protocol.Right) bool { return isFor(r, tool) })
}

// Cover reports whether any right is for the call. A condition that cannot be judged does not hold.
func (rights Rights) Cover(use Use, args json.RawMessage) bool {
	return slices.ContainsFunc(rights, func(r protocol.Right) bool {
		return isFor(r, use.Tool) && (r.When == "" || holds(r.When, use, args))
	})
}

func isFor(r protocol.Right, tool *protocol.ToolDefinition) bool {
	source, name, _ := strings.Cut(r.Tool, ".")
	return source == tool.Namespace && pattern(strings.Split(name, "*")).match(tool.Name)
}

func holds(when string, use Use, args json.RawMessage) bool {
	compiled, known := conditions.Get(when)
	if !known {
		var err error
		if compiled, err = compileCondition(when); err != nil {
			return false
		}
		conditions.Add(when, compiled)
	}
	satisfied, err := newFacts(use, args).satisfy(compiled)
	return satisfied && err == nil
}
