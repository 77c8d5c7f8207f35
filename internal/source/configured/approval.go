package configured

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/fermata/fermata/internal/catalog"
	"github.com/fermata/fermata/internal/config"
	"github.com/fermata/fermata/internal/policy"
	"github.com/fermata/fermata/protocol"
)

func approval(s config.Source) protocol.ApprovalMode {
	if s.Scripts != nil {
		return cmp.Or(s.Approval, protocol.ApproveNever) // policy checks each call that the script makes
	}
	return cmp.Or(s.Approval, protocol.ApproveWrites)
}

// mode encodes a source's default approval, its reads and its MCP tool filter as text. Paused executions store that text,
// so the format must not change.
func mode(s config.Source) string {
	lines := append([]string{string(approval(s))}, slices.Sorted(slices.Values(s.Reads))...)
	if m := s.MCP; m != nil && len(m.IncludeTools)+len(m.ExcludeTools) > 0 {
		lines = append(lines, fmt.Sprintf("only %q, not %q", m.IncludeTools, m.ExcludeTools))
	}
	return strings.Join(lines, "\n")
}

// markReads marks matching tools as reads. It matches original names only, since an alias can move to another tool.
func (s *Sources) markReads(source string, patterns []string, tools []protocol.Tool) []protocol.Tool {
	tools = slices.Clone(tools)
	for _, pattern := range patterns {
		matches, matched := policy.Matcher(pattern), false
		for i := range tools {
			if matches(tools[i].Name) {
				tools[i].Metadata.OperationType, matched = protocol.Read, true
			}
		}
		if !matched {
			s.logger.Warn("an entry of reads matches no tool's own name", "source", source, "entry", pattern)
		}
	}
	return tools
}

// registryMode is [mode] for registered sources. It is empty for the default settings.
func registryMode(r config.Registry) string {
	if registryApproval(r) == protocol.ApproveWrites && len(r.Reads) == 0 {
		return ""
	}
	return mode(config.Source{Approval: r.Approval, Reads: r.Reads})
}

func registryApproval(r config.Registry) protocol.ApprovalMode {
	return cmp.Or(r.Approval, protocol.ApproveWrites)
}

// classify makes a registered tool a read only if the config says so.
func (p *Plan) classify(tool *protocol.ToolDefinition) {
	switch {
	case len(p.registry.Reads) > 0 && p.registeredReads(policy.Use{Tool: tool}):
		tool.Metadata.OperationType = protocol.Read
	case tool.Metadata.OperationType != protocol.Destructive:
		tool.Metadata.OperationType = protocol.Write
	}
}

// UnderRegistryPolicy applies the present [config.Registry] to a source that has registered itself.
func (s *Sources) UnderRegistryPolicy(source catalog.Source) catalog.Source {
	p := s.Plan()
	source.Approval, source.Tools = registryApproval(p.registry), slices.Clone(source.Tools)
	for i := range source.Tools {
		source.Tools[i].Namespace = source.Name
		p.classify(&source.Tools[i].ToolDefinition)
	}
	return source
}

// Unasked reports whether policy lets the caller use a registered source's tools without approval, whatever their names.
func (s *Sources) Unasked(caller protocol.Caller, name string) bool {
	p, anything := s.Plan(), &protocol.ToolDefinition{Namespace: name, Name: policy.AnyTool}
	p.classify(anything)
	return p.Policy.Unasked(policy.Use{Tool: anything, Mode: registryApproval(p.registry), Caller: caller})
}
