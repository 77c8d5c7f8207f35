package configured

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/fermata/fermata/internal/auth/linked"
	"github.com/fermata/fermata/internal/config"
	"github.com/fermata/fermata/internal/outbound"
	"github.com/fermata/fermata/internal/policy"
	"github.com/fermata/fermata/internal/schema/spelling"
	mcpsource "github.com/fermata/fermata/internal/source/mcp"
	"github.com/fermata/fermata/internal/source/supervisor"
	"github.com/fermata/fermata/oauth"
	"github.com/fermata/fermata/protocol"
)

// lineageVariable holds hashes of the configs of a process's Fermata ancestors. A Fermata that finds its own config there
// was started by itself, and would otherwise recurse without end.
const lineageVariable = "FERMATA_STARTED_BY"

var errStartedItself = errors.New("this Fermata was started from the same config, so it starts no more processes; remove that entry")

func (s *Sources) mcpSpec(name string, source config.Source) supervisor.Spec {
	m, options := source.MCP, *config.MCPOptions(&source)
	options.Name, options.Client, options.Logger, options.Budget = name, s.outbound, s.logger, s.budget
	// Compute these before the lineage is added to Env, so that an approval does not depend on the lineage.
	options.Destination, options.Fingerprint = mcpsource.Destination(options), mcpsource.Fingerprint(options)
	lineage, own := os.Getenv(lineageVariable), fmt.Sprintf("%.6x;", sha256.Sum256([]byte(s.config.Name)))
	if m.Command != "" {
		options.Env = map[string]string{lineageVariable: lineage + own}
		maps.Copy(options.Env, m.Env)
		options.Processes = s.processes
	}
	return supervisor.Spec{Destination: options.Destination, Open: func(ctx context.Context, publisher supervisor.Publisher) (func(), error) {
		if m.Command != "" && strings.Contains(lineage, own) {
			return nil, errStartedItself
		}
		options.OnHealth = publisher.SetHealth
		pool, sharing := mcpsource.NewPool(options), mcpsource.Sharing{OneSession: m.Shared}
		if takesOAuth(source) {
			sharing = s.withMCPAccounts(sharing, source.Auth.OAuth, &options, pool)
		}
		if err := pool.Open(ctx, sharing); err != nil {
			return nil, err
		}
		if sharing.Linked != nil {
			publisher.Personalize(pool, pool.Obstacle())
		}
		pool.Show(publisher)
		return pool.Close, nil
	}}
}

// withMCPAccounts lets users link accounts at an MCP source. If no OAuth config is given, a user is asked to link only
// after the server refuses a request.
func (s *Sources) withMCPAccounts(sharing mcpsource.Sharing, given *oauth.Config, options *mcpsource.Options, pool *mcpsource.Pool) mcpsource.Sharing {
	cfg := *cmp.Or(given, &oauth.Config{})
	perUser := cfg.Flow != oauth.FlowClientCredentials
	address, _ := url.Parse(options.URL) // validated
	site := s.Accounts.AtServer(&linked.Source{
		Name: options.Name, Destination: options.Destination, Config: cfg, Changed: pool.Forget,
		Optional: given == nil || !perUser && !cfg.NamesIssuer(), // the issuer is then found from a 401 reply
	}, linked.Server{URL: address, Guarded: s.guardedFor(address), Challenge: func(ctx context.Context) (outbound.Challenge, error) {
		if !perUser {
			return outbound.Challenge{}, nil
		}
		return pool.Challenge(ctx)
	}})
	if sharing.Accounts = site; perUser {
		sharing.Linked, sharing.LinkFirst = site.Linked, given != nil
	}
	return sharing
}

// guardedFor returns a client for the URLs that an MCP server supplies. It may reach loopback addresses only if the server
// is itself local. The client need not be closed, as its idle connections expire.
func (s *Sources) guardedFor(server *url.URL) *outbound.Client {
	ip, _ := netip.ParseAddr(server.Hostname()) // a host name gives the zero Addr, which is not loopback
	local := ip.IsLoopback() || strings.EqualFold(server.Hostname(), "localhost")
	return outbound.New(outbound.Options{Guard: &outbound.Guard{Allow: s.config.Outbound.Allow, Loopback: func() bool { return local }}})
}

// filterTools applies IncludeTools and ExcludeTools. An exclusion that matches nothing is not an error, since a server's
// tools change. But if the exclusion looks like a typo of a tool's name, that tool is left out, to be safe.
func (s *Sources) filterTools(source string, m *config.MCP, tools []protocol.Tool) []protocol.Tool {
	if m == nil || len(m.IncludeTools)+len(m.ExcludeTools) == 0 {
		return tools
	}
	included, left := policy.Matcher(m.IncludeTools...), map[string]bool{}
	for _, pattern := range m.ExcludeTools {
		matches := policy.Matcher(pattern)
		found := slices.ContainsFunc(tools, func(tool protocol.Tool) bool { return matches(tool.Name) })
		for _, tool := range tools {
			switch {
			case matches(tool.Name):
				left[tool.Name] = true
			case !found && spelling.IsTypo(pattern, tool.Name):
				left[tool.Name] = true
				s.logger.Warn("an excluded tool's name seems misspelt, so the nearest is left out", "source", source, "entry", pattern, "tool", tool.Name)
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(tools), func(tool protocol.Tool) bool { return left[tool.Name] || !included(tool.Name) })
}
