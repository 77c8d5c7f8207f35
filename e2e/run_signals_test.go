//go:build unix

package e2e

import (
	"regexp"
	"syscall"
	"testing"

	"github.com/fermata/fermata/protocol"
)

func TestTermLetsRunFinishItsWriteAndPause(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	note := site.shop.hold("POST /notes")
	p, _, _ := runInTerminal(t, site, refundScript)
	site.shop.requests.await(t, "POST /notes")
	p.signal(syscall.SIGTERM)
	p.output.await(t, "draining")
	close(note.release)
	p.expectExit(3)

	id := p.output.await(t, `Execution (\S+) is paused`)[1]
	server := site.serve()
	paused := server.mustCall(protocol.MethodGet, protocol.GetParams{ExecutionID: id})
	expectResult(t, server.answer(expectPause(t, paused, 1)[0], true), "25")
	site.shop.expect(t, refundRequests...)
}

func TestKilledRunIsContinuedAtTheFirstTry(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	site.shop.hold("POST /refunds")
	p, _, _ := runInTerminal(t, site, `await api.trusted.addNote({text: "a"}); await api.trusted.refund({amount: 5})`)
	site.shop.requests.await(t, "POST /refunds")
	p.kill()

	listing, _ := site.command("executions").Output()
	site.write("fixed.js", `await api.trusted.addNote({text: "a"})`)
	again := start(t, site.command("run", "fixed.js", "--continue", string(regexp.MustCompile(`ex_\w+`).Find(listing))))
	again.expectExit(0)
	site.shop.expect(t, `POST /notes {"text":"a"}`, `POST /refunds {"amount":5}`)
}

func TestSignalledApproveSaysWhereTheExecutionStands(t *testing.T) {
	t.Parallel()
	for signal, want := range map[syscall.Signal]struct {
		output string
		status int
	}{
		syscall.SIGTERM: {"draining", 0},
		syscall.SIGINT:  {`(?s)is running.*Waiting up to .* for work in flight`, 3},
	} {
		site := newSite(t)
		refund := site.shop.hold("POST /refunds")
		site.write("refund.js", `await api.shop.refund({amount: 5})`)
		run := start(t, site.command("run", "refund.js"))
		id := run.output.await(t, `Execution (\S+) is paused`)[1]
		run.expectExit(3)

		approve := start(t, site.command("approve", id))
		site.shop.requests.await(t, "POST /refunds")
		approve.signal(signal)
		approve.output.await(t, want.output)
		close(refund.release)
		approve.expectExit(want.status)
	}
}
