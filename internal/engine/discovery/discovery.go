// Package discovery shows a caller the tools that it may use: by name, by search, or as declarations.
//
// It joins the catalogue, the policy and each user's own tools. It calls no tool.
package discovery

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/fermata/fermata/internal/catalog"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/policy"
	"github.com/fermata/fermata/protocol"
)

// Shapes learns what tools return, apart for each user. Neither method blocks for long.
type Shapes interface {
	Observe(user, tool string, result json.RawMessage)
	// Schema returns nil if it knows nothing.
	Schema(user, tool string) json.RawMessage
}

// A Directory has what discovery needs of the server. It is safe for concurrent use.
type Directory struct {
	Policy atomic.Pointer[policy.Policy]
	Shapes Shapes // may be nil
	// Demand reports that someone is waiting for a source to load; "" means all sources. It must not block.
	Demand func(source string)
	// Personal returns nil for a source whose tools do not depend on the user's account.
	Personal func(source string) catalog.Personal
}

// A Viewer is a caller, with the tools that its client brought and the rules that its requests gave.
type Viewer struct {
	*Directory
	Catalog *catalog.Catalog
	Caller  protocol.Caller
	Rules   []*protocol.ToolRules

	rights policy.Rights // see [Viewer.In]
}

// In returns the viewer for a program with that scope. A saved script with rights also reaches the tools that its rights
// name. It gets none of the client's tools, which could impersonate a source that the script trusts.
func (v Viewer) In(scope *journal.Scope) Viewer {
	if scope.Reviewed() != "" {
		v.Catalog, v.rights = v.Catalog.WithoutClient(), scope.Allow
	}
	return v
}

// All returns every tool of each source that the viewer reaches even in part, including the tools that policy hides.
func (v Viewer) All() catalog.View { return v.Catalog.View(v.withWholeSources(), nil) }

func (v Viewer) withWholeSources() protocol.Caller {
	caller := v.Caller
	for _, tool := range v.reach() {
		if source, _, _ := strings.Cut(tool, "."); !caller.CanUse(source) {
			caller.Sources = append(slices.Clip(caller.Sources), source)
		}
	}
	return caller
}

// reach lists the sources and tools that the viewer is limited to. It is empty for all.
func (v Viewer) reach() []string {
	names := slices.Clip(v.Caller.Sources)
	for i := 0; len(names) > 0 && i < len(v.rights); i++ {
		names = append(names, v.rights[i].Tool)
	}
	return names
}

// KeyHas reports whether the caller's API key alone, without a saved script's rights, may call tool.
func (v Viewer) KeyHas(tool *catalog.Entry) bool {
	return tool.Handler == nil || v.Caller.CanCall(tool.FullName()) // a key does not limit the client's own tools
}

// Use is the viewer's use of a tool, for policy to judge.
func (v Viewer) Use(tool *catalog.Entry) policy.Use {
	return policy.Use{Tool: &tool.ToolDefinition, Alias: tool.Alias, Mode: tool.Approval, Caller: v.Caller, Rules: v.Rules}
}

// Tools is the catalogue as one viewer sees it, with nothing in it that policy blocks.
type Tools struct {
	catalog.View
	viewer Viewer
}

// A viewKey is equal for views that hide the same tools.
type viewKey struct {
	policy.Viewpoint
	scoped bool
	scope  string
	reach  string
}

// Tools returns what the viewer sees within a scope, which may be nil.
func (v Viewer) Tools(scope *journal.Scope) Tools {
	v = v.In(scope)
	rules := v.Policy.Load()
	key := viewKey{Viewpoint: rules.Viewpoint(v.Caller, v.Rules), scoped: scope.Narrows(), reach: strings.Join(v.reach(), "\x00")}
	if key.scoped {
		key.scope = strings.Join(scope.Tools, "\x00")
	}
	hidden := func(tool *catalog.Entry) bool {
		return rules.Hides(v.Use(tool)) || key.scoped && !scope.Has(tool.FullName()) ||
			key.reach != "" && !v.KeyHas(tool) && !v.rights.Name(&tool.ToolDefinition)
	}
	return Tools{v.Catalog.View(v.withWholeSources(), hidden).Keyed(key), v}
}

// Viewer returns whose tools these are.
func (t Tools) Viewer() Viewer { return t.viewer }

// Search is [catalog.View.Search], with the caller's own tools.
func (t Tools) Search(ctx context.Context, options protocol.SearchOptions) (*protocol.ToolPage, error) {
	return t.pageOf(ctx, func() (*protocol.ToolPage, error) { return t.View.Search(ctx, options) })
}

// Page is [catalog.View.Page], with the caller's own tools.
func (t Tools) Page(ctx context.Context, params protocol.ToolListParams) (*protocol.ToolPage, error) {
	return t.pageOf(ctx, func() (*protocol.ToolPage, error) { return t.View.Page(ctx, params) })
}

func (t Tools) pageOf(ctx context.Context, read func() (*protocol.ToolPage, error)) (*protocol.ToolPage, error) {
	page, whyMissing, err := withPersonal(ctx, t, read)
	if err != nil {
		return nil, err
	}
	for i, source := range page.Sources {
		if failure := whyMissing(source.Name); failure != nil && protocol.CodeOf(failure) != protocol.CodeNotLinked {
			page.Sources[i].State, page.Sources[i].Error = protocol.SourceDown, failure.Error()
		}
	}
	return page, nil
}

// Describe declares tools in TypeScript, with the shapes learned from the caller's results.
func (t Tools) Describe(ctx context.Context, params protocol.DescribeParams) (*protocol.Declarations, error) {
	declarations, whyMissing, err := withPersonal(ctx, t, func() (*protocol.Declarations, error) { return t.View.Describe(ctx, params, t.Learned) })
	for _, name := range params.Names {
		source, _, _ := strings.Cut(strings.TrimPrefix(name, "api."), ".")
		if err != nil && whyMissing(source) != nil {
			return nil, whyMissing(source)
		}
	}
	return declarations, err
}

// Learned returns the schema of a tool's results so far, for this caller, or nil.
func (t Tools) Learned(tool string) json.RawMessage {
	if t.viewer.Shapes == nil {
		return nil
	}
	return t.viewer.Shapes.Schema(t.viewer.Caller.User, tool)
}
