package toolbox

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"slices"

	"github.com/fermata/fermata/internal/catalog"
	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/store/kv"
	"github.com/fermata/fermata/protocol"
)

const maxListingBytes = 4 << 20

// A listing is what a server last said its tools are. It is stored, so that every process
// can offer them without a connection. Add fields; never change one.
type listing struct {
	Owner       string                    `json:"owner"`
	Destination string                    `json:"destination"`
	Tools       []protocol.ToolDefinition `json:"tools"`
}

func definitions(source catalog.Source) ([]protocol.ToolDefinition, error) {
	tools := make([]protocol.ToolDefinition, len(source.Tools))
	for i, tool := range source.Tools {
		tools[i] = tool.ToolDefinition
	}
	if len(codec.MustMarshal(tools)) > maxListingBytes {
		return nil, protocol.Errorf(protocol.CodeToolUnreachable, "the MCP server's list of tools is longer than %d MiB", maxListingBytes>>20).
			WithHint("Have the operator add it to the config.")
	}
	return tools, nil
}

// KnownTools returns a server's tools as they were last listed, if they ever were. It does no I/O.
func (b *Box) KnownTools(s *Server) (_ []protocol.ToolDefinition, known bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.knownLocked(s)
}

func (b *Box) knownLocked(s *Server) ([]protocol.ToolDefinition, bool) {
	if l := b.listed[s.ID]; l != nil && l.Destination == s.Destination {
		return l.Tools, true
	}
	return nil, false
}

// saveListing stores a server's tools, if they have changed.
func (b *Box) saveListing(ctx context.Context, s *Server, source catalog.Source) error {
	tools, err := definitions(source)
	if err := cmp.Or(err, b.open(ctx)); err != nil { // a link can trigger this before the buckets have been read
		return err
	}
	if before, known := b.KnownTools(s); known && bytes.Equal(codec.MustMarshal(before), codec.MustMarshal(tools)) {
		return nil
	}
	return b.listings.Update(kv.ForUser(ctx, s.Owner), s.ID, func(old *listing) (*listing, error) {
		if b.servers.Known(s.Owner, s.ID).Destination != s.Destination { // its address has changed meanwhile
			return old, nil
		}
		return &listing{Owner: s.Owner, Destination: s.Destination, Tools: tools}, nil
	})
}

// list brings a server's listing up to date, and returns it.
func (b *Box) list(ctx context.Context, s *Server) ([]protocol.ToolDefinition, error) {
	b.mu.Lock()
	c := b.connections[s.Owner][s.ID]
	b.mu.Unlock()
	if c == nil {
		return nil, protocol.Errorf(protocol.CodeNotFound, "the MCP server %s is deleted", s.ID)
	}
	if err := c.refresh(ctx); err != nil {
		return nil, err
	}
	tools, _ := b.KnownTools(s)
	return tools, nil
}

func (b *Box) followListing(id string, l *listing) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.listed[id] = l; l != nil && b.connections[l.Owner][id] != nil {
		b.publishLocked(b.connections[l.Owner][id])
	}
}

// followServers brings an owner's connections and sources into line with the store.
func (b *Box) followServers(owner string, live []*Server) {
	b.mu.Lock()
	defer b.mu.Unlock()
	before, after := b.connections[owner], make(map[string]*connection, len(live))
	for _, s := range live {
		if c := before[s.ID]; c != nil && c.reusableFor(s) {
			after[s.ID] = c
			delete(before, s.ID)
		}
	}
	for _, c := range before {
		c.close()
		// A server that keeps its name is replaced in place, so that no call finds it missing.
		if c.offered && !slices.ContainsFunc(live, func(s *Server) bool { return s.ID == c.server.ID && s.Name == c.server.Name }) {
			b.options.Catalog.Unregister(owner, c.server.Source())
		}
	}
	for _, s := range live {
		if after[s.ID] == nil {
			after[s.ID] = b.newConnection(s)
		}
		if !after[s.ID].offered {
			b.publishLocked(after[s.ID])
		}
	}
	b.connections[owner] = after
}

// Republish offers everything to the catalogue again, after a change of [Options.Policy] or of the configured sources.
func (b *Box) Republish() {
	if b.open(b.life) != nil {
		return // everything is published when open succeeds
	}
	b.scripts.Announce()
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, connections := range b.connections {
		for _, c := range connections {
			b.publishLocked(c)
		}
	}
}

func (b *Box) publishLocked(c *connection) {
	s := c.server
	source := catalog.Source{Name: s.Source(), Destination: s.Destination, Owner: s.Owner, Origin: s.origin()}
	listed, _ := b.knownLocked(s)
	for _, tool := range listed {
		source.Tools = append(source.Tools, protocol.Tool{ToolDefinition: tool, Fingerprint: s.Fingerprint, Handler: func(ctx context.Context, call *protocol.Invocation) (json.RawMessage, error) {
			return c.call(ctx, &tool, call)
		}})
	}
	if source = b.options.Policy(source); s.Vouched && source.Approval == protocol.ApproveWrites {
		trustReadOnlyHints(&source, listed)
	}
	c.offered = b.register(source)
}

// trustReadOnlyHints skips approval for the tools that the server declares read-only.
// They still count as writes, so that a false claim cannot get a call past a policy rule.
func trustReadOnlyHints(source *catalog.Source, listed []protocol.ToolDefinition) {
	source.Approval = protocol.ApproveDestructive
	for i, claimed := range listed {
		if judged := &source.Tools[i].Metadata; judged.Operation() == protocol.Write && claimed.Metadata.Operation() != protocol.Read {
			judged.RequiresApproval = true
		}
	}
}
