// Package httpapi has what every HTTP API of the server shares: authentication, rate limits,
// bounds on bodies, replies and connections, the status of each error, and server-sent events.
//
// A handler behind a [Gate] reads and writes as usual, and all of it draws on its user's share
// of memory, under a deadline. The package knows no API's wire format.
package httpapi

import (
	"cmp"
	"net/http"

	"github.com/fermata/fermata/internal/auth"
	"github.com/fermata/fermata/internal/budget"
	"github.com/fermata/fermata/internal/budget/wait"
	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/protocol"
)

// A Gate admits requests. It is safe for concurrent use.
type Gate struct {
	Identity *auth.Authority
	Budget   *budget.Budget

	addresses wait.Limiters // see [Gate.CountUnauthenticated]
}

// NewGate returns a gate for the callers that authority knows.
func NewGate(authority *auth.Authority, memory *budget.Budget) *Gate {
	return &Gate{Identity: authority, Budget: memory, addresses: wait.NewLimiters(rememberedAddresses, addressRate, addressBurst)}
}

// A Route is a handler that needs a caller. Serve and Refuse are required.
type Route struct {
	// Serve handles the request, whose context ends if the caller's key does. If it returns an error, it must have written
	// nothing. See [Gate.Bound] for the body.
	Serve func(w http.ResponseWriter, r *http.Request, who *auth.Principal) error
	// Refuse writes the error in the API's own format. The headers that go with the status are set.
	Refuse func(w http.ResponseWriter, r *http.Request, status int, err *protocol.Error)
	// MaxBody is in bytes. Zero allows no body.
	MaxBody int64
	// Urgent reports whether a request answers or cancels something. See [auth.Authority.Admit].
	Urgent func(*http.Request) bool
	// Identify takes the place of [auth.Authority.FromHeader].
	Identify func(http.ResponseWriter, *http.Request) (*auth.Principal, error)
}

// Handler serves a route to the callers that have credentials and are within their limits.
func (g *Gate) Handler(route Route) http.Handler {
	if route.Identify == nil {
		route.Identify = func(_ http.ResponseWriter, r *http.Request) (*auth.Principal, error) {
			return g.Identity.FromHeader(r.Context(), r.Header)
		}
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if failure := protocol.AsError(g.serve(&route, w, r), protocol.CodeInternal); failure != nil {
			route.Refuse(w, r, Status(w.Header(), failure), failure)
		}
	})
}

func (g *Gate) serve(route *Route, w http.ResponseWriter, r *http.Request) error {
	who, err := route.Identify(w, r)
	if err != nil {
		return cmp.Or(g.CountUnauthenticated(w, r), err)
	}
	ctx, stop := who.While(r.Context())
	defer stop()
	r = r.WithContext(ctx)
	w, body := g.Bound(w, r, who.Caller.User, route.MaxBody)
	defer body.Close()
	r.Body = body
	leave, err := g.Admit(ConnOf(r), who, func() bool { return route.Urgent != nil && route.Urgent(r) })
	if err != nil {
		return err
	}
	defer leave()
	return route.Serve(w, r, who)
}

// Admit is [auth.Authority.Admit], but also refuses a request that is not urgent if [Gate.Charge] fails.
func (g *Gate) Admit(c *Conn, who *auth.Principal, urgent func() bool) (leave func(), err error) {
	if err := g.Charge(c, who.Caller.User); err != nil && !urgent() {
		return nil, err
	}
	return g.Identity.Admit(who, urgent)
}

// FromKey identifies a caller whose API key is somewhere other than in a header.
func (g *Gate) FromKey(key string, header http.Header) (*auth.Principal, error) {
	who, err := g.Identity.FromKey(key)
	if err != nil {
		return nil, err
	}
	return who.ActingAs(header)
}

// RefuseInJSON is the Refuse of a route whose errors are {"error": text, "code": code}.
func RefuseInJSON(w http.ResponseWriter, _ *http.Request, status int, err *protocol.Error) {
	w.Header().Set("Cache-Control", "no-store")
	WriteJSON(w, status, codec.MustMarshal(map[string]any{"error": err.Error(), "code": err.Code}))
}

// RefuseInText is the Refuse of a route whose errors are plain text.
func RefuseInText(w http.ResponseWriter, _ *http.Request, status int, err *protocol.Error) {
	http.Error(w, err.Error(), status)
}
