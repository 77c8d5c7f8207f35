// Package registry serves provider agents and their consumers over HTTP, in the
// wire format of the Automata Registry, whose SDKs connect by changing one URL.
//
// Those SDKs can send no credential of ours, so an API key travels in the path:
// /registry/{key}/. It is checked on every request, and reaches no log and no error.
// The package only translates; the providers package keeps the agents.
package registry

import (
	"io"
	"log/slog"
	"net/http"
	"time"

	"golang.org/x/time/rate"

	"github.com/fermata/fermata/internal/api/httpapi"
	"github.com/fermata/fermata/internal/auth"
	"github.com/fermata/fermata/internal/budget/wait"
	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/engine"
	"github.com/fermata/fermata/internal/source/providers"
	"github.com/fermata/fermata/protocol"
)

const (
	maxBodyBytes  = 256 << 10
	registerRoute = "POST /registry/{key}/register"
)

// Options configure a [Server]. All are required.
type Options struct {
	Agents *providers.Registry
	Engine *engine.Engine
	*httpapi.Gate
	// Unasked reports whether policy lets a caller run any task of a source without approval, as an execution key would.
	Unasked func(caller protocol.Caller, source string) bool
	Logger  *slog.Logger
}

// A Server answers the requests under /registry/. It is safe for concurrent use.
type Server struct {
	Options
	routes *http.ServeMux
	raters wait.Limiters // by user
}

// A request is one whose key has been checked.
type request struct {
	*http.Request
	caller protocol.Caller
}

// New returns a server in front of a registry.
func New(options Options) *Server {
	s := &Server{Options: options, routes: http.NewServeMux()}
	s.raters = wait.NewLimiters(rememberedRaters, rate.Every(time.Minute/feedbacksAMinute), feedbacksAMinute)
	s.handle("GET /registry/{key}/health", s.health)
	s.handle("POST /registry/{key}/auth/token", s.token)
	s.handle(registerRoute, s.register)
	s.handle("POST /registry/{key}/search", s.search)
	s.handle("POST /registry/{key}/feedback", s.feedback)
	s.handle("GET /registry/{key}/agents/{id}/health", s.agentHealth)
	s.routes.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		httpapi.RefuseInJSON(w, r, http.StatusNotFound, protocol.Errorf(protocol.CodeNotFound, "there is no such route").
			WithHint("The registry's URL is /registry/KEY. It takes POST auth/token, register, search and feedback, and GET agents/ID/health."))
	})
	return s
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.routes.ServeHTTP(w, r) }

func (s *Server) handle(pattern string, serve func(request) (any, error)) {
	s.routes.Handle(pattern, s.Handler(httpapi.Route{
		MaxBody:  maxBodyBytes,
		Identify: s.identify,
		Serve: func(w http.ResponseWriter, r *http.Request, who *auth.Principal) error {
			result, err := serve(request{r, who.Caller})
			if err == nil {
				w.Header().Set("Cache-Control", "no-store")
				httpapi.WriteJSON(w, http.StatusOK, codec.MustMarshal(result))
			}
			return err
		},
		Refuse: func(w http.ResponseWriter, r *http.Request, status int, err *protocol.Error) {
			// Log the refusal, since the original provider SDK hides it from its user.
			if (r.Header.Get(secretHeader) != "" || pattern == registerRoute) && err.Code != protocol.CodeRateLimited {
				s.Logger.Warn("a provider agent was refused", "from", r.RemoteAddr, "error", err)
			}
			httpapi.RefuseInJSON(w, r, status, err)
		},
	}))
}

func (s *Server) identify(_ http.ResponseWriter, r *http.Request) (*auth.Principal, error) {
	who, err := s.FromKey(r.PathValue("key"), r.Header)
	if protocol.CodeOf(err) == protocol.CodeUnauthenticated {
		return nil, protocol.AsError(err, "").WithHint("The registry's URL ends in an API key: /registry/KEY.")
	}
	return who, err
}

func (s *Server) health(request) (any, error) {
	return map[string]string{"status": "ok", "timestamp": isoTime(time.Now())}, nil
}

func (r request) decode(into any) error {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return err
	}
	if err := codec.Unmarshal(body, into); err != nil {
		return protocol.Errorf(protocol.CodeInvalidParams, "the body is not the JSON object that this route takes: %v", err)
	}
	return nil
}

// isoTime writes a time as JavaScript does.
func isoTime(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000Z") }
