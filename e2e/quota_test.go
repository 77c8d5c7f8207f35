//go:build unix

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/fermata/fermata/protocol"
)

func TestAFullCacheRefusesValuesUntilSomeAreDeleted(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	site.write("fermata.yaml", "limits: {dataStorage: 1MiB}")
	expectResult(t, site.serve().execute(`
		const value = "x".repeat(200000)
		let stored = 0, refusal
		try { for (; stored < 20; stored++) await atp.cache.set("k" + stored, value) } catch (e) { refusal = e.code }
		await atp.cache.delete("k0")
		await atp.cache.set("last", value)
		return [stored, refusal]`), `[5,"TOO_LARGE"]`)
}

func TestA2ATasksCountAgainstTheirUsersStorage(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	site.write("fermata.yaml", site.shop.config()+"limits: {dataStorage: 1MiB}\n")
	a := hostA2AAgent(t, site, "shop.refund")
	a.send("0", "hi", "").has(t, taskState, "COMPLETED")
	for i := range 40 { // large ones, and then ever smaller ones
		size := 60_000 >> max(i/2-10, 0)
		a.request("POST /agents/", fmt.Sprintf(`{"type":"config","name":"a%d","framework":"langchain","instruction":%q}`, i, strings.Repeat("x", size)))
	}
	a.send("1", "hi", "").has(t, "body", "limits.dataStorage")
	a.send("0", "hi", "").has(t, taskState, "COMPLETED")
}

func TestAUserWithNoRoomForExecutionsCanStillFinishThem(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	site.write("fermata.yaml", "limits: {journalStorage: 1MiB}")
	s := site.serve()
	const script = `await atp.approval.request("Go?"); return 1`
	small := s.execute(script)
	large := s.mustCall(protocol.MethodExecute, protocol.ExecutionConfig{Code: script, Context: []byte(`{"text":"` + strings.Repeat("x", 2<<20) + `"}`)})

	_, err := s.call(protocol.MethodExecute, protocol.ExecutionConfig{Code: script})
	if protocol.CodeOf(err) != protocol.CodeTooLarge || !strings.Contains(protocol.AsError(err, "").Hint, "limits.journalStorage") {
		t.Fatalf("error = %v, want TOO_LARGE and the setting's name", err)
	}
	expectResult(t, s.answer(expectPause(t, large, 1)[0], true), "1")
	if x := s.mustCall(protocol.MethodCancel, protocol.CancelParams{ExecutionID: small.ID}); x.Status != protocol.StatusCancelled {
		t.Errorf("status = %s, want cancelled", x.Status)
	}
}
