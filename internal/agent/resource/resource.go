// Package resource keeps what users create by REST: agents, custom tools and MCP servers.
//
// Each is private to its owner, has a UUID and a name that no other live one of that owner
// has, and is deleted softly. Each owner's writes are serialised, across processes, so a check
// made during one still holds when it is stored. The package knows nothing of HTTP.
package resource

import (
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/protocol"
)

// Meta is what every resource has. A stored type embeds it.
type Meta struct {
	ID        string    `json:"id"`
	Owner     string    `json:"owner"`
	Name      string    `json:"name"`
	CreatedAt time.Time `json:"createdAt"`
	UpdatedAt time.Time `json:"updatedAt"`
	DeletedAt time.Time `json:"deletedAt,omitzero"`
}

func (m *Meta) meta() *Meta { return m }

// Deleted reports whether the resource is soft-deleted.
func (m *Meta) Deleted() bool { return !m.DeletedAt.IsZero() }

// NewID returns a UUID. Later ones sort after earlier ones.
func NewID() string { return uuid.Must(uuid.NewV7()).String() }

// ParseID returns a UUID in its usual spelling, or an error about field.
func ParseID(field, text string) (string, error) {
	id, err := uuid.Parse(text)
	if err != nil {
		return "", Invalid(field, "%.60q is not a UUID", text)
	}
	return id.String(), nil
}

// Invalid refuses a request for one of its fields, such as "agent_config.lm_name".
func Invalid(field, format string, args ...any) *protocol.Error {
	return About(field, protocol.CodeInvalidParams, format, args...)
}

// About is [Invalid] with any code. The error's Data has the field and the issue.
func About(field string, code protocol.Code, format string, args ...any) *protocol.Error {
	issue := fmt.Sprintf(format, args...)
	return &protocol.Error{Code: code, Message: field + ": " + issue, Data: codec.MustMarshal(map[string]string{"field": field, "issue": issue})}
}
