package server

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/fermata/fermata/internal/auth/vault"
	"github.com/fermata/fermata/internal/model"
	"github.com/fermata/fermata/internal/source/configured"
	"github.com/fermata/fermata/internal/source/scripts"
	"github.com/fermata/fermata/internal/store"
	"github.com/fermata/fermata/sandbox"
)

// A Check is one thing that a server depends on. Detail describes it, unless there is an Err.
type Check struct {
	Name, Detail string
	Err          error
}

// Guards starts a worker, and reports which of the sandbox's protections hold on this machine.
func Guards() ([]sandbox.Guard, error) { return sandbox.Guards() }

// CheckStore reads all of a SQLite store for damage, and checks that the secret decrypts the stored credentials.
func (s *Server) CheckStore(ctx context.Context) []Check {
	checks := []Check{{Name: "store", Detail: "SQLite, with no damage"}}
	if s.config.Store != "" { // PostgreSQL, which New has already connected to
		checks[0].Detail = s.config.StoreName()
	} else if err := store.CheckFile(ctx, s.config.DataDir); err != nil {
		checks[0].Err = fmt.Errorf("%w; restore a backup", err)
	}
	if v, ok := s.storage.credentials.(*vault.Vault); ok {
		secret := Check{"secret", "the data folder's secret.key; keep a copy, as no backup holds it", v.Check(ctx)}
		if s.config.Secret != "" {
			secret.Detail = "from FERMATA_SECRET"
		}
		checks = append(checks, secret)
	}
	return checks
}

// CheckItems reads the stored keys, agents, registrations and the like. It returns a failed check for each that is damaged.
func (s *Server) CheckItems(ctx context.Context) (checks []Check) {
	damaged, err := s.storage.store.DamagedItems(ctx, vaultName)
	for _, item := range damaged {
		checks = append(checks, Check{Name: "stored item", Err: fmt.Errorf("%s is damaged, and is not used; restore a backup, or delete it with `fermata store discard-damaged`", item)})
	}
	if err != nil {
		checks = append(checks, Check{Name: "stored item", Err: err})
	}
	return checks
}

// CheckIssuers looks for the OAuth issuer of each source whose config names one.
func (s *Server) CheckIssuers(ctx context.Context) (checks []Check) {
	sources, linkable := s.tools.sources.Plan().Sources, s.tools.sources.Linkable()
	for _, name := range slices.Sorted(maps.Keys(sources)) {
		if sources[name].Auth.OAuth != nil && slices.Contains(linkable, name) {
			checks = append(checks, Check{"oauth " + name, "each user links an account", s.tools.sources.Accounts.CheckIssuer(ctx, name)})
		}
	}
	return checks
}

// CheckModels names the server's models. With ask it also has each chat model call a tool, and the
// embedding model embed a word, which their vendors charge for.
func (s *Server) CheckModels(ctx context.Context, ask bool) (checks []Check) {
	check := func(name string, client *model.Client, try func(context.Context) error) {
		switch {
		case client == nil:
		case ask:
			checks = append(checks, Check{name, client.String() + " answers", try(ctx)})
		default:
			checks = append(checks, Check{name, client.String() + ", not asked", nil})
		}
	}
	for _, offered := range offeredModels(s.config.Model) {
		if client, err := s.agentModel(offered, ""); err != nil {
			checks = append(checks, Check{Name: "chat model", Err: err})
		} else {
			check("chat model", client, client.Probe)
		}
	}
	check("embedding model", s.models.Embedding, func(ctx context.Context) error {
		_, err := s.models.Embedding.Embed(ctx, []string{"OK"})
		return err
	})
	return checks
}

// CheckScripts returns the saved scripts' syntax errors, and their rights that name no tool. It makes none of their calls.
func (s *Server) CheckScripts(ctx context.Context) (mistakes []error) {
	saved := s.tools.sources.Plan().Scripts()
	for _, name := range slices.Sorted(maps.Keys(saved)) {
		if err := scripts.CheckFile(ctx, s.pool, saved[name]); err != nil {
			mistakes = append(mistakes, fmt.Errorf("%s: %w", name, err))
		}
	}
	return append(mistakes, configured.InOrder(s.tools.sources.RightsMistakes())...)
}
