//go:build unix

package pgtest

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
)

// Pooled starts a PgBouncer with a pool_mode and otherwise its defaults, and returns a database's URL through it.
func (s *Server) Pooled(t T, url, mode string) string {
	t.Helper()
	address := s.folder.FreeAddress()
	name := fmt.Sprint("pgbouncer", address.Port)
	s.folder.Writef(name+".users", "%q %q\n", "fermata", Password)
	s.folder.Writef(name+".ini", `[databases]
* = host=127.0.0.1 port=%d
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = scram-sha-256
auth_file = %s.users
pool_mode = %s
`, s.address.Port, address.Port, name, mode)

	program, err := exec.LookPath("pgbouncer")
	if err != nil {
		program = "/usr/sbin/pgbouncer" // Debian's, which is not on every user's PATH
	}
	url = strings.Replace(url, s.Address(), address.String(), 1)
	t.Cleanup(s.folder.Serve(s.folder.Command(program, name+".ini"), name+".log", os.Kill, func() error { return s.ping(url) }))
	return url
}
