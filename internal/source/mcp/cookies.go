package mcp

import (
	"net/http"
	"net/http/cookiejar"
	"sync"
)

// The cookie limits are the minimums that RFC 6265 requires a client to support for one host.
const (
	maxCookies     = 50
	maxCookieBytes = 4096
)

// A cookieJar holds the cookies of one session, by which a load balancer finds that session's server.
type cookieJar struct {
	jar *cookiejar.Jar

	mu    sync.Mutex
	known map[[3]string]bool // by name, domain and path
}

func newCookieJar() *cookieJar {
	jar, _ := cookiejar.New(nil) // it cannot fail
	return &cookieJar{jar: jar, known: map[[3]string]bool{}}
}

// addTo adds the jar's cookies to r, except those that the source's headers have already set.
func (j *cookieJar) addTo(r *http.Request) {
	for _, cookie := range j.jar.Cookies(r.URL) {
		if _, err := r.Cookie(cookie.Name); err != nil {
			r.AddCookie(cookie)
		}
	}
}

func (j *cookieJar) keep(reply *http.Response) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, cookie := range reply.Cookies() {
		key := [3]string{cookie.Name, cookie.Domain, cookie.Path}
		if len(cookie.Raw) <= maxCookieBytes && (j.known[key] || len(j.known) < maxCookies) {
			j.known[key] = true
			j.jar.SetCookies(reply.Request.URL, []*http.Cookie{cookie})
		}
	}
}
