package console

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/fermata/fermata/internal/agent"
	"github.com/fermata/fermata/internal/api/httpapi"
	"github.com/fermata/fermata/internal/catalog"
	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/engine"
	"github.com/fermata/fermata/protocol"
)

const (
	toolsAPage     = 50
	maxCompletions = 5000
	// loadWait is short, as a page shows that a source is loading, and then refreshes itself.
	loadWait = 200 * time.Millisecond
)

// A Listing is a page of tools, with the state of their sources.
type Listing struct{ *protocol.ToolPage }

// Loading reports whether any source is still loading.
func (l Listing) Loading() bool {
	return slices.ContainsFunc(l.Sources, func(s protocol.SourceStatus) bool { return s.State == protocol.SourceLoading })
}

func (v *view) toolsSoFar() (engine.Tools, error) {
	tools, err := v.Engine.Tools(v.caller, nil, nil)
	tools.View = tools.Waiting(loadWait)
	return tools, err
}

type toolsPage struct {
	Listing
	Query, Source string
	Next          string
	Troubled      int // sources whose tools may be missing
}

func (v *view) tools() error {
	tools, err := v.toolsSoFar()
	if err != nil {
		return err
	}
	page := toolsPage{Query: strings.TrimSpace(v.query("q")), Source: v.query("source")}
	if page.Query != "" {
		page.ToolPage, err = tools.Search(v.ctx(), protocol.SearchOptions{Query: page.Query, Source: page.Source, Limit: toolsAPage})
	} else {
		page.ToolPage, err = tools.Page(v.ctx(), protocol.ToolListParams{Source: page.Source, Limit: toolsAPage, Cursor: v.query("cursor")})
	}
	if err != nil {
		return err
	}
	page.Next = v.nextPage(page.NextCursor)
	for _, source := range page.Sources {
		if source.State != protocol.SourceReady {
			page.Troubled++
		}
	}
	return v.show("tools", v.frame("tools", "Tools"), page)
}

// names serves the editor's completions: the sources or, given a source, its tools.
func (v *view) names() error {
	tools, err := v.toolsSoFar()
	if err != nil {
		return err
	}
	params, names := protocol.ToolListParams{Source: v.query("source"), Limit: protocol.MaxPageSize}, []protocol.ToolSummary{}
	for more := true; more && len(names) < maxCompletions; more = params.Cursor != "" {
		page, err := tools.Page(v.ctx(), params)
		if err != nil {
			return err
		}
		if params.Source == "" {
			for _, source := range page.Sources {
				names = append(names, protocol.ToolSummary{Name: source.Name})
			}
			break
		}
		names, params.Cursor = append(names, page.Tools...), page.NextCursor
	}
	httpapi.Write(v.w, http.StatusOK, "application/json", codec.MustMarshal(names))
	return nil
}

type toolPage struct {
	Name     string
	Types    []Line
	Callable bool
}

// tool shows the TypeScript declarations of a tool, or of a whole source.
func (v *view) tool() error {
	tools, err := v.Engine.Tools(v.caller, nil, nil)
	if err != nil {
		return err
	}
	name := v.r.PathValue("name")
	declared, err := tools.Describe(v.ctx(), protocol.DescribeParams{Names: []string{name}})
	if err != nil {
		return err
	}
	return v.show("tool", v.frame("tools", name), toolPage{name, linesOf(declared.TypeScript, 0), isToolName(name)})
}

type sourcesPage struct {
	Listing
	Agents        []*agent.Agent
	Services      []protocol.Service
	Providers     []protocol.ProviderInfo
	MoreProviders string
	// Unavailable has the status, by alias, of each service that cannot take calls. Such a service's tools are still listed.
	Unavailable map[string]string
}

func (v *view) sources() error {
	tools, err := v.toolsSoFar()
	if err != nil {
		return err
	}
	var page sourcesPage
	if page.ToolPage, err = tools.Page(v.ctx(), protocol.ToolListParams{Limit: 1}); err != nil {
		return err
	}
	if page.Agents, err = v.Agents(v.ctx(), v.caller); err != nil {
		return err
	}
	services, err := v.Services(v.ctx())
	if err != nil {
		return err
	}
	page.Unavailable = map[string]string{}
	for _, service := range services {
		if service.Status != "online" && service.Status != "busy" {
			page.Unavailable[catalog.Alias(service.Name)] = service.Status
		}
	}
	if v.caller.Can(protocol.PermissionAdmin) {
		page.Services = services
		providers, err := v.Providers(v.ctx(), v.caller, &protocol.ListProvidersParams{Cursor: v.query("cursor")})
		if err != nil {
			return err
		}
		page.Providers, page.MoreProviders = providers.Providers, v.nextPage(providers.NextCursor)
	}
	return v.show("sources", v.frame("tools", "Sources"), page)
}

func (v *view) retry() error {
	tools, err := v.toolsSoFar()
	if err != nil {
		return err
	}
	source, _ := tools.Status(v.field("source")) // the form has the source's alias, and we need its name
	if err := v.Engine.RetrySource(v.caller, source.Name); err != nil {
		return err
	}
	return v.goBack("retried")
}
