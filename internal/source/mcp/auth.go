package mcp

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/fermata/fermata/internal/outbound"
	"github.com/fermata/fermata/internal/text/redact"
	"github.com/fermata/fermata/protocol"
)

// errUnlinked travels through the SDK's transports in place of a [protocol.LinkRequired].
var errUnlinked = &protocol.Error{Code: protocol.CodeToolUnreachable, Status: http.StatusUnauthorized, Message: "the server needs a linked account"}

// A requestAuth holds the account for a call's requests, and why the last request was not authorized. It travels in the
// context, since the SDK's transports pass on nothing else.
type requestAuth struct {
	account    outbound.Account // nil for anonymous requests
	execution  string           // the execution that pauses if an account link is needed
	unattended bool             // no user is waiting, so nobody can be asked to link an account

	needed  atomic.Pointer[protocol.LinkRequired]
	refused atomic.Pointer[outbound.Challenge] // the server's challenge to a request that had no token
}

type authKey struct{}

// authFor returns nil if the server takes no accounts.
func (s *Sharing) authFor(call *protocol.Invocation) *requestAuth {
	if s.Accounts == nil {
		return nil
	}
	return &requestAuth{account: s.Accounts.For(call, nil), execution: call.ExecutionID, unattended: s.Linked != nil && call.ExecutionID == ""}
}

// in returns a context that carries a, or ctx itself if a is nil.
func (a *requestAuth) in(ctx context.Context) context.Context {
	if a == nil {
		return ctx
	}
	return context.WithValue(ctx, authKey{}, a)
}

func authOf(ctx context.Context) *requestAuth {
	a, _ := ctx.Value(authKey{}).(*requestAuth)
	return a
}

// linkRequired returns nil unless the last request needed an account link.
func (a *requestAuth) linkRequired() *protocol.LinkRequired {
	if a == nil {
		return nil
	}
	return a.needed.Load()
}

// shares reports whether a failure under other's auth also applies to a. A missing account link is shared only within an
// execution, since linking resumes only the executions that asked for it.
func (a *requestAuth) shares(other *requestAuth) bool {
	switch {
	case a == other || a == nil || other == nil:
		return true
	case a.execution != other.execution:
		return other.linkRequired() == nil && other.refused.Load() == nil
	}
	a.needed.Store(other.linkRequired())
	return true
}

// A signer is the [outbound.Account] of one request.
type signer struct {
	*requestAuth
	secrets *secrets
}

func (s signer) Token(ctx context.Context) (string, error) {
	s.needed.Store(nil)
	s.refused.Store(nil)
	if s.account == nil {
		return "", nil
	}
	return s.note(s.account.Token(ctx))
}

func (s signer) Renew(ctx context.Context, refusal outbound.Refusal) (string, error) {
	if refusal.Token == "" && s.unattended {
		s.refused.Store(&refusal.Challenge)
		return "", nil
	}
	return s.note(s.account.Renew(ctx, refusal))
}

func (s signer) note(token string, err error) (string, error) {
	if needed, ok := errors.AsType[*protocol.LinkRequired](err); ok {
		s.needed.Store(needed)
		return "", errUnlinked
	}
	if err != nil {
		return "", protocol.AsError(err, protocol.CodeToolUnreachable)
	}
	s.secrets.addToken(token)
	return token, nil
}

// rememberedTokens is how many of an account's recent tokens are redacted from the server's replies.
const rememberedTokens = 4

// secrets are the credentials that a connection has sent, for redaction. They are safe for concurrent use.
type secrets struct {
	credentials, pathKeys []string

	adding  sync.Mutex
	current atomic.Pointer[redactors]
}

type redactors struct {
	tokens []string // the latest first
	// Errors are redacted of anything that may be secret, and results only of credentials.
	errors, results *redact.Redactor
}

func newSecrets(options *Options) *secrets {
	s := &secrets{credentials: options.Credentials(), pathKeys: redact.InPath(options.URL)}
	s.setTokens(nil)
	return s
}

func (s *secrets) fixed() []string { return slices.Concat(s.credentials, s.pathKeys) }

func (s *secrets) setTokens(tokens []string) {
	s.current.Store(&redactors{tokens, redact.New(append(s.fixed(), tokens...)), redact.New(slices.Concat(s.credentials, tokens))})
}

func (s *secrets) addToken(token string) {
	s.adding.Lock()
	defer s.adding.Unlock()
	if known := s.current.Load().tokens; token != "" && !slices.Contains(known, token) {
		s.setTokens(append([]string{token}, known[:min(len(known), rememberedTokens-1)]...))
	}
}

// lastToken is empty if none was ever sent.
func (s *secrets) lastToken() string {
	if tokens := s.current.Load().tokens; len(tokens) > 0 {
		return tokens[0]
	}
	return ""
}

func (s *secrets) inErrors() *redact.Redactor  { return s.current.Load().errors }
func (s *secrets) inResults() *redact.Redactor { return s.current.Load().results }
