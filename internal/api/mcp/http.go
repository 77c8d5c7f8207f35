package mcp

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"time"

	sdkauth "github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/fermata/fermata/internal/api/httpapi"
	"github.com/fermata/fermata/internal/auth"
	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/protocol"
)

const (
	callerField  = "caller"
	addressField = "address"
	sessionIdle  = 24 * time.Hour
	maxPeekBytes = 64 << 10
	sessionBytes = 32 << 10 // its goroutines and buffers
	// A session also keeps its initialize request, as maps, which may take this many times the size of their JSON.
	decodedGrowth = 64
)

type principalKey struct{}

// Route serves MCP's streamable HTTP transport. The body stays charged to the memory budget until the reply, since the SDK
// keeps it that long.
func (s *Server) Route() httpapi.Route {
	return httpapi.Route{Serve: s.serveAnywhere, Refuse: httpapi.RefuseInText, MaxBody: protocol.MaxMessageBytes, Urgent: isUrgent}
}

func (s *Server) serveHere(w http.ResponseWriter, r *http.Request, who *auth.Principal) {
	r = r.Clone(context.WithValue(r.Context(), principalKey{}, who))
	r.Header.Set("Authorization", "Bearer checked") // the SDK requires this header, and ignores X-API-Key
	s.web.ServeHTTP(w, r)
}

// isUrgent reports whether a request answers a question, or ends a call, a script or a session.
func isUrgent(r *http.Request) bool {
	body, _ := readBody(r) // an unreadable body is not urgent
	has := func(path string) bool { return gjson.GetBytes(body, path).Exists() }
	return r.Method == http.MethodDelete || has("result") || has("error") || has("params.inputResponses") ||
		gjson.GetBytes(body, "method").Str == "notifications/cancelled" || gjson.GetBytes(body, "params.arguments.cancel").Bool()
}

// trackSession counts a new HTTP session against its user's memory, and closes it when the key that opened it is revoked.
func (s *Server) trackSession(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
		who, overHTTP := ctx.Value(principalKey{}).(*auth.Principal)
		if method != "initialize" || !overHTTP {
			return next(ctx, method, request)
		}
		kept, err := codec.Marshal(request.GetParams())
		if err != nil {
			return nil, err
		}
		account, err := s.options.Budget.Hold(who.Caller.User, "MCP sessions", max(sessionBytes, decodedGrowth*int64(len(kept))))
		if err != nil {
			return nil, err
		}
		session := request.GetSession().(*mcp.ServerSession)
		stop := who.AfterRevoked(func() { _ = session.Close() }) // its host may have gone already
		go func() {
			_ = session.Wait() // the error does not matter
			stop()
			account.Close()
		}()
		return next(ctx, method, request)
	}
}

// newWebHandler serves all revisions. Before [firstStateless], a host needs a session to be asked questions.
func (s *Server) newWebHandler() http.Handler {
	s.protocol.AddReceivingMiddleware(s.trackSession)
	handler := func(options mcp.StreamableHTTPOptions) http.Handler {
		options.MaxRequestBodyBytes = protocol.MaxMessageBytes
		options.DisableLocalhostProtection = true // the server has checked Host and Origin
		return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return s.protocol }, &options)
	}
	stateless := handler(mcp.StreamableHTTPOptions{Stateless: true, PropagateRequestCancellation: true})
	unstreamed := handler(mcp.StreamableHTTPOptions{Stateless: true, PropagateRequestCancellation: true, JSONResponse: true})
	stateful := handler(mcp.StreamableHTTPOptions{SessionTimeout: sessionIdle})
	byRevision := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("Mcp-Protocol-Version") < firstStateless:
			stateful.ServeHTTP(w, r)
		case wantsOnlyTheResult(r):
			unstreamed.ServeHTTP(w, r)
		default:
			stateless.ServeHTTP(w, r)
		}
	})
	return sdkauth.RequireBearerToken(s.tokenInfo, &sdkauth.RequireBearerTokenOptions{AllowMissingExpiration: true})(byRevision)
}

// wantsOnlyTheResult reports whether r is a small tool call with no progress token, which is quicker to answer without a stream.
func wantsOnlyTheResult(r *http.Request) bool {
	if r.Header.Get("Mcp-Method") != "tools/call" || r.ContentLength <= 0 || r.ContentLength > maxPeekBytes {
		return false
	}
	body, _ := readBody(r) // already in memory, so it cannot fail
	return !bytes.Contains(body, []byte("progressToken"))
}

// tokenInfo hands the caller to the SDK, which lets only one UserID use a session. The UserID includes
// the key and the permissions, since whoever can post to a session can answer its elicitations.
func (s *Server) tokenInfo(ctx context.Context, _ string, r *http.Request) (*sdkauth.TokenInfo, error) {
	caller := ctx.Value(principalKey{}).(*auth.Principal).Caller
	extra := map[string]any{callerField: caller, addressField: s.options.Address(r)}
	return &sdkauth.TokenInfo{UserID: fmt.Sprintf("%q %q %q", caller.User, caller.Key, caller.Permissions), Extra: extra}, nil
}
