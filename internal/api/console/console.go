// Package console serves the pages on which people approve calls, follow
// executions, look up tools and try scripts.
//
// Whatever a script or a tool wrote stays text, and nothing in it is hidden from the person who
// approves it. Pages are rendered here and work without JavaScript, which only keeps them
// fresh. The package only translates: who may see or answer what is for the engine to decide.
package console

import (
	"context"
	"html/template"
	"net/http"
	"net/url"
	"sync"

	"github.com/fermata/fermata/internal/agent"
	"github.com/fermata/fermata/internal/api/httpapi"
	"github.com/fermata/fermata/internal/auth"
	"github.com/fermata/fermata/internal/auth/authserver"
	"github.com/fermata/fermata/internal/auth/linked"
	"github.com/fermata/fermata/internal/engine"
	"github.com/fermata/fermata/internal/source/scripts/saved"
	"github.com/fermata/fermata/internal/store/kv"
	"github.com/fermata/fermata/protocol"
)

// Root is the path of the console's first page.
const Root = "/console/"

// Options configure a [Console].
type Options struct {
	Engine *engine.Engine
	*httpapi.Gate
	Sessions  kv.Bucket
	Hosts     *authserver.Server // nil if MCP hosts sign in elsewhere
	Accounts  *linked.Accounts
	Services  func(context.Context) ([]protocol.Service, error)
	Providers func(context.Context, protocol.Caller, *protocol.ListProvidersParams) (*protocol.ProviderPage, error)
	Agents    func(context.Context, protocol.Caller) ([]*agent.Agent, error)
	Scripts   *saved.Scripts
	PublicURL string // with no slash at its end; may be empty
}

// A Console serves everything under [Root]. It is safe for concurrent use.
type Console struct {
	Options
	browsers *auth.Browsers
	public   url.URL
	origins  *http.CrossOriginProtection
	// These are built on first use, so that an unused console costs nothing.
	routes    func() *http.ServeMux
	templates func() map[string]*template.Template
}

// New returns a console in front of an engine.
func New(options Options) *Console {
	c := &Console{Options: options, browsers: options.Identity.Browsers(options.Sessions), origins: http.NewCrossOriginProtection()}
	if public, err := url.Parse(options.PublicURL); err == nil && public.Host != "" {
		c.public = *public
		_ = c.origins.AddTrustedOrigin(public.Scheme + "://" + public.Host) // fails only without a scheme or a host
	}
	c.routes, c.templates = sync.OnceValue(c.newRoutes), sync.OnceValue(c.parseTemplates)
	return c
}

func (c *Console) newRoutes() *http.ServeMux {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /console/assets/{name}", serveAsset)
	mux.HandleFunc("GET /console/sign-in", func(w http.ResponseWriter, r *http.Request) {
		v := c.newView(w, r, nil)
		if err := v.offerSignIn(); err != nil {
			v.refuse(err)
		}
	})
	mux.HandleFunc("POST /console/sign-in", c.signIn)
	for pattern, serve := range map[string]func(*view) error{
		"GET /console/{$}":                    (*view).inbox,
		"GET /console/executions":             (*view).executions,
		"GET /console/executions/{id}":        (*view).execution,
		"POST /console/executions/{id}/check": (*view).check,
		"GET /console/executions/{id}/save":   (*view).saveScript,
		"POST /console/executions/{id}/save":  (*view).saveScript,
		"GET /console/scripts":                (*view).scripts,
		"POST /console/scripts":               (*view).changeScript,
		"POST /console/scripts/run":           (*view).runScript,
		"POST /console/sources/retry":         (*view).retry,
		"GET /console/tools":                  (*view).tools,
		"GET /console/tools/{name}":           (*view).tool,
		"GET /console/sources":                (*view).sources,
		"GET /console/accounts":               (*view).accounts,
		"POST /console/accounts/link":         (*view).link,
		"POST /console/accounts/confirm":      (*view).confirm,
		"GET /console/names":                  (*view).names,
		"POST /console/accounts/unlink":       (*view).unlink,
		"GET /console/hosts":                  (*view).hosts,
		"POST /console/hosts":                 (*view).hosts,
		authserver.AuthorizePath:              (*view).authorize,
		"GET /console/playground":             (*view).playground,
		"POST /console/playground":            (*view).run,
		Root:                                  func(*view) error { return errNoPage },
	} {
		mux.Handle(pattern, c.guard(serve, false))
	}
	mux.Handle("POST /console/executions/{id}/callbacks/{callback}", c.guard((*view).answer, true))
	mux.Handle("POST /console/executions/{id}/callbacks/{callback}/plan", c.guard((*view).answerPlan, true))
	mux.Handle("POST /console/executions/{id}/cancel", c.guard((*view).cancel, true))
	mux.Handle("POST /console/sign-out", c.guard((*view).signOut, true))
	return mux
}

const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

var (
	errNoPage = protocol.Errorf(protocol.CodeNotFound, "there is no such page").WithHint("Check the address.")
	errForged = protocol.Errorf(protocol.CodeForbidden, "this form did not come from a page of this session").
			WithHint("Nothing was changed. Reload the page, and try again.")
)

func (c *Console) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", contentPolicy)
	header.Set("X-Frame-Options", "DENY")
	header.Set("X-Content-Type-Options", "nosniff")
	// An MCP host may open the consent page in a popup. This header would make that popup look closed to the host.
	if r.URL.Path != authserver.AuthorizePath && (r.URL.Path != Root+"sign-in" || r.Method != http.MethodPost) {
		header.Set("Cross-Origin-Opener-Policy", "same-origin")
	}
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cache-Control", "no-store")
	header.Del("Access-Control-Allow-Origin") // allowedOrigins is for the APIs
	if c.origins.Check(r) != nil {
		c.newView(w, r, nil).refuse(errForged)
		return
	}
	c.routes().ServeHTTP(w, r)
}

// guard serves a page to signed-in users only. An urgent request, which answers or ends something, is not held up by the
// user's other requests.
func (c *Console) guard(serve func(*view) error, urgent bool) http.Handler {
	return c.Handler(httpapi.Route{
		MaxBody:  maxFormBytes,
		Identify: c.identify,
		Urgent:   func(*http.Request) bool { return urgent },
		Refuse: func(w http.ResponseWriter, r *http.Request, _ int, err *protocol.Error) {
			c.newView(w, r, nil).refuse(err)
		},
		Serve: func(w http.ResponseWriter, r *http.Request, who *auth.Principal) error {
			v := c.newView(w, r, who)
			err := v.checkForm()
			if err == nil {
				err = serve(v)
			}
			if err != nil {
				v.refuse(err) // refuse here, so that the page shows who is signed in
			}
			return nil
		},
	})
}

// at returns the URL path of a console page, including any path prefix of the public URL.
func (c *Console) at(page string) string { return c.public.EscapedPath() + Root + page }
