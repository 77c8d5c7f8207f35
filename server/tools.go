package server

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/fermata/fermata/internal/catalog"
	"github.com/fermata/fermata/internal/gotool"
	"github.com/fermata/fermata/internal/outbound"
	"github.com/fermata/fermata/internal/source/openapi"
	"github.com/fermata/fermata/protocol"
)

// Func makes a Go function a tool for [Config.Tools]. With the name "shop.refund", a
// script calls it as api.shop.refund({...}). The schemas come from In and Out.
//
// The call waits for approval if metadata says destructive, sensitive or requiresApproval.
// Unless metadata says read, it is a write, and runs at most once.
func Func[In, Out any](fullName, description string, metadata protocol.ToolMetadata, fn func(context.Context, In) (Out, error)) protocol.Tool {
	return gotool.New(fullName, description, metadata, fn)
}

// Invocation tells a function given to [Func] about its call: who made it, in which
// execution, and with what idempotency key.
func Invocation(ctx context.Context) *protocol.Invocation { return gotool.Invocation(ctx) }

func (s *Server) loadCatalog(ctx context.Context, config Config) (*catalog.Catalog, error) {
	tools := catalog.New()
	if err := addOwnTools(tools, config); err != nil {
		return nil, err
	}
	loading, ctx := errgroup.WithContext(ctx)
	for name, source := range config.Sources {
		loading.Go(func() error {
			loaded, err := s.loadSource(ctx, name, source)
			if err != nil {
				return err
			}
			return tools.Add(loaded)
		})
	}
	return tools, loading.Wait()
}

func (s *Server) loadSource(ctx context.Context, name string, source Source) (protocol.Source, error) {
	auth := source.Auth
	if err := auth.validate(); err != nil {
		return protocol.Source{}, fmt.Errorf("source %q: auth %w", name, err)
	}
	return openapi.Load(ctx, openapi.Options{
		Name:     name,
		Location: source.OpenAPI,
		BaseURL:  source.BaseURL,
		Auth: outbound.Auth{
			Bearer: auth.Bearer, Username: auth.Username, Password: auth.Password,
			APIKey: auth.APIKey, Header: auth.Header, Query: auth.Query,
		},
		Headers:  source.Headers,
		Approval: source.Approval,
		Client:   s.outbound,
		Logger:   s.logger,
	})
}

func addOwnTools(tools *catalog.Catalog, config Config) error {
	bySource := map[string][]protocol.Tool{}
	for _, tool := range config.Tools {
		_, taken := config.Sources[tool.Namespace]
		switch {
		case tool.Namespace == "":
			return fmt.Errorf("tool %q has no source; name it like \"shop.%s\"", tool.Name, tool.Name)
		case taken:
			return fmt.Errorf("tool %s is in a source that the config also defines; rename one of them", tool.FullName())
		case tool.Handler == nil:
			return fmt.Errorf("tool %s has no Handler", tool.FullName())
		}
		bySource[tool.Namespace] = append(bySource[tool.Namespace], tool)
	}
	for name, own := range bySource {
		// The destination keeps another program, with a source of the same name, from adopting ours.
		if err := tools.Add(protocol.Source{Name: name, Destination: "program " + config.Name, Tools: own}); err != nil {
			return err
		}
	}
	return nil
}
