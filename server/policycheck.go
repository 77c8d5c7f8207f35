package server

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/parser"

	"github.com/fermata/fermata/internal/catalog"
	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/policy"
	"github.com/fermata/fermata/internal/schema/spelling"
	"github.com/fermata/fermata/protocol"
)

// A nameCheck finds the names in a policy that match nothing. They are warnings, not
// errors, as a client may bring a source of its own.
type nameCheck struct {
	sources  []string
	tools    []*protocol.ToolDefinition
	warnings []string
}

// strayNames returns a warning for each name in p that is likely a misspelling.
func (p Policy) strayNames(tools *catalog.Catalog) []string {
	if len(p.Rules)+len(p.Sensitive)+len(p.Trust) == 0 {
		return nil
	}
	c := &nameCheck{sources: slices.Sorted(maps.Keys(tools.Sources()))}
	view := tools.View(protocol.Caller{}, nil)
	for _, source := range c.sources {
		for _, alias := range view.List(source) {
			if entry, ok := view.Resolve(source, alias); ok {
				c.tools = append(c.tools, &entry.ToolDefinition)
			}
		}
	}
	for i, rule := range p.Rules {
		c.checkRule(fmt.Sprint("policy rule ", i+1), rule)
	}
	c.checkTools("policy sensitive", p.Sensitive, c.tools)
	for i, pair := range p.Trust {
		for _, name := range []string{pair.From, pair.To} {
			if name != protocol.ClientNamespace && !slices.Contains(c.sources, name) {
				c.warn(fmt.Sprint("policy trust ", i+1), name, "is not a configured source", c.sources)
			}
		}
	}
	return c.warnings
}

func (c *nameCheck) checkRule(place string, rule Rule) {
	for _, pattern := range rule.Source {
		if pattern != protocol.ClientNamespace && len(matching(Rule{Source: []string{pattern}}, c.tools)) == 0 {
			c.warn(place, pattern, "matches no configured source", c.sources)
		}
	}
	tools := matching(Rule{Source: rule.Source}, c.tools)
	if len(rule.Source) > 0 && len(tools) == 0 || slices.Contains(rule.Source, protocol.ClientNamespace) {
		return // its tools are not ours to know
	}
	c.checkTools(place, rule.Tool, tools)
	if rule.When == "" {
		return
	}
	if accepted, known := acceptedArguments(matching(Rule{Tool: rule.Tool}, tools)); known {
		for _, name := range argumentsIn(rule.When) {
			if !slices.Contains(accepted, name) {
				c.warn(place, name, "is not an argument of any tool that the rule matches", accepted)
			}
		}
	}
}

func (c *nameCheck) checkTools(place string, patterns []string, tools []*protocol.ToolDefinition) {
	for _, pattern := range patterns {
		if strings.HasPrefix(pattern, protocol.ClientNamespace+".") || len(matching(Rule{Tool: []string{pattern}}, tools)) > 0 {
			continue
		}
		var names []string
		for _, tool := range tools {
			names = append(names, tool.FullName(), tool.Name)
		}
		c.warn(place, pattern, "matches no configured tool", names)
	}
}

func (c *nameCheck) warn(place, name, problem string, candidates []string) {
	warning := fmt.Sprintf("%s: %q %s", place, name, problem)
	if near := spelling.Nearest(name, candidates, 1); len(near) > 0 {
		warning += fmt.Sprintf("; did you mean %q?", near[0])
	}
	c.warnings = append(c.warnings, warning)
}

// matching returns the tools that a rule's patterns match, by asking what it would block.
func matching(rule Rule, tools []*protocol.ToolDefinition) []*protocol.ToolDefinition {
	rule.Action = Block
	probe, _ := Policy{Rules: []Rule{rule}}.compile() // any text is a pattern
	return slices.DeleteFunc(slices.Clone(tools), func(tool *protocol.ToolDefinition) bool { return !probe.Hides(policy.Use{Tool: tool}) })
}

// acceptedArguments reports false unless there are tools, and each lists what it takes.
func acceptedArguments(tools []*protocol.ToolDefinition) (names []string, known bool) {
	for _, tool := range tools {
		var input struct {
			Properties map[string]json.RawMessage `json:"properties"`
			Others     json.RawMessage            `json:"additionalProperties"`
		}
		if codec.Unmarshal(tool.InputSchema, &input) != nil || len(input.Properties) == 0 && string(input.Others) != "false" {
			return nil, false
		}
		names = slices.AppendSeq(names, maps.Keys(input.Properties))
	}
	slices.Sort(names)
	return slices.Compact(names), len(tools) > 0
}

// argumentNames collects the x of each args.x in a condition.
type argumentNames []string

func argumentsIn(condition string) (names argumentNames) {
	if tree, err := parser.Parse(condition); err == nil {
		ast.Walk(&tree.Node, &names)
	}
	return names
}

func (a *argumentNames) Visit(node *ast.Node) {
	member, ok := (*node).(*ast.MemberNode)
	if !ok {
		return
	}
	object, _ := member.Node.(*ast.IdentifierNode)
	name, _ := member.Property.(*ast.StringNode)
	if object != nil && object.Value == "args" && name != nil && !slices.Contains(*a, name.Value) {
		*a = append(*a, name.Value)
	}
}
