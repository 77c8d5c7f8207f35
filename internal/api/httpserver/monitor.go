package httpserver

import (
	"bytes"
	"net/http"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/fermata/fermata/internal/api/httpapi"
	"github.com/fermata/fermata/internal/auth"
	"github.com/fermata/fermata/internal/budget/wait"
	"github.com/fermata/fermata/protocol"
)

// pingTimeout is how long a store may take and still count as reachable.
const pingTimeout = 2 * time.Second

// MountHealth adds the health routes. They need no key, so they reveal only a status. ping queries the store.
func MountHealth(mux *http.ServeMux, draining <-chan struct{}, ping func() error) {
	alive := probe(draining, func() bool { return true })
	mux.HandleFunc("GET /healthz", alive)
	mux.HandleFunc("GET /health-check", alive)
	var pings singleflight.Group // concurrent probes share one query of the store
	mux.HandleFunc("GET /readyz", probe(draining, func() bool {
		select {
		case result := <-pings.DoChan("", func() (any, error) { return nil, ping() }):
			return result.Err == nil
		case <-time.After(pingTimeout):
			return false
		}
	}))
}

func probe(draining <-chan struct{}, storeAnswers func() bool) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		status, code := "ok", http.StatusOK
		if wait.Closed(draining) {
			status, code = "draining", http.StatusServiceUnavailable
		} else if !storeAnswers() {
			status, code = "store unreachable", http.StatusServiceUnavailable
		}
		w.Header().Set("Cache-Control", "no-store")
		httpapi.WriteJSON(w, code, []byte(`{"status":"`+status+`"}`+"\n"))
	}
}

// MetricsRoute serves what write gives, to callers who may monitor.
func MetricsRoute(write func(*bytes.Buffer)) httpapi.Route {
	return httpapi.Route{Refuse: httpapi.RefuseInText, Serve: func(w http.ResponseWriter, _ *http.Request, who *auth.Principal) error {
		if err := who.Caller.Require(protocol.PermissionMonitor); err != nil {
			return err
		}
		var page bytes.Buffer // so that a slow scraper holds no lock
		write(&page)
		httpapi.Write(w, http.StatusOK, "text/plain; version=0.0.4; charset=utf-8", page.Bytes())
		return nil
	}}
}
