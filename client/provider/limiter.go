package provider

import (
	"net/http"
	"strconv"
)

// maxAddresses bounds the rate limiters. Evicting the least recent is harmless, since a limiter refills in a second.
const maxAddresses = 10_000

// admit spends one request, if address has one left. It states the limit in the headers
// that the Node SDK sends, by which callers pace themselves.
func (a *Agent) admit(address string, header http.Header) bool {
	if a.config.RateLimit < 0 { // negative means no limit
		return true
	}
	allowance := a.allowances(address)
	admitted := allowance.Allow()
	header.Set("X-RateLimit-Limit", strconv.Itoa(a.config.RateLimit))
	header.Set("X-RateLimit-Remaining", strconv.Itoa(int(allowance.Tokens())))
	header.Set("X-RateLimit-Reset", "1")
	if !admitted {
		header.Set("Retry-After", "1")
	}
	return admitted
}
