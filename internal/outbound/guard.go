package outbound

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/fermata/fermata/internal/observe/traceparent"
	"github.com/fermata/fermata/protocol"
)

// minDialTime is the least that one of a host's addresses is given to answer.
const minDialTime = 2 * time.Second

// A Guard is the address policy for upstreams that callers choose, rather than the operator. It checks the IP address that is
// actually dialled, so neither DNS nor a redirect can bypass it. The zero value allows only HTTPS to public addresses.
type Guard struct {
	// Allow permits these private or loopback networks, and plain HTTP to them. Link-local addresses and cloud metadata
	// services are never permitted.
	Allow []netip.Prefix
	// Loopback, if set, reports whether this machine's own addresses count as allowed.
	Loopback func() bool
	// Resolve finds a host's addresses; by default, as the system does.
	Resolve func(ctx context.Context, network, host string) ([]netip.Addr, error)
}

// CheckURL refuses, with no I/O, a URL that the guard is certain to block. The error has the code FORBIDDEN. A host name
// is checked later, when it is resolved.
func (c *Client) CheckURL(address *url.URL) error {
	g := c.options.Guard
	if g == nil {
		return nil
	}
	host, secure := strings.ToLower(address.Hostname()), address.Scheme == "https"
	var known []netip.Addr
	if ip, err := netip.ParseAddr(host); err == nil {
		known = []netip.Addr{ip}
	} else if strings.HasSuffix("."+strings.TrimSuffix(host, "."), ".localhost") {
		known = []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}
	}
	var refusal *protocol.Error
	if known != nil {
		_, refusal = g.permitted(host, known, secure)
	} else if !secure && len(g.Allow) == 0 {
		refusal = needsTLS(host)
	}
	if refusal == nil {
		return nil
	}
	refusal.Code = protocol.CodeForbidden
	return refusal
}

// HTTP returns the client in the form that SDKs take. It obeys the same [Guard] and repeats only
// a GET or HEAD, but does not bound replies. It follows only the redirects of a GET, within its origin.
func (c *Client) HTTP() *http.Client {
	return &http.Client{Transport: sendOnce{c}, CheckRedirect: func(next *http.Request, via []*http.Request) error {
		if via[0].Method != http.MethodGet || len(via) > maxRedirects || !SameOrigin(next.URL, via[0].URL) {
			return http.ErrUseLastResponse
		}
		return nil
	}}
}

type sendOnce struct{ client *Client }

func (s sendOnce) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	traceparent.From(request.Context()).Write(request.Header.Set)
	if request.Method != http.MethodGet && request.Method != http.MethodHead {
		forbidReplay(request)
	}
	return s.client.writes.RoundTrip(request)
}

// protect puts a transport under the guard, if there is one.
func (g *Guard) protect(t *http.Transport) *http.Transport {
	if g == nil {
		return t
	}
	open := t.DialContext
	t.Proxy = nil // a proxy would resolve and dial the host without the guard's check
	t.DialContext = func(ctx context.Context, _, address string) (net.Conn, error) {
		return g.dial(ctx, open, address, false)
	}
	t.DialTLSContext = func(ctx context.Context, _, address string) (net.Conn, error) {
		plain, err := g.dial(ctx, open, address, true)
		if err != nil {
			return nil, err
		}
		config := cmp.Or(t.TLSClientConfig.Clone(), &tls.Config{})
		config.ServerName, _, _ = net.SplitHostPort(address) // dial has split it already
		ctx, cancel := context.WithTimeout(ctx, t.TLSHandshakeTimeout)
		defer cancel()
		secured := tls.Client(plain, config)
		if err := secured.HandshakeContext(ctx); err != nil {
			plain.Close()
			return nil, err
		}
		return secured, nil
	}
	return t
}

type dialer = func(ctx context.Context, network, address string) (net.Conn, error)

// dial resolves a host once, and dials only the IP addresses that it has checked, so DNS rebinding cannot bypass the guard.
func (g *Guard) dial(ctx context.Context, open dialer, address string, secure bool) (conn net.Conn, err error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	ips, err := g.resolve(ctx, host)
	if err != nil {
		return nil, err
	}
	ips, refusal := g.permitted(host, ips, secure)
	if refusal != nil {
		return nil, refusal
	}
	for _, ip := range ips {
		attempt, cancel := context.WithTimeout(ctx, max(connectTimeout/time.Duration(len(ips)), minDialTime))
		conn, err = open(attempt, "tcp", net.JoinHostPort(ip.String(), port))
		if cancel(); err == nil {
			break
		}
	}
	return conn, err
}

func (g *Guard) resolve(ctx context.Context, host string) ([]netip.Addr, error) {
	if ip, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{ip}, nil
	}
	if g.Resolve != nil {
		return g.Resolve(ctx, "ip", host)
	}
	return net.DefaultResolver.LookupNetIP(ctx, "ip", host)
}

// permitted returns those of a host's addresses that may be dialled, or why none may.
// The error names the host but never its address, which would reveal the internal network.
func (g *Guard) permitted(host string, ips []netip.Addr, secure bool) (kept []netip.Addr, refusal *protocol.Error) {
	refusal = protocol.Errorf(protocol.CodeToolUnreachable, "%s has no address", host)
	for _, ip := range ips {
		switch ip = ip.WithZone("").Unmap(); {
		case isForbidden(ip):
			refusal = protocol.Errorf(protocol.CodeToolUnreachable, "%s is a link-local, metadata or reserved address, which Fermata never calls", host).
				WithHint("Give the service another address.")
		case g.allows(ip) || secure && isPublic(ip):
			kept = append(kept, ip)
		case isPublic(ip):
			refusal = needsTLS(host)
		default:
			refusal = protocol.Errorf(protocol.CodeToolUnreachable, "%s is a private or loopback address, which this server does not call", host).
				WithHint("Use a public HTTPS address, or have the operator add the network to outbound.allow.")
		}
	}
	if len(kept) > 0 {
		return kept, nil
	}
	return nil, refusal
}

func (g *Guard) allows(ip netip.Addr) bool {
	return within(g.Allow, ip) || ip.IsLoopback() && g.Loopback != nil && g.Loopback()
}

func needsTLS(host string) *protocol.Error {
	return protocol.Errorf(protocol.CodeToolUnreachable, "%s may be called only over HTTPS", host).
		WithHint("Use an https:// address, or have the operator add the network to outbound.allow.")
}

func within(networks []netip.Prefix, ip netip.Addr) bool {
	return slices.ContainsFunc(networks, func(network netip.Prefix) bool { return network.Contains(ip) })
}
