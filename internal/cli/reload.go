package cli

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/fermata/fermata/server"
)

// reloadMarker returns the file that a command rewrites after changing a config. Unlike a signal, it reaches every server
// on the data folder, on Windows too. Servers do not watch the config itself, which may be half edited.
func reloadMarker(dataDir, configPath string) string {
	return filepath.Join(dataDir, fmt.Sprintf("reload-%.8x", sha256.Sum256([]byte(configPath))))
}

func (a *app) requestReload() error {
	dir, err := a.dataDir()
	if err == nil {
		err = os.WriteFile(reloadMarker(dir, a.configTarget()), []byte(rand.Text()), 0o600)
	}
	if errors.Is(err, fs.ErrNotExist) { // no server has ever run
		return nil
	}
	return err
}

// reloadOnRequest gives srv the config file again at each SIGHUP or [app.requestReload], until ctx ends.
func (a *app) reloadOnRequest(ctx context.Context, srv *server.Server, dataDir string, logger *slog.Logger) {
	configPath := a.configTarget() // the file may not exist yet; fermata add can create it
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	marker := func() string {
		text, _ := os.ReadFile(reloadMarker(dataDir, configPath)) // a missing marker reads as ""
		return string(text)
	}
	seen, poll := marker(), time.Tick(time.Second)
	go func() {
		for {
			select {
			case <-hangups:
			case <-poll:
				now := marker()
				if now == seen {
					continue
				}
				seen = now
			case <-ctx.Done():
				return
			}
			config, err := a.serverConfig(configPath)
			if err == nil {
				err = srv.Reload(config)
			}
			if err != nil {
				logger.Error("the config was not reloaded, so the old one stays", "error", err)
			} else {
				logger.Info("reloaded the sources and the policy; any other setting needs a restart")
			}
		}
	}()
}
