// Package oauthweb serves the pages that a person passes through to link an account.
//
// They need no key, grant nothing by themselves, and run no script. The package only
// translates: the rules of linking are package oauth's.
package oauthweb

import (
	_ "embed"
	"html/template"
	"net/http"
	"net/url"
	"sync"

	"github.com/fermata/fermata/internal/api/httpapi"
	"github.com/fermata/fermata/internal/auth/linked"
	"github.com/fermata/fermata/protocol"
)

// SignedIn returns the user whose browser a request comes from, if that is known. A signed-in user who started the link
// need not confirm it with a code.
type SignedIn func(*http.Request) (user string, ok bool)

type pages struct {
	accounts *linked.Accounts
	signedIn SignedIn
}

// Mount adds the pages to a mux.
func Mount(mux *http.ServeMux, gate *httpapi.Gate, accounts *linked.Accounts, signedIn SignedIn) {
	p := pages{accounts, signedIn}
	mux.Handle("GET "+linked.LinkPath+"{id}", private(gate, p.begin))
	mux.Handle("GET "+linked.CallbackPath, private(gate, p.finish))
}

// private keeps a page's address and content out of caches, frames and other sites' logs.
func private(gate *httpapi.Gate, page http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("Referrer-Policy", "no-referrer")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'")
		if err := gate.CountUnauthenticated(w, r); err != nil {
			show(w, linked.Consent{}, err)
		} else if r.Method == http.MethodGet { // a HEAD would use up the OAuth state without showing the code
			page(w, r)
		}
	}
}

func (p pages) visitor(r *http.Request) linked.Visitor {
	return func(starter string) bool {
		user, ok := p.signedIn(r)
		return ok && user == starter
	}
}

func (p pages) begin(w http.ResponseWriter, r *http.Request) {
	address, err := p.accounts.Begin(r.Context(), r.PathValue("id"), r.URL.Query().Get(linked.ReturnParam), p.visitor(r))
	if err != nil {
		show(w, linked.Consent{}, err)
		return
	}
	http.Redirect(w, r, address, http.StatusFound)
}

func (p pages) finish(w http.ResponseWriter, r *http.Request) {
	consent, err := p.accounts.Finish(r.Context(), r.URL.Query(), p.visitor(r))
	// Show a failure here rather than redirect: the client stops listening once it learns of the failure.
	if err != nil || consent.ReturnURL == "" || consent.Code == "" {
		show(w, consent, err)
		return
	}
	http.Redirect(w, r, consent.ReturnURL+"?code="+url.QueryEscape(consent.Code), http.StatusSeeOther)
}

//go:embed page.html
var pageText string

var page = sync.OnceValue(func() *template.Template { return template.Must(template.New("").Parse(pageText)) })

func show(w http.ResponseWriter, consent linked.Consent, err error) {
	failure := protocol.AsError(err, protocol.CodeInternal)
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	if failure != nil {
		w.WriteHeader(httpapi.Status(w.Header(), failure))
	}
	_ = page().Execute(w, map[string]any{"Consent": consent, "Failure": failure, "Minutes": linked.CodeLife.Minutes()}) // the browser has left
}
