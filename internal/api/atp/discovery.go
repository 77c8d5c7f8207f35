package atp

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/fermata/fermata/internal/api/httpapi"
	"github.com/fermata/fermata/internal/catalog"
	"github.com/fermata/fermata/internal/catalog/typescript"
	"github.com/fermata/fermata/internal/engine"
	"github.com/fermata/fermata/protocol"
)

func (c *call) info() (any, error) {
	limits := c.Engine.Limits()
	return map[string]any{
		"version":      version,
		"capabilities": map[string]bool{"execution": true, "search": true, "streaming": true, "llmCalls": true},
		"limits":       map[string]int64{"maxTimeout": limits.MaxTimeout.Milliseconds(), "maxMemory": limits.Memory, "maxLLMCalls": int64(limits.LLMCalls)},
	}, nil
}

// tools returns the tools that a script of this session would see, under these restrictions.
func (c *call) tools(given *protocol.ToolRules, groups []string) (engine.Tools, error) {
	rules, err := c.rules(given, groups)
	if err != nil {
		return engine.Tools{}, err
	}
	// Validate the rules as an execute request would.
	if err := (&protocol.ExecutionConfig{Code: "return", ToolRules: rules}).Validate(); err != nil {
		return engine.Tools{}, err
	}
	return c.Engine.Tools(c.who.Caller, c.who.Tools, rules)
}

// listIn reads a query parameter such as "a,b".
func (c *call) listIn(name string) []string {
	return strings.FieldsFunc(c.r.URL.Query().Get(name), func(r rune) bool { return r == ',' || r == ' ' })
}

func (c *call) definitions() (any, error) {
	tools, groups, err := c.toolsAndGroups(nil, c.listIn("apiGroups"))
	if err != nil {
		return nil, err
	}
	api := &protocol.Declarations{TypeScript: typescript.Declare(nil)}
	if len(groups) > 0 {
		if api, err = tools.Describe(c.r.Context(), protocol.DescribeParams{Names: groups}); err != nil {
			return nil, err
		}
	}
	return struct {
		TypeScript string   `json:"typescript"`
		Groups     []string `json:"apiGroups"`
		Version    string   `json:"version"`
		Guidance   string   `json:"guidance,omitempty"`
	}{typescript.Runtime(c.runtimeParts()...) + api.TypeScript, groups, version, c.who.Guidance}, nil
}

// runtimeParts lists the parts of atp.* to declare, omitting services that neither the session nor the server provides.
func (c *call) runtimeParts() []string {
	return slices.DeleteFunc(typescript.RuntimeParts(), func(part string) bool {
		kind := protocol.CallbackType(part)
		isService := protocol.ClientServices{HasLLM: true, HasApproval: true, HasEmbedding: true}.Has(kind)
		return isService && c.who.Services != nil && !c.who.Services.Has(kind) && !c.Engine.Answers(kind)
	})
}

func (c *call) runtime() (any, error) {
	parts, known := c.listIn("apis"), typescript.RuntimeParts()
	for _, part := range parts {
		if !slices.Contains(known, part) {
			return nil, invalid("there is no runtime API %.40q", part).WithHint("Choose from %s.", strings.Join(known, ", "))
		}
	}
	if len(parts) == 0 {
		parts = c.runtimeParts()
	}
	httpapi.Write(c.w, http.StatusOK, "text/plain; charset=utf-8", []byte(typescript.Runtime(parts...)))
	return nil, nil
}

type searchRequest struct {
	Query      *string             `json:"query"`
	Groups     []string            `json:"apiGroups"`
	MaxResults int                 `json:"maxResults"`
	ToolRules  *protocol.ToolRules `json:"toolRules"`
	// These are accepted but ignored: the server's config decides.
	UseEmbeddings  bool   `json:"useEmbeddings"`
	EmbeddingModel string `json:"embeddingModel"`
}

type searchResult struct {
	Group       string  `json:"apiGroup"`
	Function    string  `json:"functionName"`
	Description string  `json:"description"`
	Signature   string  `json:"signature"`
	Score       float64 `json:"relevanceScore"`
}

func (c *call) searchByBody() (any, error) {
	var request searchRequest
	if err := c.decode(&request); err != nil {
		return nil, err
	}
	return c.search(request)
}

func (c *call) searchByURL() (any, error) {
	query := c.r.URL.Query()
	request := searchRequest{Groups: c.listIn("apiGroups")}
	if query.Has("query") || query.Has("keyword") {
		request.Query = new(cmp.Or(query.Get("query"), query.Get("keyword")))
	}
	var err error
	if request.MaxResults, err = strconv.Atoi(cmp.Or(query.Get("maxResults"), "0")); err != nil {
		return nil, invalid("maxResults must be a whole number")
	}
	return c.search(request)
}

func (c *call) search(request searchRequest) (any, error) {
	if request.Query == nil {
		return nil, invalid("query is required")
	}
	tools, err := c.tools(request.ToolRules, request.Groups)
	if err != nil {
		return nil, err
	}
	page, err := tools.Search(c.r.Context(), protocol.SearchOptions{Query: *request.Query, Limit: min(request.MaxResults, protocol.MaxSearchResults)})
	if err != nil {
		return nil, err
	}
	var results []searchResult
	for _, found := range page.Tools {
		source, alias, _ := strings.Cut(found.Name, ".")
		if tool, ok := tools.Resolve(source, alias); ok { // unless a reload has just removed it
			results = append(results, searchResult{tool.Namespace, tool.Name, found.Description, signature(tool), found.Score})
		}
	}
	return map[string]any{"results": results}, nil
}

func signature(tool *catalog.Entry) string {
	return tool.Alias + "(" + typescript.Outline(tool.InputSchema, tool.Definitions) + ")"
}

// toolsAndGroups is [call.tools], and also names the sources that have tools to show, once they have loaded.
// The names are the original ones, not aliases.
func (c *call) toolsAndGroups(given *protocol.ToolRules, only []string) (tools engine.Tools, groups []string, err error) {
	if tools, err = c.tools(given, only); err != nil {
		return tools, nil, err
	}
	page, err := tools.Page(c.r.Context(), protocol.ToolListParams{Limit: 1})
	if err != nil {
		return tools, nil, err
	}
	for _, source := range page.Sources {
		if name, ok := tools.Source(source.Name); ok && source.Tools > 0 {
			groups = append(groups, name)
		}
	}
	return tools, groups, nil
}
