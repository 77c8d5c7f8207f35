package httpserver

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/fermata/fermata/internal/api/httpapi"
)

// FlushTimeout is how long the last replies may take to leave a server that is closing.
const FlushTimeout = 2 * time.Second

// A ConsentListener serves the OAuth consent pages on loopback, for a process that has no address. It opens a port only
// when an account link needs one, and is safe for concurrent use.
type ConsentListener struct {
	Address  *Address
	Portless bool // the process serves no port of its own
	Routes   *http.ServeMux
	Logger   *slog.Logger

	mu      sync.Mutex
	servers map[int]*http.Server // by the port that was asked for; 0 is any
	closed  bool
}

// BaseURL returns where the consent pages are served, normally the server's own address. A portless process prefers the
// source's callback port, since the configured address may belong to a server that is not running.
func (c *ConsentListener) BaseURL(port int) (string, error) {
	if public := c.Address.Public(); public != "" && (!c.Portless || port == 0) {
		return public, nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return "", errors.New("the server is shutting down")
	}
	if c.servers[port] == nil {
		listener, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(port))
		if err != nil {
			return "", fmt.Errorf("its callbackPort cannot be opened, perhaps because another Fermata has it: %w", err)
		}
		web := httpapi.NewServer(c.Routes)
		web.Addr, web.ErrorLog = listener.Addr().String(), slog.NewLogLogger(c.Logger.Handler(), slog.LevelWarn)
		go func() { _ = web.Serve(listener) }() // until Close
		if c.servers == nil {
			c.servers = map[int]*http.Server{}
		}
		c.servers[port] = web
	}
	return "http://" + c.servers[port].Addr, nil
}

// Close lets responses in flight finish, since the process may exit as soon as consent is given.
func (c *ConsentListener) Close() {
	c.mu.Lock()
	c.closed = true
	c.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), FlushTimeout)
	defer cancel()
	for _, web := range c.servers {
		if web.Shutdown(ctx) != nil {
			web.Close()
		}
	}
}
