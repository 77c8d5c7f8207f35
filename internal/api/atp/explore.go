package atp

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/fermata/fermata/internal/catalog"
	"github.com/fermata/fermata/internal/catalog/typescript"
	"github.com/fermata/fermata/internal/engine"
	"github.com/fermata/fermata/protocol"
)

// A Kind is a kind of source. Each has its own place in the tree.
type Kind string

// The kinds of source.
const (
	Custom  Kind = "custom"  // /custom/<group>/<tool>
	MCP     Kind = "mcp"     // /mcp/<group>/<tool>
	OpenAPI Kind = "openapi" // /openapi/<group>/[<folder>/]<tool>
	GraphQL Kind = "graphql" // /<group>/<query or mutation>/<tool>
)

const (
	typeDirectory = "directory"
	typeFunction  = "function"
	maxNoteBytes  = 200
)

type directory struct {
	Type  string `json:"type"`
	Path  string `json:"path"`
	Items []item `json:"items"`
}

type item struct {
	Name        string `json:"name"`
	Type        string `json:"type"`
	Description string `json:"description,omitempty"`
}

type function struct {
	item
	Path         string          `json:"path"`
	Group        string          `json:"group"`
	Definition   string          `json:"definition"`
	InputSchema  json.RawMessage `json:"inputSchema,omitzero"`
	OutputSchema json.RawMessage `json:"outputSchema,omitzero"`
	TypeScript   string          `json:"typescript"` // includes the types that the other fields only name
}

func (c *call) explore() (any, error) {
	var request struct {
		Path      string              `json:"path"`
		ToolRules *protocol.ToolRules `json:"toolRules"`
	}
	if err := c.decodeIfAny(&request); err != nil {
		return nil, err
	}
	tools, groups, err := c.toolsAndGroups(request.ToolRules, nil)
	if err != nil {
		return nil, err
	}
	path := "/" + strings.Trim(request.Path, "/")
	for _, step := range strings.SplitN(path, "/", 4) { // groups may be truncated, so add any source that the path names
		if group, ok := tools.Source(step); ok && !slices.Contains(groups, group) {
			groups = append(groups, group)
		}
	}
	items := map[string]item{}
	var named *catalog.Entry
	for _, group := range groups {
		kind := c.KindOf(group)
		for _, alias := range tools.List(group) {
			tool, ok := tools.Resolve(group, alias)
			if !ok {
				continue
			}
			place := placeOf(tool, kind)
			if below, inside := strings.CutPrefix(place, strings.TrimSuffix(path, "/")+"/"); inside {
				listed := itemOf(tool, below)
				items[listed.Type+"/"+listed.Name] = listed
			} else if place == path {
				named = tool
			}
		}
	}
	if named != nil {
		return c.functionOf(tools, named, path)
	}
	if len(items) == 0 && path != "/" {
		return nil, protocol.Errorf(protocol.CodeNotFound, "there is nothing at %.200q", path).WithHint(`Start at "/", or search.`)
	}
	listing := directory{Type: typeDirectory, Path: path}
	for _, key := range slices.Sorted(maps.Keys(items)) { // directories come first
		listing.Items = append(listing.Items, items[key])
	}
	return listing, nil
}

// itemOf returns the entry of a directory through which a tool is reached, given its path below that directory.
func itemOf(tool *catalog.Entry, way string) item {
	if name, _, deeper := strings.Cut(way, "/"); deeper {
		return item{Name: name, Type: typeDirectory}
	}
	return item{Name: way, Type: typeFunction, Description: typescript.Abridge(tool.Description, maxNoteBytes)}
}

func (c *call) functionOf(tools engine.Tools, tool *catalog.Entry, path string) (any, error) {
	declared, err := tools.Describe(c.r.Context(), protocol.DescribeParams{Names: []string{tool.FullName()}})
	if err != nil {
		return nil, err
	}
	return function{
		item: item{Name: tool.Name, Type: typeFunction, Description: tool.Description},
		Path: path, Group: tool.Namespace, InputSchema: tool.InputSchema, OutputSchema: tool.OutputSchema,
		Definition: signature(tool) + ": Promise<" + typescript.Outline(tool.OutputSchema, tool.Definitions) + ">",
		TypeScript: declared.TypeScript,
	}, nil
}

// placeOf returns a tool's path in the tree. It uses the alias if the name has a slash or a space.
func placeOf(tool *catalog.Entry, kind Kind) string {
	group, name := strings.ReplaceAll(tool.Namespace, "/", "_"), tool.Name
	if strings.ContainsAny(name, "/ ") {
		name = tool.Alias
	}
	steps := []string{string(kind), group, name}
	switch {
	case kind == GraphQL && tool.Metadata.Operation() == protocol.Read:
		steps = []string{group, "query", name}
	case kind == GraphQL:
		steps = []string{group, "mutation", name}
	case kind == OpenAPI && folderOf(tool.Name) != "":
		steps = []string{string(kind), group, folderOf(tool.Name), name}
	}
	return "/" + strings.Join(steps, "/")
}

var (
	verbs = []string{"get", "list", "create", "update", "delete", "post", "put", "patch"}
	word  = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\p{Lu}*[\p{Ll}\p{Lo}\d]+|\p{Lu}+`) })
)

// folderOf derives a folder from an operation's name, as ATP's own server does: getPetById is in pet_by_id, repos_get in
// repos, and getPet in none.
func folderOf(name string) string {
	if words := word().FindAllString(name, -1); len(words) >= 3 && slices.Contains(verbs, strings.ToLower(words[0])) {
		return strings.ToLower(strings.Join(words[1:], "_"))
	}
	return name[:max(strings.IndexAny(name, "_-/"), 0)]
}
