package toolbox

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/fermata/fermata/internal/agent/resource"
	"github.com/fermata/fermata/internal/catalog"
	"github.com/fermata/fermata/internal/codec"
	mcpsource "github.com/fermata/fermata/internal/source/mcp"
	"github.com/fermata/fermata/protocol"
)

const (
	maxServersPerUser    = 100
	maxServerDescription = 1000 // characters
	maxServerBytes       = 64 << 10
	// listTimeout is how long a request waits for a server's tools.
	listTimeout = 10 * time.Second
)

// A Server is a remote MCP server, as it is stored. Add fields; never change one.
type Server struct {
	resource.Meta
	Description string          `json:"description,omitempty"`
	Metadata    json.RawMessage `json:"metadata,omitzero"`
	// Access is redacted once it is stored.
	Access Access `json:"access"`

	// The box sets the rest.

	Destination string `json:"destination"`
	Fingerprint string `json:"fingerprint,omitempty"`
	// SecretName names the stored credential that holds the unredacted Access, if that has a secret.
	SecretName string `json:"secretName,omitempty"`
	// Vouched means that the tools which the server declares read-only need no approval.
	// It is set if whoever chose the server's origin, and every later editor, may approve calls.
	Vouched bool `json:"vouched,omitzero"`
}

// Source is the server's name in the catalogue.
func (s *Server) Source() string { return strings.ReplaceAll(s.Name, ".", "-") }

func (s *Server) origin() string { return "mcp:" + s.ID }

// Servers returns the caller's MCP servers, oldest first.
func (b *Box) Servers(ctx context.Context, caller protocol.Caller) ([]*Server, error) {
	if err := b.open(ctx); err != nil {
		return nil, err
	}
	servers, err := b.servers.List(ctx, caller.User)
	return slices.DeleteFunc(servers, func(s *Server) bool { return !caller.CanUse(s.Source()) }), err
}

// Server returns one of [Box.Servers].
func (b *Box) Server(ctx context.Context, caller protocol.Caller, id string) (*Server, error) {
	if err := b.open(ctx); err != nil {
		return nil, err
	}
	s, err := b.servers.Get(ctx, caller.User, id)
	if err != nil {
		return nil, err
	}
	return s, mayUse(caller, s.Source())
}

// SaveServer stores a new server or, if s has an ID, replaces that one. It does not contact the server.
func (b *Box) SaveServer(ctx context.Context, caller protocol.Caller, s Server) (saved *Server, err error) {
	if err := b.open(ctx); err != nil {
		return nil, err
	}
	switch {
	case utf8.RuneCountInString(s.Description) > maxServerDescription:
		return nil, resource.Invalid("description", "is longer than %d characters", maxServerDescription)
	case len(s.Metadata)+len(codec.MustMarshal(s.Access)) > maxServerBytes:
		return nil, resource.About("body", protocol.CodeTooLarge, "the URL, authentication and metadata are longer than %d bytes", maxServerBytes)
	}
	var replaced string
	check := func(old, s *Server) error {
		if err := b.checkServer(ctx, caller, old, s); err != nil {
			return err
		}
		s.Vouched = caller.Can(protocol.PermissionApprove)
		if old != nil {
			replaced = old.SecretName
			// Editing a server that somebody else chose does not vouch for it.
			s.Vouched = s.Vouched && (old.Vouched || !sameOrigin(old.Access.URL, s.Access.URL))
		}
		return b.seal(ctx, old, s)
	}
	if s.ID == "" {
		saved, err = b.servers.Create(ctx, caller.User, &s, check)
	} else {
		saved, err = b.servers.Replace(ctx, caller.User, &s, check)
	}
	if err == nil && replaced != "" && replaced != saved.SecretName {
		if err := b.options.Credentials.DeleteCredentials(context.WithoutCancel(ctx), replaced); err != nil {
			b.options.Logger.Warn("cannot delete an MCP server's old secret", "id", saved.ID, "error", err)
		}
	}
	return saved, err
}

// DeleteServer withdraws a server until [Box.RestoreServer]. Calls in flight finish.
func (b *Box) DeleteServer(ctx context.Context, caller protocol.Caller, id string) (*Server, error) {
	if _, err := b.Server(ctx, caller, id); err != nil {
		return nil, err
	}
	return b.servers.Delete(ctx, caller.User, id)
}

// RestoreServer undoes [Box.DeleteServer].
func (b *Box) RestoreServer(ctx context.Context, caller protocol.Caller, id string) (*Server, error) {
	if err := b.open(ctx); err != nil {
		return nil, err
	}
	return b.servers.Restore(ctx, caller.User, id, func(old, s *Server) error { return b.checkServer(ctx, caller, old, s) })
}

// checkServer validates a server that is being created, replaced or restored.
func (b *Box) checkServer(ctx context.Context, caller protocol.Caller, old, s *Server) error {
	if old != nil && !caller.CanUse(old.Source()) {
		return mayUse(caller, old.Source())
	}
	live, err := b.servers.List(ctx, s.Owner)
	if err != nil {
		return err
	}
	b.options.Catalog.AwaitRestored(ctx)
	switch alias := catalog.Alias(s.Source()); {
	case alias == protocol.CustomSource || slices.Contains(b.options.Reserved, alias) || b.options.Catalog.Taken(s.Owner, s.Source(), s.origin()):
		return resource.About("name", protocol.CodeConflict, "api.%s is another source", alias).WithHint("Choose another name.")
	case len(live) >= maxServersPerUser && (old == nil || old.Deleted()):
		return protocol.Errorf(protocol.CodeConflict, "you have reached the limit of %d MCP servers", maxServersPerUser).WithHint("Delete one first.")
	}
	return mayUse(caller, s.Source())
}

// seal moves a server's secrets to the credentials. Changed secrets get a new name, so that a
// process with an older version of the server cannot send them to the old URL.
func (b *Box) seal(ctx context.Context, old, s *Server) error {
	var before Access
	if old != nil {
		var err error
		if before, err = b.unseal(ctx, old); err != nil && s.Access.isRedacted() {
			return err
		}
	}
	access, err := b.accept(s.Access, before)
	if err != nil {
		return err
	}
	s.Access, s.Destination, s.SecretName = access.shown(), access.destination(), ""
	s.Fingerprint = mcpsource.Fingerprint(b.optionsFor(s.Source(), access))
	switch {
	case !s.Access.isRedacted():
		return nil
	case access.equals(before):
		s.SecretName = old.SecretName
		return nil
	}
	s.SecretName = "mcps/" + s.ID + "/" + resource.NewID()
	return b.options.Credentials.SetCredentials(ctx, s.SecretName, protocol.Credentials{Token: string(codec.MustMarshal(access))})
}

func (a Access) equals(other Access) bool {
	return codec.Sorted(codec.MustMarshal(a)) == codec.Sorted(codec.MustMarshal(other))
}

func (b *Box) unseal(ctx context.Context, s *Server) (access Access, err error) {
	if s.SecretName == "" {
		return s.Access, nil
	}
	sealed, err := b.options.Credentials.GetCredentials(ctx, s.SecretName)
	if err != nil {
		return access, err
	}
	if sealed == nil || codec.UnmarshalStored([]byte(sealed.Token), &access) != nil {
		return Access{}, protocol.Errorf(protocol.CodeToolUnreachable, "the secrets of %s are no longer stored", s.Name).WithHint("Send them again with PUT /mcps/%s.", s.ID)
	}
	return access, nil
}

// ServerTools connects to one of the caller's servers if need be, and returns its tools.
func (b *Box) ServerTools(ctx context.Context, caller protocol.Caller, id string) ([]protocol.ToolDefinition, error) {
	s, err := b.Server(ctx, caller, id)
	if err != nil {
		return nil, err
	}
	return b.list(ctx, s)
}

// Try returns the tools of a server that is not stored, and keeps no session with it.
func (b *Box) Try(ctx context.Context, given Access) ([]protocol.ToolDefinition, error) {
	access, err := b.accept(given, Access{})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	trial, err := mcpsource.Connect(ctx, b.optionsFor("trial", access))
	if err != nil {
		return nil, unreachable(err)
	}
	defer trial.Close()
	return definitions(trial.Source())
}

// unreachable wraps a failure to connect. It drops the upstream's status and data, which would be mistaken for the call's.
func unreachable(err error) error {
	failure := protocol.AsError(err, "")
	return &protocol.Error{Code: protocol.CodeToolUnreachable, Message: "cannot connect to the MCP server: " + failure.Message, Hint: failure.Hint}
}
