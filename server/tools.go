package server

import (
	"context"

	"github.com/fermata/fermata/internal/config"
	"github.com/fermata/fermata/internal/source/configured"
	"github.com/fermata/fermata/internal/source/gotool"
	"github.com/fermata/fermata/protocol"
)

// Func makes a Go function a tool for [Config.Tools]. With the name "shop.refund", a
// script calls it as api.shop.refund({...}). The schemas come from In and Out.
//
// Unless metadata says read, it is a write: it runs at most once, and waits for approval
// unless metadata says SkipApproval. A destructive or sensitive call always waits.
func Func[In, Out any](fullName, description string, metadata protocol.ToolMetadata, fn func(context.Context, In) (Out, error)) protocol.Tool {
	return gotool.New(fullName, description, metadata, fn)
}

// Invocation tells a function given to [Func] about its call: who made it, in which
// execution, and with what idempotency key.
func Invocation(ctx context.Context) *protocol.Invocation { return gotool.Invocation(ctx) }

// Token returns the caller's access token, to a tool whose source is in [Config.ToolOAuth].
// It has the tool's required scopes. Keep it out of the tool's result.
func Token(ctx context.Context) string { return configured.Token(ctx) }

// ErrTokenRefused is a tool's promise that it did nothing, because its [Token] was refused.
// The tool is run once more with a refreshed token, or waits for its user to link again.
var ErrTokenRefused = configured.ErrTokenRefused

// Sources waits until each source has loaded or failed to, or ctx ends, and describes them.
func (s *Server) Sources(ctx context.Context) []protocol.SourceStatus {
	return s.tools.sources.Await(ctx)
}

// Reload takes the Sources, the Policy and the Registry of c, and nothing else of it. Executions
// carry on, and calls in flight finish. If it returns an error, nothing has changed.
func (s *Server) Reload(c Config) error {
	s.reloading.Lock()
	defer s.reloading.Unlock()
	plan, err := configured.Check(c, s.config.Tools)
	if err != nil {
		return err
	}
	s.secrets = config.Secrets(c, s.secrets)
	s.engine.SetSecrets(s.secrets)
	s.engine.SetPolicy(plan.Policy)
	if s.tools.sources.Apply(plan) {
		s.tools.services.Republish()
		s.tools.providers.Republish()
		s.tools.userTools.Republish()
	}
	s.triggers.Apply(plan.Scripts())
	return nil
}

// Services describes the services that have registered by WebSocket, connected or not.
func (s *Server) Services(ctx context.Context) ([]protocol.Service, error) {
	return s.tools.services.List(ctx)
}

// RemoveService forgets a service, frees its name and ends its connections. One that is
// still running can register again until its key is revoked.
func (s *Server) RemoveService(ctx context.Context, name string) error {
	_, err := s.tools.services.Remove(ctx, name)
	return err
}
