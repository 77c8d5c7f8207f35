//go:build unix

package e2e

import (
	"sync"
	"testing"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/protocol"
)

func TestRunawaysLeaveTheirNeighbourAlone(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	site.write("fermata.yaml", "limits: {memory: 64MiB}\n"+site.shop.config())
	order := site.shop.hold("GET /orders/1")
	srv := site.serve()
	neighbour := srv.launch(`return (await api.shop.getOrder({id: 1})).total`)
	site.shop.requests.await(t, "GET /orders/1")

	var runaways sync.WaitGroup
	for _, runaway := range []struct {
		config protocol.ExecutionConfig
		status protocol.Status
		code   protocol.Code
	}{
		{protocol.ExecutionConfig{Code: `for (;;) {}`, Timeout: 300}, protocol.StatusTimeout, protocol.CodeTimeout},
		{protocol.ExecutionConfig{Code: `const keep = []; for (;;) keep.push(new Uint8Array(1 << 20).fill(1))`}, protocol.StatusError, protocol.CodeMemoryLimit},
	} {
		runaways.Go(func() {
			x, err := srv.call(protocol.MethodExecute, runaway.config)
			if err != nil || x.Status != runaway.status || x.ErrorInfo.Code != runaway.code {
				t.Errorf("%s: got %s, %v; want %s", runaway.config.Code, codec.MustMarshal(x), err, runaway.code)
			}
		})
	}
	expectResult(t, srv.execute(`return 6 * 7`), "42")
	runaways.Wait()

	close(order.release)
	expectResult(t, srv.awaitEnd(neighbour.ID), "25")
	site.shop.expect(t, "GET /orders/1")
}
