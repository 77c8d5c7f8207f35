package mcpserver

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/fermata/fermata/protocol"
)

const (
	callerField  = "caller"
	sessionIdle  = 24 * time.Hour
	maxPeekBytes = 64 << 10
)

// ServeHTTP answers MCP's streamable HTTP transport, for callers with a key.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !fromAllowedOrigin(r) {
		http.Error(w, "Forbidden: web pages of other origins may not use this MCP server.", http.StatusForbidden)
		return
	}
	principal, err := s.options.Identity.FromHeader(r.Context(), r.Header)
	switch {
	case protocol.CodeOf(err) == protocol.CodeStoreUnavailable:
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	case err != nil:
		w.Header().Set("WWW-Authenticate", `Bearer realm="fermata"`)
		http.Error(w, err.Error(), http.StatusUnauthorized)
	default:
		r = r.Clone(context.WithValue(r.Context(), callerKey{}, principal.Caller))
		r.Header.Set("Authorization", "Bearer checked") // the SDK wants one, and knows no X-API-Key
		s.web.ServeHTTP(w, r)
	}
}

// fromAllowedOrigin lets in programs, which send no Origin, and our own pages on loopback.
// That Origin equals Host is not enough, as it also does after DNS rebinding.
func fromAllowedOrigin(r *http.Request) bool {
	header := r.Header.Get("Origin")
	if header == "" {
		return true
	}
	origin, err := url.Parse(header)
	if err != nil || origin.Host != r.Host {
		return false
	}
	address, _ := netip.ParseAddr(origin.Hostname())
	return origin.Hostname() == "localhost" || address.IsLoopback()
}

// newWebHandler serves both eras. The older needs a session, to be asked questions in.
func (s *Server) newWebHandler() http.Handler {
	handler := func(options mcp.StreamableHTTPOptions) http.Handler {
		options.MaxRequestBodyBytes = protocol.MaxMessageBytes
		options.DisableLocalhostProtection = true // it refuses reverse proxies; the key and the Origin check do its work
		return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return s.protocol }, &options)
	}
	stateless := handler(mcp.StreamableHTTPOptions{Stateless: true, PropagateRequestCancellation: true})
	unstreamed := handler(mcp.StreamableHTTPOptions{Stateless: true, PropagateRequestCancellation: true, JSONResponse: true})
	stateful := handler(mcp.StreamableHTTPOptions{SessionTimeout: sessionIdle})
	byEra := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("Mcp-Protocol-Version") < firstStateless:
			stateful.ServeHTTP(w, r)
		case wantsOnlyTheResult(r):
			unstreamed.ServeHTTP(w, r)
		default:
			stateless.ServeHTTP(w, r)
		}
	})
	return auth.RequireBearerToken(tokenInfo, &auth.RequireBearerTokenOptions{AllowMissingExpiration: true})(byEra)
}

// wantsOnlyTheResult spots a short call that asks for no progress, which is quicker to answer without a stream.
func wantsOnlyTheResult(r *http.Request) bool {
	if r.Header.Get("Mcp-Method") != "tools/call" || r.ContentLength <= 0 || r.ContentLength > maxPeekBytes {
		return false
	}
	body, _ := io.ReadAll(r.Body) // the SDK refuses one that was cut short
	r.Body = io.NopCloser(bytes.NewReader(body))
	return !bytes.Contains(body, []byte("progressToken"))
}

// tokenInfo hands the caller to the SDK, which keeps a session to one UserID. That includes
// the permissions, since whoever can post to a session can answer its elicitations.
func tokenInfo(ctx context.Context, _ string, _ *http.Request) (*auth.TokenInfo, error) {
	caller, _ := ctx.Value(callerKey{}).(protocol.Caller)
	return &auth.TokenInfo{UserID: fmt.Sprintf("%q %q", caller.User, caller.Permissions), Extra: map[string]any{callerField: caller}}, nil
}
