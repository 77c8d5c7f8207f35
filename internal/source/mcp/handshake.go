package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/protocol"
)

// statelessRevision has no sessions on the wire, and no requests from the server.
const statelessRevision = "2026-07-28"

// sessionRevisions are the MCP revisions that have sessions, newest first.
var sessionRevisions = []string{"2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"}

// draftRevision predates the first released revision, but some servers still report it.
const draftRevision = "2024-10-07"

// discoverTimeout is for old servers that ignore a method they do not know.
var discoverTimeout = 5 * time.Second

const (
	startTimeout = 2 * time.Minute // npx may have to install the server

	clientInfo         = `{"name":"fermata","version":"1"}`
	clientCapabilities = `{"elicitation":{"form":{},"url":{}},"sampling":{}}`
)

type serverCapabilities struct {
	Tools struct {
		ListChanged bool `json:"listChanged"`
	} `json:"tools"`
	Resources any `json:"resources"`
}

// UnmarshalJSON passes over a capability of the wrong type: PHP writes an empty object as [].
func (c *serverCapabilities) UnmarshalJSON(data []byte) error {
	type plain serverCapabilities
	_ = json.Unmarshal(data, (*plain)(c)) // Unmarshal still fills the fields that have the right type
	return nil
}

// handshake begins a session over the first transport and revision that the server speaks.
// The caller must release it.
func (c *Connection) handshake(ctx context.Context) (*session, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, startTimeout, errors.New("the server did not answer within two minutes"))
	defer cancel()
	if c.options.Command != "" {
		return c.options.Processes.run(ctx, c, c.beginProcess)
	}
	if c.options.Transport == transportSSE {
		return c.begin(ctx, openSSE, (*session).initialize)
	}
	s, err := c.begin(ctx, openStreamable, (*session).negotiate)
	if c.options.Transport == "" && slices.Contains([]int{http.StatusBadRequest, http.StatusNotFound, http.StatusMethodNotAllowed}, statusOf(err)) {
		if s, err := c.begin(ctx, openSSE, (*session).initialize); err == nil {
			return s, nil
		}
	}
	return s, err
}

func (c *Connection) beginProcess(ctx context.Context) (*session, error) {
	s, err := c.begin(ctx, startProcess, (*session).negotiate)
	if err != nil && ctx.Err() == nil {
		// Some old servers exit at any first message but initialize.
		return c.begin(ctx, startProcess, (*session).initialize)
	}
	return s, err
}

func (c *Connection) begin(ctx context.Context, open func(context.Context, *session) (transport, error), negotiate func(*session, context.Context) error) (*session, error) {
	s := newSession(c)
	var err error
	if s.transport, err = open(ctx, s); err != nil {
		s.end(err)
		return nil, err
	}
	c.workers.Go(func() {
		defer close(s.closed)
		s.transport.serve()
	})
	if err := negotiate(s, ctx); err != nil {
		s.end(err)
		<-s.closed
		failure := protocol.AsError(err, protocol.CodeToolUnreachable)
		if s.process != nil {
			failure = s.process.explain(failure)
		}
		return nil, failure
	}
	return s, nil
}

// negotiate agrees on a revision with the server, trying the stateless one first.
func (s *session) negotiate(ctx context.Context) error {
	probe, cancel := context.WithTimeout(ctx, discoverTimeout)
	defer cancel()
	first := s.discover(probe)
	if first == nil {
		return nil
	}
	// The server may still be stateless if discovery only timed out, or was refused for lack of an account.
	undecided := probe.Err() != nil || isDenial(first)
	err := s.initialize(ctx)
	if err == nil || !undecided || isDenial(err) {
		return err
	}
	if second := s.discover(ctx); second == nil || isDenial(second) {
		return second
	}
	return err
}

func (s *session) discover(ctx context.Context) error {
	var found struct {
		SupportedVersions []string           `json:"supportedVersions"`
		Capabilities      serverCapabilities `json:"capabilities"`
		Instructions      any                `json:"instructions"` // a wrong type is no reason to refuse a server
	}
	s.setRevision(statelessRevision)
	if err := s.query(ctx, methodDiscover, nil, &found); err != nil {
		return err
	}
	if !slices.Contains(found.SupportedVersions, statelessRevision) {
		return unknownRevision(found.SupportedVersions...)
	}
	s.capabilities = found.Capabilities
	s.instructions, _ = found.Instructions.(string)
	return nil
}

// initialize offers each revision in turn. A server should answer the first with one that it
// speaks, but many refuse it instead.
func (s *session) initialize(ctx context.Context) (first error) {
	for _, revision := range sessionRevisions {
		err := s.offer(ctx, revision)
		if err == nil || isDenial(err) {
			return err
		}
		if first = cmp.Or(first, err); !isRejection(err) {
			break
		}
	}
	return first
}

func (s *session) offer(ctx context.Context, revision string) error {
	var agreed struct {
		ProtocolVersion string             `json:"protocolVersion"`
		Capabilities    serverCapabilities `json:"capabilities"`
		Instructions    any                `json:"instructions"` // a wrong type is no reason to refuse a server
	}
	s.setRevision("")
	offer := object{
		{"protocolVersion", codec.MustMarshal(revision)},
		{"capabilities", []byte(clientCapabilities)},
		{"clientInfo", []byte(clientInfo)},
	}
	if err := s.query(ctx, methodInitialize, offer, &agreed); err != nil {
		return err
	}
	if !slices.Contains(sessionRevisions, agreed.ProtocolVersion) && agreed.ProtocolVersion != draftRevision {
		return unknownRevision(agreed.ProtocolVersion)
	}
	s.setRevision(agreed.ProtocolVersion)
	s.capabilities = agreed.Capabilities
	s.instructions, _ = agreed.Instructions.(string)
	return s.transport.send(ctx, &jsonrpc.Request{Method: "notifications/initialized"})
}

func unknownRevision(offered ...string) error {
	return protocol.Errorf(protocol.CodeToolUnreachable, "the server speaks MCP revision %.40q", offered).
		WithHint("Fermata speaks %s to %s.", sessionRevisions[len(sessionRevisions)-1], statelessRevision)
}

// isRejection reports whether the server read a request, and answered with a JSON-RPC error or 400.
func isRejection(err error) bool {
	failure := protocol.AsError(err, "")
	return failure.Status == http.StatusBadRequest || failure.Status == 0 && failure.Data != nil
}

func isDenial(err error) bool {
	return statusOf(err) == http.StatusUnauthorized || statusOf(err) == http.StatusForbidden
}

// statusOf returns the HTTP status of a refusal, or zero.
func statusOf(err error) int {
	if failure := protocol.AsError(err, ""); failure != nil {
		return failure.Status
	}
	return 0
}
