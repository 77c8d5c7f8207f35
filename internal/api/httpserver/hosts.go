package httpserver

import (
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/fermata/fermata/internal/api/httpapi"
	"github.com/fermata/fermata/internal/auth/linked"
	"github.com/fermata/fermata/internal/config"
	"github.com/fermata/fermata/internal/jsonrpc"
	"github.com/fermata/fermata/internal/outbound"
	"github.com/fermata/fermata/protocol"
)

// A hostCheck refuses requests from other sites' web pages, including by DNS rebinding.
type hostCheck struct {
	names   []string   // "*.example.com" stands for all below it, and "*" for any
	origins []*url.URL // besides the server's own
	address *Address
	next    http.Handler
}

// CheckHosts passes to next only the requests whose Host and Origin the config allows.
func CheckHosts(c config.Config, address *Address, next http.Handler) http.Handler {
	check := hostCheck{address: address, next: next}
	for _, host := range c.AllowedHosts {
		check.names = append(check.names, hostName(host))
	}
	if public, err := outbound.ParseURL("publicUrl", c.PublicURL); err == nil {
		check.names, check.origins = append(check.names, hostName(public.Host)), append(check.origins, public)
	}
	for _, text := range c.AllowedOrigins {
		if origin, err := url.Parse(text); err == nil {
			check.origins = append(check.origins, origin)
		}
	}
	return check
}

func hostName(host string) string {
	return strings.TrimSuffix(strings.ToLower((&url.URL{Host: host}).Hostname()), ".")
}

// knows reports whether a Host is the server's own. An IP address and localhost always are,
// as nobody else's DNS decides what they mean.
func (c hostCheck) knows(host string) bool {
	name := hostName(host)
	if _, err := netip.ParseAddr(name); err == nil || name == "" || name == "localhost" || strings.HasSuffix(name, ".localhost") {
		return true
	}
	return slices.ContainsFunc(c.names, func(known string) bool {
		suffix, wild := strings.CutPrefix(known, "*")
		return name == known || wild && strings.HasSuffix(name, suffix)
	})
}

func (c hostCheck) lists(origin *url.URL) bool {
	return slices.ContainsFunc(c.origins, func(listed *url.URL) bool { return outbound.SameOrigin(listed, origin) })
}

func (c hostCheck) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	httpapi.Protect(w, r)
	header, known := r.Header.Get("Origin"), c.knows(r.Host)
	// Host cannot be checked if other machines can reach the server and none of its names is configured.
	namesMatter := len(c.names) > 0 || c.address.LoopbackOnly()
	switch {
	case r.URL.Path == "/healthz", r.URL.Path == "/readyz": // a load balancer may send any Host
	case !known && namesMatter:
		forbid(w, protocol.Errorf(protocol.CodeForbidden, "this server does not answer to the host %.100q", r.Host).
			WithHint("If that is its name, as behind a proxy, set publicUrl or allowedHosts in its config."))
		return
	case header == "", r.URL.Path == linked.CallbackPath: // the OAuth callback comes from an issuer's page, and is protected by state
	default:
		origin, err := url.Parse(header)
		if err == nil && c.lists(origin) {
			if allowCORS(w, r) {
				return
			}
		} else if own := err == nil && strings.EqualFold(origin.Host, r.Host) || r.Header.Get("Sec-Fetch-Site") == "same-origin"; !own || !known {
			forbid(w, protocol.Errorf(protocol.CodeForbidden, "web pages of the origin %.100q may not use this server", header).
				WithHint("To let them, add it to allowedOrigins in the server's config."))
			return
		}
	}
	c.next.ServeHTTP(w, r)
}

// allowCORS lets a page of another origin read the reply, but never with cookies. It reports whether the request was a
// preflight, which it has answered.
func allowCORS(w http.ResponseWriter, r *http.Request) (answered bool) {
	header := w.Header()
	header.Set("Access-Control-Allow-Origin", r.Header.Get("Origin"))
	header.Set("Access-Control-Expose-Headers", "*")
	header.Add("Vary", "Origin")
	method := r.Header.Get("Access-Control-Request-Method")
	if r.Method != http.MethodOptions || method == "" {
		return false
	}
	header.Set("Access-Control-Allow-Methods", method)
	header.Set("Access-Control-Allow-Headers", r.Header.Get("Access-Control-Request-Headers"))
	header.Set("Access-Control-Max-Age", "600")
	w.WriteHeader(http.StatusNoContent)
	return true
}

// forbid speaks JSON-RPC, so that a client of /rpc or /mcp shows the reason.
func forbid(w http.ResponseWriter, err *protocol.Error) {
	httpapi.WriteJSON(w, http.StatusForbidden, jsonrpc.EncodeError(nil, err))
}
