package configured

import (
	"cmp"
	"context"

	"github.com/fermata/fermata/internal/budget/wait"
	"github.com/fermata/fermata/internal/catalog"
	"github.com/fermata/fermata/internal/config"
	a2asource "github.com/fermata/fermata/internal/source/a2a"
	"github.com/fermata/fermata/internal/source/graphql"
	"github.com/fermata/fermata/internal/source/openapi"
	"github.com/fermata/fermata/internal/source/scripts"
	"github.com/fermata/fermata/internal/source/supervisor"
)

// spec says how to load one of the plan's sources.
func (s *Sources) spec(plan *Plan, name string) (spec supervisor.Spec) {
	source := plan.Sources[name]
	switch {
	case source.Scripts != nil:
		spec = plan.scripts[name]
	case source.MCP != nil:
		spec = s.mcpSpec(name, source)
	case source.GraphQL != nil:
		spec = s.graphQLSpec(name, source)
	case source.A2A != "":
		spec = s.a2aSpec(name, source)
	default:
		spec = s.openAPISpec(name, source)
	}
	// The source is reloaded when its key changes, so the key omits the settings that Adjust can apply in place. Reads stays
	// in for OpenAPI and GraphQL, where it also decides how a request is sent.
	key := source
	key.Approval, key.ReadAhead = "", nil
	if source.OpenAPI == "" && source.GraphQL == nil {
		key.Reads = nil
	}
	spec.Name, spec.Key = name, []any{key, spec.Key}
	spec.Adjust = func(loaded catalog.Source) catalog.Source {
		loaded.Approval = approval(source)
		// Read-ahead is on by default for OpenAPI and GraphQL, whose reads have no side effects, so a wasted read is harmless.
		loaded.ReadAhead = *cmp.Or(source.ReadAhead, new(source.OpenAPI != "" || source.GraphQL != nil))
		loaded.Tools = s.filterTools(name, source.MCP, s.markReads(name, source.Reads, loaded.Tools))
		return loaded
	}
	return spec
}

// staticSpec is for a source that is read once, and keeps no connection.
func staticSpec(destination string, load func(context.Context) (catalog.Source, error)) supervisor.Spec {
	return supervisor.Spec{Destination: destination, Open: func(ctx context.Context, publisher supervisor.Publisher) (func(), error) {
		loaded, err := load(ctx)
		if err == nil {
			publisher.Publish(loaded)
		}
		return nil, err
	}}
}

func scriptsSpec(name string, saved map[string]config.Script) (supervisor.Spec, error) {
	source, codes, err := scripts.Read(name, saved)
	spec := staticSpec(source.Destination, func(context.Context) (catalog.Source, error) { return source, nil })
	spec.Key = codes
	return spec, err
}

func (s *Sources) openAPISpec(name string, source config.Source) supervisor.Spec {
	options := *config.OpenAPIOptions(&source)
	options.Name, options.Client, options.Logger = name, s.outbound, s.logger
	if cfg := source.Auth.OAuth; cfg != nil {
		options.OAuth = s.openAPIOAuth(name, *cfg)
	}
	return staticSpec(openapi.Destination(options), func(ctx context.Context) (catalog.Source, error) { return openapi.Load(ctx, options) })
}

func (s *Sources) graphQLSpec(name string, source config.Source) supervisor.Spec {
	options := *config.GraphQLOptions(&source)
	options.Name, options.Client, options.Logger = name, s.outbound, s.logger
	destination := graphql.Destination(options)
	return staticSpec(destination, func(ctx context.Context) (catalog.Source, error) {
		options.Accounts, options.Introspector = s.accountsAt(name, destination, source.Auth.OAuth)
		return graphql.Load(ctx, options)
	})
}

// a2aSpec publishes an agent's tools, and reports its health until it is disconnected.
func (s *Sources) a2aSpec(name string, source config.Source) supervisor.Spec {
	options := *config.A2AOptions(&source)
	options.Client = s.outbound
	return supervisor.Spec{Destination: options.Destination(), Open: func(ctx context.Context, publisher supervisor.Publisher) (func(), error) {
		options.Accounts, options.CardReader = s.accountsAt(name, options.Destination(), source.Auth.OAuth)
		remote, err := a2asource.New(options)
		if err != nil {
			return nil, err
		}
		card, err := remote.Card(ctx)
		if err != nil {
			return nil, err
		}
		publish := func(card *a2asource.Card) { publisher.Publish(remote.Source(name, card)) }
		publish(card)
		return wait.Spawn(func(ctx context.Context) { remote.Watch(ctx, card, publish, publisher.Fail) }), nil
	}}
}
