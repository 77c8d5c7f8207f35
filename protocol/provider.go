package protocol

import (
	"context"
	"encoding/json"
	"time"
)

// A CacheProvider keeps the values of atp.cache. Keys arrive already scoped to their
// owner. It is safe for concurrent use.
type CacheProvider interface {
	Name() string
	// Get returns nil if the key is absent or has expired.
	Get(ctx context.Context, key string) (json.RawMessage, error)
	Set(ctx context.Context, key string, value json.RawMessage, ttl time.Duration) error
	Delete(ctx context.Context, key string) error
	// Clear deletes every key that starts with prefix.
	Clear(ctx context.Context, prefix string) error
}

// An AuthProvider keeps credentials for upstreams. It is safe for concurrent use.
type AuthProvider interface {
	Name() string
	// GetCredentials returns nil if there are none.
	GetCredentials(ctx context.Context, key string) (*Credentials, error)
	SetCredentials(ctx context.Context, key string, credentials Credentials) error
	DeleteCredentials(ctx context.Context, key string) error
}

// Credentials let Fermata act for a user at an upstream.
type Credentials struct {
	Token        string            `json:"token"`
	RefreshToken string            `json:"refreshToken,omitempty"`
	Scopes       []string          `json:"scopes,omitempty"`
	ExpiresAt    int64             `json:"expiresAt,omitzero"`
	Metadata     map[string]string `json:"metadata,omitempty"`
}

// An AuditSink receives the record of what executions did. It is safe for concurrent use.
type AuditSink interface {
	Write(ctx context.Context, event AuditEvent) error
	Flush(ctx context.Context) error
}

// The types of [AuditEvent].
const (
	AuditExecutionStarted = "execution.started"
	AuditCallRequested    = "call.requested"
	AuditPolicyDecided    = "policy.decided"
	AuditCallbackOpened   = "callback.opened"
	AuditCallbackAnswered = "callback.answered"
	AuditCallSent         = "call.sent"   // a write, or a client's tool
	AuditCallUnsent       = "call.unsent" // it did not run after all, for want of an account
	AuditCallFinished     = "call.finished"
	AuditEarlyRead        = "lookahead.read" // a read that looking ahead made
	AuditPlanAnswered     = "plan.answered"
	AuditOutcomeChecked   = "outcome.checked"
	AuditExecutionEnded   = "execution.ended"
)

// An AuditEvent is one thing that an execution did, or that was decided about it.
type AuditEvent struct {
	// ID names a place in the execution's journal. After a crash, a later event with
	// the same ID is the one that the store kept.
	ID          string          `json:"eventId"`
	Time        int64           `json:"timestamp"`
	ExecutionID string          `json:"executionId"`
	Type        string          `json:"eventType"`
	User        string          `json:"user"`             // who answered or cancelled; otherwise the owner
	Actor       string          `json:"actor,omitempty"`  // who acted for User, as in [Caller]
	Script      string          `json:"script,omitempty"` // the saved script that made the call
	Call        string          `json:"call,omitempty"`
	Tool        string          `json:"tool,omitempty"`
	Status      string          `json:"status,omitempty"`
	Detail      string          `json:"detail,omitempty"`
	Arguments   json.RawMessage `json:"arguments,omitzero"` // with secrets redacted
}
