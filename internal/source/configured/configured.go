// Package configured keeps the catalogue in step with the config: its sources, a Go program's
// own tools, and the accounts that users link to either.
//
// [Check] finds a config's mistakes and changes nothing. [Sources.Apply] then cannot fail.
// A new kind of source gets a field in [config.Source], and a case in Sources.spec.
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
	"sync"
	"sync/atomic"

	"github.com/fermata/fermata/internal/auth/linked"
	"github.com/fermata/fermata/internal/budget"
	"github.com/fermata/fermata/internal/catalog"
	"github.com/fermata/fermata/internal/config"
	"github.com/fermata/fermata/internal/outbound"
	"github.com/fermata/fermata/internal/policy"
	mcpsource "github.com/fermata/fermata/internal/source/mcp"
	"github.com/fermata/fermata/internal/source/supervisor"
	"github.com/fermata/fermata/protocol"
)

// A Plan is the part of a config that can be reloaded, checked and ready to take effect.
type Plan struct {
	Sources map[string]config.Source
	Policy  *policy.Policy

	scripts         map[string]supervisor.Spec // for the sources of saved scripts, whose files Check has already read
	rules           policy.Config              // Policy before it was compiled
	registry        config.Registry
	registeredReads func(policy.Use) bool // registry.Reads, compiled
	warnings        []string
	warned          sync.Map // the warnings about the policy's names that have been logged
}

// Check reports every mistake in the sources and the policy. own holds the tools of the Go program that embeds the server.
func Check(c config.Config, own []protocol.Tool) (_ *Plan, err error) {
	p := &Plan{
		Sources: maps.Clone(c.Sources), scripts: map[string]supervisor.Spec{}, rules: c.Policy, warnings: c.Warnings,
		registry: c.Registry, registeredReads: policy.ToolMatcher(false, c.Registry.Reads...),
	}
	var mistakes []error
	modes := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(c.Sources)) {
		modes[name] = mode(c.Sources[name])
		mistakes = append(mistakes, p.checkSource(name, c.Sources[name], own))
	}
	p.Policy, err = policy.CompileWith(c.Policy, modes, registryMode(c.Registry))
	return p, errors.Join(append(mistakes, err, c.Registry.Approval.Validate(), p.checkRights(own))...)
}

func (p *Plan) checkSource(name string, source config.Source, own []protocol.Tool) error {
	if i := slices.IndexFunc(own, func(tool protocol.Tool) bool { return tool.Namespace == name }); i >= 0 {
		return fmt.Errorf("tool %s is in a source that the config also defines; rename one of them", own[i].FullName())
	}
	if name == "" || strings.Contains(name, ".") {
		return fmt.Errorf("source %q needs a name with no dot in it", name)
	}
	if err := source.Validate(); err != nil {
		return fmt.Errorf("source %q %w", name, err)
	}
	err := config.CheckFiles(&source)
	if source.Scripts != nil {
		p.scripts[name], err = scriptsSpec(name, source.Scripts)
	}
	if err != nil {
		return fmt.Errorf("source %q: %w", name, err)
	}
	return nil
}

// Options are what [Open] needs. All are required.
type Options struct {
	Config config.Config
	Client *outbound.Client
	Budget *budget.Budget
	// OAuth is for [Sources.Accounts]. Open fills in its Sources and Load.
	OAuth linked.Options
}

// Sources are the configured sources and the catalogue that they load into. They are safe for concurrent use.
type Sources struct {
	Catalog    *catalog.Catalog
	Supervisor *supervisor.Supervisor
	Accounts   *linked.Accounts

	config    config.Config // the config at startup; a reload does not change it
	logger    *slog.Logger
	outbound  *outbound.Client
	budget    *budget.Budget
	processes *mcpsource.ProcessLimit
	current   atomic.Pointer[Plan]

	// checkPolicy does nothing until the sources have settled and CheckPolicyNames has been called.
	settled, checking atomic.Bool
}

// Open adds the program's tools, and starts to load the plan's sources in the background.
func Open(plan *Plan, options Options) (*Sources, error) {
	c := options.Config
	s := &Sources{
		Catalog: catalog.New(), config: c, logger: c.Logger, outbound: options.Client, budget: options.Budget,
		processes: mcpsource.NewProcessLimit(cmp.Or(c.Limits.MCPProcesses, 64)),
	}
	s.current.Store(plan)
	s.Catalog.SetLogger(s.logger)
	s.Supervisor = supervisor.New(supervisor.Options{Catalog: s.Catalog, Logger: s.logger, Lazy: c.Passive, Settled: func() {
		s.settled.Store(true)
		s.checkPolicy()
	}})
	options.OAuth.Sources, options.OAuth.Load = s.Linkable, s.Load
	s.Accounts = linked.New(options.OAuth)
	if err := s.addOwnTools(); err != nil {
		s.Close()
		return nil, err
	}
	s.Apply(plan)
	return s, nil
}

// Close ends every connection to a source.
func (s *Sources) Close() {
	s.Accounts.Close()
	s.Supervisor.Close()
	s.Catalog.SetEmbedder(nil)
}

// Plan returns the plan in force.
func (s *Sources) Plan() *Plan { return s.current.Load() }

// Apply puts a plan in force; call it from one goroutine at a time. It reports whether registered sources must be
// published again, because their policy changed or the configured names that can shadow them did.
func (s *Sources) Apply(plan *Plan) (republish bool) {
	for _, warning := range plan.warnings {
		s.logger.Warn(warning)
	}
	var specs []supervisor.Spec
	names := slices.Sorted(maps.Keys(plan.Sources))
	for _, name := range names {
		specs = append(specs, s.spec(plan, name))
	}
	before := s.current.Swap(plan)
	s.Supervisor.Apply(specs)
	return registryMode(before.registry) != registryMode(plan.registry) || !slices.Equal(slices.Sorted(maps.Keys(before.Sources)), names)
}

// Load waits until one source has loaded or failed to, or ctx ends.
func (s *Sources) Load(ctx context.Context, source string) {
	s.Supervisor.Demand(source)
	s.Catalog.Await(ctx, source)
}

// Await waits until each source has loaded or failed to, or ctx ends, and describes them.
func (s *Sources) Await(ctx context.Context) (statuses []protocol.SourceStatus) {
	s.Supervisor.Demand("")
	for _, name := range slices.Sorted(maps.Keys(s.Catalog.Sources())) {
		if status := s.Catalog.Await(ctx, name); status.Name != "" {
			statuses = append(statuses, status)
		}
	}
	return statuses
}
