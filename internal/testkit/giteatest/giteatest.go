//go:build unix

// Package giteatest starts a real Gitea for a test, on loopback and in a temporary folder.
//
// It has one administrator and no repository, and makes no connection of its own.
// Without one installed the test fails. Only tests import this package.
package giteatest

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/fermata/fermata/internal/testkit/unprivileged"
)

// The administrator.
const (
	User     = "octo"
	Password = "gitea-password-5d2a"
)

// A Server is a Gitea that the end of its test stops.
type Server struct {
	URL   string // with no final slash
	Token string // of [User], with every scope
}

// Description is the address of the server's own description, in OpenAPI 2.0.
func (s *Server) Description() string { return s.URL + "/swagger.v1.json" }

const settings = `
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = %d
ROOT_URL = %s/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
[security]
INSTALL_LOCK = true
[oauth2]
JWT_SIGNING_ALGORITHM = HS256
[indexer]
ISSUE_INDEXER_TYPE = db
[cron.update_checker]
ENABLED = false
`

// Start takes a few seconds.
func Start(t testing.TB) *Server {
	t.Helper()
	program, folder := unprivileged.Find(t, "gitea", "gitea"), unprivileged.NewFolder(t)
	command := func(args ...string) *exec.Cmd {
		return folder.Command(program, append(args, "--work-path", folder.Path, "--config", filepath.Join(folder.Path, "app.ini"))...)
	}
	address := folder.FreeAddress()
	s := &Server{URL: "http://" + address.String()}
	folder.Writef("app.ini", settings, address.Port, s.URL)
	stop := folder.Serve(command("web"), "output", os.Kill, func() error {
		reply, err := (&http.Client{Timeout: time.Minute}).Get(s.URL + "/api/healthz")
		if err == nil {
			reply.Body.Close()
		}
		return err
	})
	t.Cleanup(stop)

	out, err := command("admin", "user", "create", "--admin", "--username", User, "--password", Password, "--email", User+"@example.com",
		"--must-change-password=false", "--access-token").CombinedOutput()
	if s.Token = regexp.MustCompile(`\b[0-9a-f]{40}\b`).FindString(string(out)); err != nil || s.Token == "" {
		t.Fatalf("creating Gitea's user: %v\n%s", err, out)
	}
	return s
}
