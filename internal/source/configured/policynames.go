package configured

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/parser"

	"github.com/fermata/fermata/internal/catalog"
	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/policy"
	"github.com/fermata/fermata/internal/schema/spelling"
	"github.com/fermata/fermata/protocol"
)

// CheckPolicyNames enables warnings about names in the policy that match nothing. The check runs whenever the sources have
// settled. Call it once registered sources are loaded, or their names would be reported too.
func (s *Sources) CheckPolicyNames() {
	s.checking.Store(true)
	s.checkPolicy()
}

// checkPolicy logs each warning once for a plan.
func (s *Sources) checkPolicy() {
	p := s.current.Load()
	if !s.settled.Load() || !s.checking.Load() {
		return
	}
	for _, mistake := range InOrder(s.RightsMistakes()) {
		if _, repeated := p.warned.LoadOrStore(mistake.Error(), true); !repeated && !s.config.Passive { // doctor reports these itself
			s.logger.Error(mistake.Error())
		}
	}
	if len(unmatchedNames(p.rules, s.Catalog)) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	s.Catalog.AwaitRestored(ctx)
	for _, warning := range unmatchedNames(p.rules, s.Catalog) {
		if _, repeated := p.warned.LoadOrStore(warning, true); !repeated {
			s.logger.Warn(warning)
		}
	}
}

// A nameCheck finds the names in a policy that match nothing. They are warnings, not
// errors, as a client may bring a source of its own.
type nameCheck struct {
	sources  []string
	absent   []string // the sources whose tools are not known
	tools    []*catalog.Entry
	warnings []string
}

// unmatchedNames returns a warning for each name in p that is likely a misspelling.
func unmatchedNames(p policy.Config, tools *catalog.Catalog) []string {
	if len(p.Rules)+len(p.Sensitive)+len(p.Trust) == 0 {
		return nil
	}
	configured := tools.Sources()
	c := &nameCheck{sources: slices.Sorted(maps.Keys(configured))}
	view := tools.View(protocol.Caller{}, nil)
	for _, alias := range view.List("") {
		name, _ := view.Source(alias)
		if _, known := configured[name]; !known {
			c.sources = append(c.sources, name)
		}
	}
	for _, source := range c.sources {
		_, open := view.Resolve(source, policy.AnyTool)
		if status, _ := tools.Status(source); status.State != protocol.SourceReady || open {
			c.absent = append(c.absent, source)
		}
		for _, alias := range append(view.List(source), protocol.FetchTool) {
			if entry, ok := view.Resolve(source, alias); ok {
				c.tools = append(c.tools, entry)
			}
		}
	}
	for i, rule := range p.Rules {
		c.checkRule(fmt.Sprint("policy rule ", i+1), rule)
	}
	c.checkTools("policy sensitive", p.Sensitive, c.tools, true)
	builtIn := []string{protocol.ClientNamespace, protocol.AgentsSource, policy.ModelSource(protocol.CallbackLLM), policy.ModelSource(protocol.CallbackEmbedding)}
	for i, pair := range p.Trust {
		for _, name := range []string{pair.From, pair.To} {
			if !slices.Contains(builtIn, name) && !slices.Contains(c.sources, name) {
				c.warn(fmt.Sprint("policy trust ", i+1), name, "is not a configured source", c.sources)
			}
		}
	}
	return c.warnings
}

func (c *nameCheck) checkRule(place string, rule policy.Rule) {
	for _, pattern := range rule.Source {
		if pattern != protocol.ClientNamespace && !policy.Matcher(pattern)(c.sources...) {
			c.warn(place, pattern, "matches no configured source", c.sources)
		}
	}
	inSource := policy.Matcher(rule.Source...)
	tools := slices.DeleteFunc(slices.Clone(c.tools), func(tool *catalog.Entry) bool { return !inSource(tool.Namespace) })
	if len(rule.Source) > 0 && len(tools) == 0 || slices.Contains(rule.Source, protocol.ClientNamespace) {
		return // the rule may be about tools that are not known here
	}
	restricting := rule.Action != policy.Allow
	c.checkTools(place, rule.Tool, tools, restricting)
	if rule.When == "" || len(c.absent) > 0 {
		return
	}
	if accepted, known := acceptedArguments(matching(tools, rule.Tool, restricting)); known {
		for _, name := range argumentsIn(rule.When) {
			if !slices.Contains(accepted, name) {
				c.warn(place, name, "is not an argument of any tool that the rule matches", accepted)
			}
		}
	}
}

func (c *nameCheck) checkTools(place string, patterns []string, tools []*catalog.Entry, restricting bool) {
	for _, pattern := range patterns {
		if c.mayNameUnknownTool(pattern) || len(matching(tools, []string{pattern}, restricting)) > 0 {
			continue
		}
		if aliased := matching(tools, []string{pattern}, true); len(aliased) > 0 {
			c.warn(place, pattern, fmt.Sprintf("is an alias, or a dotted name without its source, which an allow rule ignores; write %q", aliased[0].FullName()), nil)
			continue
		}
		var names []string
		for _, tool := range tools {
			names = append(names, useOf(tool).Names(restricting)...)
		}
		c.warn(place, pattern, "matches no configured tool", names)
	}
}

// mayNameUnknownTool reports whether pattern could be meant for a client, or for a source that is down.
func (c *nameCheck) mayNameUnknownTool(pattern string) bool {
	source, _, _ := strings.Cut(pattern, ".")
	inLoadedSource := slices.Contains(c.sources, source) && !slices.Contains(c.absent, source)
	return source == protocol.ClientNamespace || len(c.absent) > 0 && !inLoadedSource
}

func (c *nameCheck) warn(place, name, problem string, candidates []string) {
	warning := fmt.Sprintf("%s: %q %s", place, name, problem)
	if near := spelling.Nearest(name, candidates, 1); len(near) > 0 {
		warning += fmt.Sprintf("; did you mean %q?", near[0])
	}
	c.warnings = append(c.warnings, warning)
}

func useOf(tool *catalog.Entry) policy.Use {
	return policy.Use{Tool: &tool.ToolDefinition, Alias: tool.Alias}
}

// matching returns the tools with a name that matches any of the patterns, or all given none.
func matching(tools []*catalog.Entry, patterns []string, restricting bool) []*catalog.Entry {
	matches := policy.ToolMatcher(restricting, patterns...)
	return slices.DeleteFunc(slices.Clone(tools), func(tool *catalog.Entry) bool { return !matches(useOf(tool)) })
}

// acceptedArguments returns the tools' argument names. known is false if there are no tools, or a schema lists no arguments.
func acceptedArguments(tools []*catalog.Entry) (names []string, known bool) {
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
