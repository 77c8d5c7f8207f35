//go:build unix

package e2e

import (
	"slices"
	"sync"
	"syscall"
	"testing"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/protocol"
)

const refundScript = `
	const order = await api.shop.getOrder({id: 7})
	await api.trusted.addNote({text: "refunding"})
	const refund = await api.shop.refund({amount: order.total})
	return refund.amount`

var refundRequests = []string{`GET /orders/7`, `POST /notes {"text":"refunding"}`, `POST /refunds {"amount":25}`}

func TestPauseOutlivesKill(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	first := site.serve()
	approval := expectPause(t, first.execute(refundScript), 1)[0]
	site.shop.expect(t, refundRequests[:2]...)
	first.kill()

	expectResult(t, site.serve().answer(approval, true), "25")
	site.shop.expect(t, refundRequests...)
}

func TestRepeatedAnswerHasOneEffect(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	first := site.serve()
	approval := expectPause(t, first.execute(refundScript), 1)[0]
	var both sync.WaitGroup
	for range 2 {
		both.Go(func() {
			if x, err := first.call(protocol.MethodResume, answerTo(approval, true)); err != nil || string(x.Result) != "25" {
				t.Errorf("one of two answers at once got %s, %v", codec.MustMarshal(x), err)
			}
		})
	}
	both.Wait()
	first.kill()

	second := site.serve()
	expectResult(t, second.answer(approval, true), "25")
	expectResult(t, second.answer(approval, false), "25")
	site.shop.expect(t, refundRequests...)
}

func TestParallelApprovalsKeepTheirOwnAnswers(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	first := site.serve()
	open := expectPause(t, first.execute(`
		const all = await Promise.allSettled([api.shop.refund({amount: 1}), api.shop.refund({amount: 1}), api.shop.getOrder({id: 7})])
		return all.map(one => one.status)`), 2)
	expectPause(t, first.answer(open[1], true), 1)
	first.kill()

	expectResult(t, site.serve().answer(open[0], false), `["rejected","fulfilled","fulfilled"]`)
	site.shop.expect(t, `GET /orders/7`, `POST /refunds {"amount":1}`)
}

func TestWriteInFlightAtKillIsNotSentAgain(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	site.shop.hold("POST /refunds")
	first := site.serve()
	id := first.launch(`try { await api.trusted.refund({amount: 5}) } catch (e) { return e.code }`).ID
	site.shop.requests.await(t, "POST /refunds")
	first.kill()

	x := site.serve().awaitEnd(id)
	expectResult(t, x, `"OUTCOME_UNKNOWN"`)
	if !x.OutcomeUnknown {
		t.Error("the execution is not flagged")
	}
	site.shop.expect(t, `POST /refunds {"amount":5}`)
}

func TestTermLetsAWriteFinish(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	note := site.shop.hold("POST /notes")
	first := site.serve()
	reply := make(chan *protocol.Execution, 1)
	go func() {
		x, err := first.call(protocol.MethodExecute, protocol.ExecutionConfig{Code: refundScript})
		if err != nil {
			x = &protocol.Execution{Error: err.Error()}
		}
		reply <- x
	}()
	site.shop.requests.await(t, "POST /notes")
	first.signal(syscall.SIGTERM)
	first.output.await(t, "draining")
	for {
		if _, err := first.call(protocol.MethodExecute, protocol.ExecutionConfig{Code: "return 1"}); protocol.CodeOf(err) == protocol.CodeBusy {
			break
		} else if err != nil {
			t.Fatalf("new work during the drain got %v, want BUSY", err)
		}
	}
	close(note.release)
	approval := expectPause(t, receive(t, reply, "the reply"), 1)[0]
	first.expectExit(0)

	expectResult(t, site.serve().answer(approval, true), "25")
	site.shop.expect(t, refundRequests...)
}

func TestSecondSignalStopsAtOnce(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	site.shop.hold("POST /notes")
	srv := site.serve()
	srv.launch(refundScript)
	site.shop.requests.await(t, "POST /notes")
	srv.signal(syscall.SIGTERM)
	srv.output.await(t, "draining")
	srv.signal(syscall.SIGTERM)
	srv.expectExit(1)
}

func TestTwoServersShareADataFolder(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	one, other := site.serve(), site.serve()

	// The owner lives, and the answer arrives at its neighbour.
	approval := expectPause(t, one.execute(refundScript), 1)[0]
	other.answer(approval, true)
	expectResult(t, other.awaitEnd(approval.ExecutionID), "25")
	expectResult(t, one.awaitEnd(approval.ExecutionID), "25")
	site.shop.expect(t, refundRequests...)

	// The owner dies, and its neighbour takes over.
	approval = expectPause(t, one.execute(refundScript), 1)[0]
	one.kill()
	expectResult(t, other.answer(approval, true), "25")
	site.shop.expect(t, slices.Repeat(refundRequests, 2)...)
}
