package configured

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/fermata/fermata/internal/catalog"
	"github.com/fermata/fermata/internal/config"
	"github.com/fermata/fermata/internal/outbound"
	"github.com/fermata/fermata/internal/source/openapi"
	"github.com/fermata/fermata/internal/source/scripts"
	"github.com/fermata/fermata/protocol"
)

// Scripts returns the plan's saved scripts, by full name.
func (p *Plan) Scripts() map[string]config.Script {
	all := map[string]config.Script{}
	for name, source := range p.Sources {
		for tool, script := range source.Scripts {
			all[name+"."+tool] = script
		}
	}
	return all
}

// RightsMistakes returns, by script, the rights that name no tool of those that have loaded.
func (s *Sources) RightsMistakes() map[string][]error { return s.Plan().rightsMistakes(s.Catalog) }

func (p *Plan) rightsMistakes(tools *catalog.Catalog) map[string][]error {
	mistakes := map[string][]error{}
	for name, script := range p.Scripts() {
		for i, right := range script.Rights() {
			if err := scripts.CheckName(right, tools); err != nil {
				mistakes[name] = append(mistakes[name], fmt.Errorf("%s %w", cmp.Or(script.Allow[i].Place, "a right of "+name), err))
			}
		}
	}
	return mistakes
}

// checkRights checks the names in rights against locally defined tools. Names in a remote source are checked only after it
// loads, since that source's outage or changes must not stop this server from starting.
func (p *Plan) checkRights(own []protocol.Tool) error {
	named := map[string]bool{}
	for _, script := range p.Scripts() {
		for _, right := range script.Allow {
			source, _, _ := strings.Cut(right.Tool, ".")
			named[source] = true
		}
	}
	if len(named) == 0 {
		return nil
	}
	tools, ownBySource := catalog.New(), map[string][]protocol.Tool{}
	for name, source := range p.Sources {
		if tools.Expect(name, ""); named[name] {
			if local, err := readLocal(name, source); err == nil && local.Name != "" { // an error is reported when the source loads
				_ = tools.Add(local)
			}
		}
	}
	for _, tool := range own {
		ownBySource[tool.Namespace] = append(ownBySource[tool.Namespace], tool)
	}
	for name, list := range ownBySource {
		_ = tools.Add(catalog.Source{Name: name, Tools: list}) // a fault is reported when the server adds them
	}
	return errors.Join(InOrder(p.rightsMistakes(tools))...)
}

// InOrder flattens the result of [Sources.RightsMistakes], sorted by script name.
func InOrder(mistakes map[string][]error) (all []error) {
	for _, name := range slices.Sorted(maps.Keys(mistakes)) {
		all = append(all, mistakes[name]...)
	}
	return all
}

// readLocal reads the tools of a source that local files define. For any other source, the result has no name.
func readLocal(name string, source config.Source) (local catalog.Source, err error) {
	switch {
	case source.Scripts != nil:
		local, _, err = scripts.Read(name, source.Scripts)
	case source.OpenAPI != "" && !config.IsURL(source.OpenAPI):
		options := *config.OpenAPIOptions(&source)
		options.Name, options.Client, options.Logger = name, outbound.New(outbound.Options{}), slog.New(slog.DiscardHandler)
		defer options.Client.Close()
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second) // it may refer to other documents
		defer cancel()
		local, err = openapi.Load(ctx, options)
	}
	return local, err
}
