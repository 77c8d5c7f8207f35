package httpapi

import (
	"net"
	"net/http"
	"time"

	"github.com/fermata/fermata/protocol"
)

// The limits on callers that have shown no valid credential.
const (
	maxHeaderBytes         = 32 << 10
	maxHeaderLines         = 200
	unauthenticatedTimeout = 10 * time.Second // for a header, and again for a body
	addressRate            = 50               // requests a second
	addressBurst           = 1000
	rememberedAddresses    = 4096
)

// Protect gives a request's body a short deadline, which [Gate.Bound] extends for a known user. Call it before every
// route, as net/http reads a body even for a handler that does not.
func Protect(w http.ResponseWriter, r *http.Request) {
	if r.ContentLength != 0 {
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(unauthenticatedTimeout)) // not every server has deadlines
	}
}

// CountUnauthenticated counts a request with no valid credential against its address. Past
// the limit it returns RATE_LIMITED, and has the connection closed after the reply.
func (g *Gate) CountUnauthenticated(w http.ResponseWriter, r *http.Request) error {
	address, _, _ := net.SplitHostPort(r.RemoteAddr) // unparsable addresses share one limit
	if g.addresses(address).Allow() {
		return nil
	}
	w.Header().Set("Connection", "close")
	return protocol.RateLimited(time.Second, "this address is past the limit of %d requests a second with no valid key", addressRate)
}
