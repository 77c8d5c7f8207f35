package engine_test

import (
	"context"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/fermata/fermata/internal/budget"
	"github.com/fermata/fermata/internal/catalog"
	"github.com/fermata/fermata/internal/engine"
	"github.com/fermata/fermata/protocol"
)

const mib = 1 << 20

func expectEmpty(t *testing.T, n *node, memory *budget.Budget) {
	t.Helper()
	n.stop()
	if used, _ := memory.Usage(); used != 0 {
		t.Errorf("%d bytes of the budget were never given back", used)
	}
}

func TestResultsPastTheBudgetSpillToTheStore(t *testing.T) {
	memory := budget.New(8 * mib)
	n := newWorld(t).start(engine.Options{Budget: memory})
	paused := n.execute(`let total = 0
		for (let i = 0; i < 30; i++) total += (await api.shop.big({bytes: 1e6})).length
		await atp.approval.request("Go on?")
		return total`)
	if used, _ := memory.Usage(); used > 2*mib {
		t.Errorf("the pause holds %d bytes", used)
	}
	expect(t, n.answer(paused, yes), `{"result": 30000000}`)
	expectEmpty(t, n, memory)
}

func TestAUserPastItsShareIsRefusedAndOthersAreNot(t *testing.T) {
	memory := budget.New(8 * mib)
	n := newWorld(t).start(engine.Options{Budget: memory})
	large := protocol.ExecutionConfig{
		Code: `await api.shop.hang({})`, Context: json.RawMessage(`{"text":"` + strings.Repeat("x", mib) + `"}`), Wait: noWait,
	}
	var err error
	started := 0
	for ; err == nil && started < 10; started++ {
		_, err = n.Execute(t.Context(), engine.Client{Caller: ann}, &large)
	}
	if expectCode(t, err, protocol.CodeBusy); started < 2 {
		t.Error("not even one was started")
	}
	expect(t, n.must(n.Execute(t.Context(), engine.Client{Caller: bob}, &protocol.ExecutionConfig{Code: "return 1"})), `{"result": 1}`)
	expectEmpty(t, n, memory)
}

func TestAContinuationHoldsWhatItInherits(t *testing.T) {
	memory := budget.New(8 * mib)
	n := newWorld(t).start(engine.Options{Budget: memory})
	const reads = `for (let i = 0; i < 10; i++) await api.shop.big({bytes: 1e6});`
	first, second := n.execute(reads+`throw 1`), n.execute(reads+`throw 2`)
	next := &protocol.ExecutionConfig{Code: `await api.shop.hang({})`, ResumeFromState: &protocol.ResumeState{ExecutionID: first.ID}, Wait: noWait}
	running := n.must(n.Execute(t.Context(), engine.Client{Caller: ann}, next))
	next.Code, next.ResumeFromState.ExecutionID, next.Wait = reads+`return 1`, second.ID, nil
	_, err := n.Execute(t.Context(), engine.Client{Caller: ann}, next)
	expectCode(t, err, protocol.CodeBusy)
	n.cancel(running)
	for deadline := time.Now().Add(10 * time.Second); !memory.Ample() && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
	expect(t, n.run(*next), `{"result": 1}`) // alone, it runs although it is larger than the budget
	expectEmpty(t, n, memory)
}

func TestAnExecutionThatCannotSpillFails(t *testing.T) {
	memory := budget.New(4 * mib)
	n := newWorld(t).start(engine.Options{Budget: memory})
	expect(t, n.execute(`const text = "x".repeat(1e6)
		await Promise.all(Array.from({length: 20}, () => api.shop.hang({text})))`), `{"errorInfo": {"code": "MEMORY_LIMIT", "hint": "~totalMemory"}}`)
	expectEmpty(t, n, memory)
}

func TestASlowCheckCostsTheScriptsTimeAndHoldsUpNobody(t *testing.T) {
	w, tools, checking := newWorld(t), catalog.New(), make(chan struct{}, 2)
	tool := w.tool("match", protocol.ToolMetadata{}, func(context.Context, *protocol.Invocation) (json.RawMessage, error) { return nil, nil })
	tool.Check = func(json.RawMessage) error {
		checking <- struct{}{}
		<-t.Context().Done()
		return nil
	}
	if err := tools.Add(catalog.Source{Name: "text", Tools: []protocol.Tool{tool}}); err != nil {
		t.Fatal(err)
	}
	n, code := w.start(engine.Options{Catalog: tools}), `await api.text.match({text: "a".repeat(1e5)})`
	running := n.begin(code)
	<-checking
	page, err := n.List(t.Context(), engine.Client{Caller: admin}, &protocol.ListParams{})
	if err != nil {
		t.Fatal(err)
	}
	expect(t, page, `{"executions": [{"status": "running"}]}`)
	expect(t, n.cancel(running), `{"status": "cancelled"}`)
	expect(t, n.run(protocol.ExecutionConfig{Code: code, Timeout: (500 * time.Millisecond).Milliseconds()}), `{"status": "timeout"}`)
}

func TestCallsKeepTheirOrderBehindASlowCheck(t *testing.T) {
	n := newWorld(t).start(engine.Options{})
	expect(t, n.execute(`await Promise.all([1e6, 1, 1e5, 2].map((length, id) => api.shop.refund({id, text: "x".repeat(length)})))`), `{"callbacks": [
		{"payload": {"context": {"params": {"id": 0}}}}, {"payload": {"context": {"params": {"id": 1}}}},
		{"payload": {"context": {"params": {"id": 2}}}}, {"payload": {"context": {"params": {"id": 3}}}}]}`)
}
