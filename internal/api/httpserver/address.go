// Package httpserver has what surrounds the API handlers: the server's address, TLS, the check of Host and Origin, and the
// routes for health, metrics and discovery.
package httpserver

import (
	"net"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/fermata/fermata/internal/outbound"
)

// An Address is where the server can be reached. It is safe for concurrent use.
type Address struct {
	Configured string                        // the public URL, if the config has one
	listener   atomic.Pointer[listenAddress] // nil until it listens
}

type listenAddress struct {
	url      string
	loopback bool
}

// NewAddress checks publicURL, which may be empty.
func NewAddress(publicURL string) (*Address, error) {
	if publicURL == "" {
		return &Address{}, nil
	}
	parsed, err := outbound.ParseURL("publicUrl", publicURL)
	if err != nil {
		return nil, err
	}
	return &Address{Configured: strings.TrimSuffix(outbound.Display(parsed), "/")}, nil
}

// Listening records where the server listens. It ignores anything but a TCP address.
func (a *Address) Listening(on net.Addr, secure bool) {
	if tcp, ok := on.(*net.TCPAddr); ok {
		a.listener.Store(&listenAddress{url: LocalURL(tcp, secure), loopback: tcp.IP.IsLoopback()})
	}
}

// LocalURL is where this machine reaches a listener, which may be on every interface.
func LocalURL(tcp *net.TCPAddr, secure bool) string {
	reachable, scheme := *tcp, "http"
	if secure {
		scheme = "https"
	}
	if tcp.IP.IsUnspecified() {
		reachable.IP = net.IPv4(127, 0, 0, 1)
	}
	return scheme + "://" + reachable.String()
}

// Listens reports whether the server has a TCP port.
func (a *Address) Listens() bool { return a.listener.Load() != nil }

// Public returns the configured or listening URL, with no final slash. It is empty if there is neither.
func (a *Address) Public() string {
	if listener := a.listener.Load(); listener != nil && a.Configured == "" {
		return listener.url
	}
	return a.Configured
}

// SeenBy returns the configured public URL or, failing that, the URL that r was sent to. r may be nil.
func (a *Address) SeenBy(r *http.Request) string {
	switch {
	case a.Configured != "" || r == nil || r.Host == "":
		return a.Public()
	case r.TLS != nil:
		return "https://" + r.Host
	}
	return "http://" + r.Host
}

// LoopbackOnly reports whether the server listens, and only this machine can reach it.
func (a *Address) LoopbackOnly() bool {
	listener := a.listener.Load()
	return listener != nil && listener.loopback
}
