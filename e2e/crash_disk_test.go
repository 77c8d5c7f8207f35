//go:build linux

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/fermata/fermata/protocol"
)

// limitFiles makes the kernel refuse the server's writes past an offset, until lift is called.
func limitFiles(t *testing.T, srv *server, offset uint64) (lift func()) {
	t.Helper()
	prlimit := func(next, previous *unix.Rlimit) {
		if err := unix.Prlimit(srv.cmd.Process.Pid, unix.RLIMIT_FSIZE, next, previous); err != nil {
			t.Fatal(err)
		}
	}
	var usual unix.Rlimit
	prlimit(nil, &usual)
	prlimit(&unix.Rlimit{Cur: offset, Max: usual.Max}, nil)
	return func() { prlimit(&usual, nil) }
}

func TestFullDiskHoldsWritesUntilThereIsRoom(t *testing.T) {
	t.Parallel()
	for name, room := range map[string]int64{"no room": 0, "room for part of a commit": 5000} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			site := newSite(t)
			srv := site.serve()
			approval := expectPause(t, srv.execute(`return (await api.shop.refund({amount: 1})).amount`), 1)[0]
			read := site.shop.hold("GET /orders/2")
			running := srv.launch(`await api.shop.getOrder({id: 2}); return (await api.trusted.refund({amount: 2})).amount`).ID
			site.shop.requests.await(t, "GET /orders/2")

			log, err := os.Stat(filepath.Join(site.dir, "data", "fermata.db-wal"))
			if err != nil {
				t.Fatal(err)
			}
			lift := limitFiles(t, srv, uint64(log.Size()+room))
			expectRefusal := func(method string, params any, remedy string) {
				t.Helper()
				if _, err := srv.call(method, params); protocol.CodeOf(err) != protocol.CodeStoreUnavailable || !strings.Contains(err.Error(), remedy) {
					t.Fatalf("%s on a full disk got %v, want STORE_UNAVAILABLE with %q", method, err, remedy)
				}
			}
			fresh := protocol.ExecutionConfig{Code: `return (await api.trusted.refund({amount: 3})).amount`}
			expectRefusal(protocol.MethodExecute, fresh, "Check the server's disk")
			expectRefusal(protocol.MethodResume, answerTo(approval, true), "send resume")
			close(read.release)
			srv.output.await(t, "cannot commit.*"+running)
			expectResult(t, srv.execute(`return (await api.shop.getOrder({id: 4})).total`), "25")
			site.shop.expect(t, "GET /orders/2", "GET /orders/4")

			lift()
			expectResult(t, srv.answer(approval, true), "1")
			expectResult(t, srv.awaitEnd(running), "2")
			expectResult(t, srv.mustCall(protocol.MethodExecute, fresh), "3")

			// What the failed commits left in the log must not spoil its recovery.
			srv.kill()
			srv = site.serve()
			expectResult(t, srv.awaitEnd(approval.ExecutionID), "1")
			expectResult(t, srv.awaitEnd(running), "2")
			for _, refund := range []string{`{"amount":1}`, `{"amount":2}`, `{"amount":3}`} {
				if n := strings.Count(site.shop.requests.String(), refund); n != 1 {
					t.Errorf("the refund %s arrived %d times", refund, n)
				}
			}
		})
	}
}
