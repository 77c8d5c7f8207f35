package httpserver

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/fermata/fermata/internal/api/httpapi"
	"github.com/fermata/fermata/internal/auth"
	"github.com/fermata/fermata/internal/auth/linked"
	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/protocol"
)

const resourceMetadataPath = "/.well-known/oauth-protected-resource"

// WithIssuer makes route's 401 replies say where to get a token, and mounts the metadata that they point to (RFC 9728). If
// oidc is nil, the issuer is this server.
func (a *Address) WithIssuer(mux *http.ServeMux, oidc *auth.OIDC, path string, route httpapi.Route) httpapi.Route {
	mux.HandleFunc("GET "+resourceMetadataPath, a.resourceMetadata(oidc, ""))
	mux.HandleFunc("GET "+resourceMetadataPath+path, a.resourceMetadata(oidc, path))
	if public, err := url.Parse(a.Configured); err == nil && public.Path != "" { // the path that an MCP host derives from publicUrl
		mux.HandleFunc("GET "+resourceMetadataPath+public.EscapedPath()+path, a.resourceMetadata(oidc, path))
	}
	refuse := route.Refuse
	route.Refuse = func(w http.ResponseWriter, r *http.Request, status int, err *protocol.Error) {
		if status == http.StatusUnauthorized {
			challenge := fmt.Sprintf("%s, resource_metadata=%q", w.Header().Get("WWW-Authenticate"), a.SeenBy(r)+resourceMetadataPath+path)
			if r.Header.Get("Authorization") != "" {
				challenge += `, error="invalid_token"`
			}
			w.Header().Set("WWW-Authenticate", challenge)
		}
		refuse(w, r, status, err)
	}
	return route
}

func (a *Address) resourceMetadata(oidc *auth.OIDC, path string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		oidc := cmp.Or(oidc, &auth.OIDC{Issuer: a.SeenBy(r)})
		httpapi.WriteJSON(w, http.StatusOK, codec.MustMarshal(struct {
			Resource string   `json:"resource"`
			Name     string   `json:"resource_name"`
			Issuers  []string `json:"authorization_servers"`
			Methods  []string `json:"bearer_methods_supported"`
			Scopes   []string `json:"scopes_supported,omitempty"`
		}{a.SeenBy(r) + path, "Fermata", []string{oidc.Issuer}, []string{"header"}, oidc.Scopes}))
	}
}

// ServeClientDocument serves Fermata's OAuth client metadata. Its URL is the client id, which issuers require to be HTTPS.
func (a *Address) ServeClientDocument(w http.ResponseWriter, r *http.Request) {
	base := a.Public()
	if !strings.HasPrefix(base, "https://") {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Cache-Control", "max-age=3600")
	httpapi.WriteJSON(w, http.StatusOK, linked.ClientDocument(base))
}
