// Package mcp serves MCP hosts, over HTTP and over a stream such as stdio.
//
// A host sees the tools of package toolset. Questions for a person leave as
// elicitations, and only their replies answer an approval: nothing that a model writes
// can. The package only translates: the rules of an execution are the engine's.
package mcp

import (
	"cmp"
	"context"
	"crypto/rand"
	"net/http"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/fermata/fermata/internal/api/toolset"
	"github.com/fermata/fermata/internal/auth"
	"github.com/fermata/fermata/internal/budget"
	"github.com/fermata/fermata/internal/engine"
	"github.com/fermata/fermata/internal/store/relay"
	"github.com/fermata/fermata/protocol"
)

// firstStateless is the revision from which hosts keep no session, and are asked in rounds.
const firstStateless = "2026-07-28"

// Options configure a [Server]. Engine, Tools, Identity, Accounts, Relay, Address and ExecutionPage are required.
type Options struct {
	Engine   *engine.Engine
	Tools    *toolset.Toolset
	Identity *auth.Authority
	Accounts Accounts
	Version  string
	Budget   *budget.Budget
	Relay    *relay.Exchange // reaches the sessions of other nodes

	// Address is the server's URL as the sender of a request reaches it. Without a request, it may be "".
	Address func(*http.Request) string
	// ApproveCommand is what a person at this machine types to approve an execution; default "fermata approve ID".
	ApproveCommand func(executionID string) string
	// ExecutionPage returns the URL where a person can approve an execution, or "" if the server has no address.
	ExecutionPage func(address, executionID string) string
	// NoForms treats every host as one that cannot ask its user.
	NoForms bool
	// Wait is how long a tool may take to reply; default 50s, as hosts commonly give up at 60.
	Wait time.Duration
}

// A Server answers MCP. It is safe for concurrent use.
type Server struct {
	options  Options
	protocol *mcp.Server
	web      http.Handler
	stateKey []byte

	openedLinks *lru.Cache[string, openedLink] // by execution and link
	replying    sync.RWMutex                   // read-locked by each call of a tool, until its reply has left
	open        context.Context                // ends with Drain
	drain       context.CancelFunc
	alive       context.Context // ends with Close
	end         context.CancelFunc
}

// New returns a server in front of an engine.
func New(options Options) *Server {
	options.Wait = cmp.Or(options.Wait, 50*time.Second)
	if options.ApproveCommand == nil {
		options.ApproveCommand = func(id string) string { return "fermata approve " + id }
	}
	s := &Server{options: options, stateKey: options.Identity.Key("mcp request state")}
	s.openedLinks, _ = lru.New[string, openedLink](maxOpenedLinks) // fails only if the size is 0
	s.open, s.drain = context.WithCancel(context.Background())
	s.alive, s.end = context.WithCancel(context.Background())
	s.protocol = mcp.NewServer(&mcp.Implementation{Name: "fermata", Title: "Fermata", Version: options.Version}, &mcp.ServerOptions{
		Instructions: toolset.Instructions,
		GetSessionID: func() string { return rand.Text() + "@" + options.Relay.Transport().Node() },
		// There are no prompts, but the SDK answers prompts/list, and what is answered must be declared.
		Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{}, Prompts: &mcp.PromptCapabilities{}},
		// Tool lists must not be cached across users, since the descriptions name the sources that this caller may use.
		SetCacheable: func(_ context.Context, _ mcp.Request, c *mcp.Cacheable) { c.CacheScope = "private" },
	})
	s.addTools()
	s.web = s.newWebHandler()
	relay.HandleHTTP(options.Relay, sessionService, func(w http.ResponseWriter, r *http.Request, from protocol.Caller) {
		s.serveHere(w, r, &auth.Principal{Caller: from})
	})
	return s
}

// Drain says that the engine is about to shut down. Requests then stop waiting for answers,
// and reply with the pause.
func (s *Server) Drain() { s.drain() }

// Close ends the sessions. Shut the engine down first, so that waiting requests have their replies.
func (s *Server) Close() {
	s.replying.Lock() // wait for replies in flight, which a closing session would drop
	sessions := s.protocol.Sessions()
	s.replying.Unlock()

	var closing sync.WaitGroup
	for session := range sessions {
		closing.Go(func() { _ = session.Close() }) // its host may have gone already
	}
	closing.Wait()
	s.end()
}

type callerKey struct{}

// callerOf returns who made an HTTP request, or who holds the stream.
func callerOf(ctx context.Context, request mcp.Request) protocol.Caller {
	found := ctx.Value(callerKey{})
	if extra := request.GetExtra(); extra != nil && extra.TokenInfo != nil {
		found = extra.TokenInfo.Extra[callerField] // prefer this: in a session, ctx has the first request's caller
	}
	caller, _ := found.(protocol.Caller)
	return caller
}
