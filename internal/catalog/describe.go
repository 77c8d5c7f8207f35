package catalog

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/fermata/fermata/internal/catalog/typescript"
	"github.com/fermata/fermata/protocol"
)

// Describe declares tools, or whole sources, in TypeScript. learned, which may be nil, is asked
// by original full name for the observed schema of each tool that declares no output.
func (v View) Describe(ctx context.Context, params protocol.DescribeParams, learned func(fullName string) json.RawMessage) (*protocol.Declarations, error) {
	if err := params.Validate(); err != nil {
		return nil, err
	}
	needed := make([]string, len(params.Names))
	for i, name := range params.Names {
		needed[i], _, _ = v.split(name)
	}
	sources, err := v.loaded(ctx, needed...)
	if err != nil {
		return nil, err
	}
	chosen := map[*Entry]bool{}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(params.Names))) {
		entries, err := v.named(sources, name)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			chosen[entry] = true
		}
	}
	declared := make([]typescript.Source, len(sources))
	for i, s := range sources {
		declared[i].Name = s.alias
		for _, entry := range s.entries {
			if chosen[entry] {
				declared[i].Definitions = entry.Definitions
				declared[i].Tools = append(declared[i].Tools, entry.declaration(learned))
			}
		}
	}
	return &protocol.Declarations{TypeScript: typescript.Declare(declared)}, nil
}

func (e *Entry) declaration(learned func(fullName string) json.RawMessage) typescript.Tool {
	tool := typescript.Tool{Name: e.Alias, Description: e.Description, Operation: e.Metadata.Operation(), Input: e.InputSchema, Output: e.OutputSchema}
	if learned != nil && typescript.SaysNothing(e.OutputSchema) {
		if shape := learned(e.FullName()); shape != nil {
			tool.Output, tool.Observed = shape, true
		}
	}
	return tool
}

// split reads "shop", "shop.refund" or, as it stands in a script, "api.shop.refund".
func (v View) split(name string) (source, tool string, hasTool bool) {
	if rest, ok := strings.CutPrefix(name, "api."); ok && v.source("api") == nil {
		name = rest
	}
	return strings.Cut(name, ".")
}

// named returns the tool, or the tools of the source, that name stands for.
func (v View) named(sources []aliased, name string) ([]*Entry, error) {
	sourceName, toolName, hasTool := v.split(name)
	at := slices.IndexFunc(sources, func(s aliased) bool { return s.isCalled(sourceName) })
	if at < 0 {
		return nil, v.unknown(name)
	}
	s := sources[at]
	switch {
	case s.state == protocol.SourceLoading:
		return nil, protocol.Errorf(protocol.CodeToolUnreachable, "the source %s is still loading", s.alias).WithHint("Try again shortly.")
	case s.absent():
		return nil, protocol.Errorf(protocol.CodeToolUnreachable, "the source %s is down: %s", s.alias, s.failure).
			WithHint("It is being retried; try again later.")
	case !hasTool:
		return v.visible(s.source), nil
	}
	if entry, ok := s.tools.find(toolName); ok && v.shows(entry) {
		return []*Entry{entry}, nil
	}
	return nil, v.unknown(name)
}

// unknown suggests names from every source, since the source may be what is wrong or missing.
func (v View) unknown(name string) error {
	sourceName, toolName, hasTool := v.split(name)
	kind, nearest := "tool", []string(nil)
	if !hasTool {
		kind, toolName, nearest = "source or tool", sourceName, v.Nearest("", sourceName)
	}
	sources := v.sources()
	if at := slices.IndexFunc(sources, func(s aliased) bool { return s.isCalled(sourceName) }); at > 0 && v.showsSource(sources[at].source) {
		sources[0], sources[at] = sources[at], sources[0]
	}
	for _, s := range sources {
		for _, alias := range v.Nearest(s.alias, toolName) {
			nearest = append(nearest, s.alias+"."+alias)
		}
	}
	return notFound(kind, name, nearest[:min(len(nearest), maxSuggestions)])
}
