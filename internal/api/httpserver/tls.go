package httpserver

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"os"
	"sync"
	"time"

	"github.com/fermata/fermata/internal/config"
)

// A Certificate is reloaded when its files change, so that a renewal needs no restart.
type Certificate struct {
	files  config.TLS
	logger *slog.Logger

	mu       sync.Mutex
	loaded   *tls.Certificate
	modified [2]time.Time
}

// OpenCertificate returns nil for a server with no TLS.
func OpenCertificate(cfg config.Config) (*Certificate, error) {
	if cfg.TLS == (config.TLS{}) {
		return nil, nil
	}
	c := &Certificate{files: cfg.TLS, logger: cfg.Logger}
	if config.Portless(cfg) { // load lazily: this process may not be allowed to read the key, and seldom needs it
		return c, nil
	}
	return c, c.refresh()
}

func (c *Certificate) refresh() error {
	var modified [2]time.Time
	for i, path := range []string{c.files.Certificate, c.files.Key} {
		if info, err := os.Stat(path); err == nil {
			modified[i] = info.ModTime()
		}
	}
	if c.loaded != nil && modified == c.modified {
		return nil
	}
	c.modified = modified
	pair, err := tls.LoadX509KeyPair(c.files.Certificate, c.files.Key)
	if err != nil {
		return fmt.Errorf("tls.certificate and tls.key must be a matching pair of PEM files: %w", err)
	}
	c.loaded = &pair
	return nil
}

func (c *Certificate) current(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	err := c.refresh()
	if err != nil && c.loaded != nil {
		c.logger.Warn("the earlier certificate stays in use", "error", err)
		err = nil
	}
	return c.loaded, err
}

// Secure adds TLS to listener. It offers no HTTP/2, whose limit on streams would let waiting requests hold back an answer.
func (c *Certificate) Secure(listener net.Listener) net.Listener {
	return tls.NewListener(listener, &tls.Config{GetCertificate: c.current, NextProtos: []string{"http/1.1"}})
}
