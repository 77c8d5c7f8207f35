package engine_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/fermata/fermata/internal/catalog"
	"github.com/fermata/fermata/internal/engine"
	"github.com/fermata/fermata/internal/engine/runner"
	"github.com/fermata/fermata/internal/policy"
	"github.com/fermata/fermata/internal/source/scripts"
	"github.com/fermata/fermata/protocol"
	"github.com/fermata/fermata/sandbox"
)

func (n *node) plan(x *protocol.Execution) *protocol.Plan {
	n.t.Helper()
	plan, err := n.Plan(n.t.Context(), ann, protocol.PlanParams{ExecutionID: x.ID})
	if err != nil {
		n.t.Fatal(err)
	}
	return plan
}

func (n *node) tryPlanAnswer(by protocol.Caller, x *protocol.Execution, answer protocol.PlanAnswer) (*protocol.Execution, error) {
	return n.Resume(n.t.Context(), engine.Client{Caller: by}, &protocol.ResumeParams{ExecutionID: x.ID, Plan: &answer})
}

func (n *node) approve(x *protocol.Execution, plan *protocol.Plan, deny ...int) *protocol.Execution {
	n.t.Helper()
	return n.must(n.tryPlanAnswer(ann, x, protocol.PlanAnswer{ID: plan.ID, Deny: deny}))
}

func (w *world) refunds() []string {
	return slices.DeleteFunc(w.requests(), func(request string) bool { return !strings.HasPrefix(request, "shop.refund") })
}

// withSaved adds the source desk, whose tools are these scripts.
func (w *world) withSaved(codes map[string]string) engine.Options {
	tools, desk := w.catalog("https://shop.test"), catalog.Source{Name: "desk"}
	for name, code := range codes {
		desk.Tools = append(desk.Tools, scripts.Tool(protocol.ToolDefinition{Name: name}, code, nil))
	}
	if err := tools.Add(desk); err != nil {
		w.t.Fatal(err)
	}
	return engine.Options{Catalog: tools}
}

func compiled(t *testing.T, config policy.Config) *policy.Policy {
	t.Helper()
	rules, err := policy.Compile(config)
	if err != nil {
		t.Fatal(err)
	}
	return rules
}

func TestOneAnswerApprovesAPlanLessItsDeniedRow(t *testing.T) {
	const calls = 100 // more than are sent at once
	for name, code := range map[string]string{
		"in turn":  `for (let id = 1; id <= 100; id++) try { await api.shop.refund({id}) } catch {}`,
		"together": `await Promise.all(Array.from({length: 100}, (_, i) => api.shop.refund({id: i + 1})))`,
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			n := w.start(engine.Options{})
			x := n.execute(code)
			plan := n.plan(x)
			if w.wantSent(); len(plan.Calls) != calls || !plan.Complete {
				t.Fatalf("plan = %s", show(plan))
			}
			expect(t, plan.Calls[0], `{"n":1,"tool":"shop.refund","arguments":{"id":1},"line":1,"decision":"ask","callbackId":"~cb_"}`)
			expect(t, plan.Calls[calls-1], `{"n":100,"arguments":{"id":100},"destination":"https://shop.test","reason":"~need approval"}`)

			n.crash()
			n = w.start(engine.Options{})
			if again := n.plan(x); again.ID != plan.ID {
				t.Errorf("the plan's id changed from %s to %s", plan.ID, again.ID)
			}
			if x = n.approve(x, plan, 2); !x.Status.Ended() || x.OutcomeUnknown {
				t.Fatalf("after the answer: %s", show(x))
			}
			n.approve(x, plan) // a repeat changes nothing
			if sent := w.requests(); len(sent) != calls-1 || slices.Contains(sent, `shop.refund {"id":2}`) {
				t.Errorf("sent %d calls: %q", len(sent), sent)
			}
		})
	}
}

func TestReferencesAreFilledIn(t *testing.T) {
	w := newWorld(t)
	n := w.start(engine.Options{})
	x := n.execute(`
		const made = []
		for (const id of [7, 8]) {
			const order = await api.shop.refund({id, items: [{name: "a\"b"}]})
			if (order.error) throw new Error(order.error)
			console.log(order)
			const again = await api.shop.get({id: order.id})
			await api.shop.refund({of: order.id, note: "#" + order.id + " " + order.items[0].name, seen: again, at: new Date()})
			made.push({...order, name: order.items[0].name.trim()})
		}
		return made.length`)
	plan := n.plan(x)
	expect(t, plan, `{"complete":true,"calls":[{"n":1,"references":null},
		{"n":2,"references":["/of","/note","/seen","/at"],"arguments":{"of":"‹id of call 1›","note":"#‹id of call 1› ‹items.0.name of call 1›",
			"seen":"‹result of shop.get at line 7›","at":"‹time of this call›"}},
		{"n":3},{"arguments":{"of":"‹id of call 3›"}}]}`)
	w.wantSent()
	expect(t, n.get(x, 0), `{"logs":[],"stats":{"toolCalls":1}}`)
	expect(t, n.approve(x, plan), `{"status":"success","result":2,"stats":{"approvals":1}}`)
}

func TestARowMayHoldTheTimeOfItsCall(t *testing.T) {
	n := newWorld(t).start(engine.Options{})
	x := n.execute(`for (const id of [1, 2, 3]) await api.shop.refund({id, at: Date.now(), name: "a\" 1-" + Date.now()})`)
	plan := n.plan(x)
	expect(t, plan.Calls[2], `{"references":["/at","/name"],"arguments":{"id":3,"at":"‹time of this call›","name":"a\" 1-‹time of this call›"}}`)
	expect(t, n.approve(x, plan), `{"status":"success","stats":{"approvals":1}}`)
}

func TestLookingAheadSaysWhyItStops(t *testing.T) {
	for rest, want := range map[string]string{
		`for (const item of r.items) await api.shop.refund(item)`:       "line 2 iterates over a result that is not known yet",
		`r.items.forEach(item => api.shop.refund(item))`:                "line 2 iterates over",
		`await api.shop.refund({amount: r.total * 2})`:                  "line 2 calculates with",
		`await api.shop.refund(r)`:                                      "line 2 passes the whole of",
		`await api.shop.refund({...r})`:                                 "line 2 passes a value that is worked out",
		`await api.shop.get({name: r.name.trim()})`:                     "line 2 passes a value that is worked out",
		"await api.shop.get({name: `${r.name}`.toUpperCase()})":         "line 2 passes a value that is worked out",
		`await api.shop.refund({[r.name]: 1})`:                          "line 2 passes a value that is worked out",
		`await api.shop.refund({id: "fermatarefv99x"})`:                 "line 2 passes a value that is worked out",
		`await api.shop.missing({})`:                                    "line 2 would fail: no such order",
		`throw new Error("no " + r.id)`:                                 "line 2 would fail: its error holds a result",
		`await new Promise(() => {})`:                                   "would wait for ever",
		`for (;;) await api.shop.get({id: 1})`:                          "stops after 5000 calls",
		`for (;;) await api.log.add({text: "x".repeat(1 << 20)})`:       "stops after 8 MiB",
		`await atp.embedding.search("x"); await atp.embedding.embed(r)`: "line 2",
	} {
		w := newWorld(t)
		n := w.start(engine.Options{})
		plan := n.plan(n.execute("const r = await api.shop.refund({id: 1})\n" + rest))
		if plan.Complete || !strings.Contains(plan.Reason, want) || plan.Calls[0].CallbackID == "" || len(w.requests()) > 1 {
			t.Errorf("%s: reason %q, want %q; sent %d", rest, plan.Reason, want, len(w.requests()))
		}
	}
}

func TestACallThatDiffersFromItsRowAsks(t *testing.T) {
	w := newWorld(t)
	n := w.start(engine.Options{})
	x := n.execute(`
		const r = await api.shop.refund({id: 1, small: false})
		await api.shop.refund({id: 2, amount: r.small ? 5 : 900})
		for (const id of [3, 4]) await api.shop.refund({id}).catch(() => {})`)
	first := n.plan(x)
	expect(t, first.Calls[1], `{"arguments":{"amount":5}}`)
	x = n.approve(x, first, 4)
	w.wantSent(`shop.refund {"id":1,"small":false}`)

	second := n.plan(x) // what the first settled is not asked again
	expect(t, second, `{"calls":[{"n":1,"arguments":{"amount":900}}]}`)
	expect(t, n.approve(x, second), `{"status":"success"}`)
	w.wantSent(`shop.refund {"id":1,"small":false}`, `shop.refund {"id":2,"amount":900}`, `shop.refund {"id":3}`)
}

func TestARowCoversOneCall(t *testing.T) {
	w := newWorld(t)
	n := w.start(engine.Options{})
	x := n.execute(`
		const r = await api.shop.refund({done: false})
		await api.shop.refund({id: 2})
		if (!r.done) await api.shop.refund({id: 2})`)
	expect(t, n.approve(x, n.plan(x)), `{"status":"paused"}`)
	w.wantSent(`shop.refund {"done":false}`, `shop.refund {"id":2}`)
}

func TestPlanAnswersThatAreRefused(t *testing.T) {
	w := newWorld(t)
	n := w.start(engine.Options{})
	x := n.execute(`for (const id of [1, 2, 3]) await api.shop.refund({id})`)
	plan := n.plan(x)

	_, err := n.tryPlanAnswer(protocol.Caller{User: "ann", Permissions: []protocol.Permission{protocol.PermissionExecute}}, x, protocol.PlanAnswer{ID: plan.ID})
	expectCode(t, err, protocol.CodeForbidden)
	_, err = n.tryPlanAnswer(bob, x, protocol.PlanAnswer{ID: plan.ID})
	expectCode(t, err, protocol.CodeNotFound)
	_, err = n.tryPlanAnswer(ann, x, protocol.PlanAnswer{ID: plan.ID, Through: new(0)})
	expectCode(t, err, protocol.CodeInvalidParams)
	_, err = n.tryPlanAnswer(ann, x, protocol.PlanAnswer{ID: plan.ID, Deny: []int{4}})
	expectCode(t, err, protocol.CodeInvalidParams)
	_, err = n.Resume(t.Context(), engine.Client{Caller: ann}, &protocol.ResumeParams{
		ExecutionID: x.ID, Plan: &protocol.PlanAnswer{ID: plan.ID}, Answers: []protocol.Answer{first(t, x, no)},
	})
	expectCode(t, err, protocol.CodeInvalidParams)
	w.wantSent()

	x = n.answer(x, yes)
	_, err = n.tryPlanAnswer(ann, x, protocol.PlanAnswer{ID: plan.ID})
	expectCode(t, err, protocol.CodeConflict)

	x = n.must(n.tryPlanAnswer(ann, x, protocol.PlanAnswer{ID: n.plan(x).ID, Through: new(1)}))
	expect(t, x, `{"status":"paused"}`)
	w.wantSent(`shop.refund {"id":1}`, `shop.refund {"id":2}`)
}

func TestAPlanHoldsOnlyForItsDestination(t *testing.T) {
	w := newWorld(t)
	n := w.start(engine.Options{})
	x := n.execute(`await api.shop.refund({id: 1}); await api.shop.refund({id: 2})`)
	plan := n.plan(x)
	n.stop()
	n = w.start(engine.Options{Catalog: w.catalog("https://elsewhere.test")})
	x = n.answer(n.approve(x, plan), yes)
	expect(t, x, `{"status":"paused"}`)
	w.wantSent(`shop.refund {"id":1}`)
}

func TestAKeyApprovesOnlyTheRowsOfItsSources(t *testing.T) {
	w := newWorld(t)
	w.linked.Store(true)
	n := w.start(engine.Options{})
	x := n.execute(`await api.shop.refund({id: 1}); await api.crm.put({id: 2})`)
	limited := ann
	limited.Sources = []string{"shop"}
	plan, err := n.Plan(t.Context(), limited, protocol.PlanParams{ExecutionID: x.ID})
	if err != nil {
		t.Fatal(err)
	}
	expect(t, plan, `{"complete":false,"calls":[{"tool":"shop.refund"}]}`)
	expect(t, n.must(n.tryPlanAnswer(limited, x, protocol.PlanAnswer{ID: plan.ID})), `{"status":"paused"}`)
	w.wantSent(`shop.refund {"id":1}`)
}

func TestUnseenSensitiveDataAsksAgain(t *testing.T) {
	w := newWorld(t)
	n := w.start(engine.Options{})
	x := n.execute(`
		const r = await api.shop.refund({id: 1})
		const secret = await api.vault.read({id: r.id})
		await api.log.add({text: "seen"})
		await api.log.add({text: secret.id})`)
	plan := n.plan(x)
	expect(t, plan, `{"calls":[{},{"decision":"ask","reason":"~sensitive data","asksAgain":null},{"asksAgain":true}]}`)
	expect(t, n.approve(x, plan), `{"status":"paused"}`)
	w.wantSent(`shop.refund {"id":1}`, `vault.read {"id":1}`, `log.add {"text":"seen"}`)
}

func TestPlansFollowSavedScripts(t *testing.T) {
	w := newWorld(t)
	options := w.withSaved(map[string]string{"close": `const r = await api.shop.refund({id: context.id}); await api.log.add({id: r.id}); return r.id`})
	one := sandbox.NewPool(sandbox.Options{MaxWorkers: 1}) // so that each VM takes another's worker
	defer one.Close()
	options.Scripts = runner.Scripts(one)
	n := w.start(options)
	x := n.execute(`
		await api.shop.big({bytes: 100000})
		const id = await api.desk.close({id: 1})
		await api.desk.close({id})
		await api.shop.refund({id: crypto.randomUUID()})`)
	plan := n.plan(x)
	expect(t, plan, `{"complete":true,"calls":[{"arguments":{"id":1}},{"tool":"log.add","decision":"allow"},
		{"arguments":{"id":"‹id of call 1›"}},{"tool":"log.add"},{"tool":"shop.refund"}]}`)
	expect(t, n.approve(x, plan), `{"status":"success","stats":{"approvals":1}}`)
}

func TestAPlanIsMadeAndAnsweredThroughAnotherNode(t *testing.T) {
	w := newWorld(t)
	owner, other := w.start(engine.Options{}), w.start(engine.Options{})
	x := owner.execute(`for (const id of [1, 2]) await api.shop.refund(await api.shop.get({id}))`)
	x = other.approve(x, other.plan(x))
	expect(t, x, `{"status":"success"}`)

	var events []string
	for _, e := range other.must(other.Get(t.Context(), engine.Client{Caller: ann}, &protocol.GetParams{ExecutionID: x.ID, Timeline: true})).Timeline {
		if e.Type == protocol.AuditEarlyRead || e.Type == protocol.AuditPlanAnswered || strings.Contains(e.Detail, "approved as") {
			detail, _, _ := strings.Cut(e.Detail, "pl_")
			events = append(events, fmt.Sprintf("%s %s %s%s", e.Type, e.User, e.Arguments, detail))
		}
	}
	if want := []string{`lookahead.read ann {"id":2}`, "plan.answered ann ", "policy.decided ann approved as call 2 with "}; !slices.Equal(events, want) {
		t.Errorf("audit = %q, want %q", events, want)
	}
}

func TestDryRun(t *testing.T) {
	w := newWorld(t)
	n := w.start(engine.Options{})
	config := protocol.ExecutionConfig{DryRun: true, IdempotencyKey: "k", Code: `
		const order = await api.shop.get({id: 7})
		await atp.cache.set("k", 1)
		await new Promise(wake => setTimeout(wake, 3600_000))
		await api.log.add({text: await atp.llm.call("Why?")})
		await api.nest.confirm({})
		await api.shop.refund({id: order.id})`}
	x := n.run(config)
	expect(t, x, `{"status":"success","callbacks":[],"plan":{"id":null,"complete":true,"calls":[
		{"tool":"log.add","decision":"allow","arguments":{"text":"‹result of atp.llm.call at line 5›"}},
		{"tool":"shop.refund","decision":"ask","arguments":{"id":7}}]}}`)
	w.wantSent(`shop.get {"id":7}`)
	expect(t, n.run(protocol.ExecutionConfig{IdempotencyKey: "k", Code: `return await atp.cache.has("k")`}), `{"result":false}`)

	expect(t, n.run(protocol.ExecutionConfig{DryRun: true, Code: `await api.shop.strict({id: "x"})`}), `{"status":"error","errorInfo":{"code":"INVALID_ARGUMENTS"}}`)
	expect(t, n.run(protocol.ExecutionConfig{DryRun: true, Code: `return (`}), `{"status":"error","errorInfo":{"code":"SYNTAX_ERROR"}}`)
}

func TestAPlanOfAContinuationLeavesOutWhatIsReused(t *testing.T) {
	w := newWorld(t)
	n := w.start(engine.Options{})
	failed := n.execute(`await api.log.add({id: 1}); await api.log.lost({id: 2})`)
	config := protocol.ExecutionConfig{
		Code:            `await api.shop.refund({id: 0}); await api.log.add({id: 1}); await api.log.lost({id: 2})`,
		ResumeFromState: &protocol.ResumeState{ExecutionID: failed.ID}, DryRun: true,
	}
	const want = `{"calls":[{"tool":"shop.refund"},{"tool":"log.lost","decision":"ask","asksAgain":true}]}`
	dry := n.run(config)
	expect(t, dry.Plan, want)
	_, err := n.Execute(t.Context(), engine.Client{Caller: ann}, &protocol.ExecutionConfig{Code: config.Code, ResumeFromState: &protocol.ResumeState{ExecutionID: dry.ID}})
	expectCode(t, err, protocol.CodeConflict)

	config.DryRun = false
	x := n.run(config)
	plan := n.plan(x)
	expect(t, plan, want)
	expect(t, n.approve(x, plan), `{"status":"paused"}`)
	w.wantSent(`log.add {"id":1}`, `log.lost {"id":2}`, `shop.refund {"id":0}`)
}

func TestAPlanShowsArgumentsAsTheyWillBeSent(t *testing.T) {
	w := newWorld(t)
	n := w.start(engine.Options{})
	x := n.execute(`for (const id of [1, 2, 3]) await api.till.pay({id}).catch(() => {})`)
	plan := n.plan(x)
	expect(t, plan.Calls, `[{"arguments": {"id": "1"}}, {"arguments": {"id": "2"}}, {"arguments": {"id": "3"}}]`)
	expect(t, n.approve(x, plan, 2), `{"status": "success"}`)
	w.wantSent(`till.pay {"id":"1"}`, `till.pay {"id":"3"}`)
}

func TestLookingAheadEndsThoughCallsKeepAsking(t *testing.T) {
	w := newWorld(t)
	n := w.start(engine.Options{})
	x := n.execute(`
		api.shop.refund({id: 1})
		for (let i = 0; i < 100; i++) {
			await new Promise(wake => setTimeout(wake, 50))
			api.shop.refund({at: Date.now() + 1})
		}
		await api.shop.slow({ms: 200})`)
	plan := n.plan(x)
	if looks := len(w.requests()); looks > 2 || len(plan.Calls) != 101 {
		t.Fatalf("%d rows, after looking ahead %d times", len(plan.Calls), looks)
	}
	n.cancel(x)
}

func TestADeniedCallAsksIfItsArgumentsHaveChanged(t *testing.T) {
	w := newWorld(t)
	n := w.start(engine.Options{})
	x := n.execute(`
		const r = await api.shop.refund({big: false})
		await api.log.add({other: r.big ? 1 : 2})
		for (const id of [1, 2]) await api.log.add({id, size: id > 1 && r.big ? "big" : "small"})`)
	plan := n.plan(x)
	expect(t, plan.Calls[3], `{"decision":"allow","arguments":{"id":2,"size":"big"}}`)
	x = n.approve(x, plan, 4)
	expect(t, x.Callbacks, `[{"payload":{"gate":{"reason":"~denied call 4"}}}]`)
	w.wantSent(`shop.refund {"big":false}`, `log.add {"other":2}`, `log.add {"id":1,"size":"small"}`)

	n.crash()
	n = w.start(engine.Options{})
	expect(t, n.approve(x, n.plan(x)), `{"status":"success"}`)
}

func TestARowIsNotShownAsBlockedBeforeItsArgumentsAreKnown(t *testing.T) {
	for amount, outcome := range map[int]string{40: `{"status":"success"}`, 5000: `{"errorInfo":{"code":"BLOCKED"}}`} {
		w := newWorld(t)
		n := w.start(engine.Options{Policy: compiled(t, policy.Config{Rules: []policy.Rule{{Action: policy.Block, Tool: []string{"pay"}, When: "args.amount > 1000"}}})})
		x := n.execute(fmt.Sprintf(`const r = await api.shop.refund({total: %d}); await api.till.pay({amount: r.total})`, amount))
		plan := n.plan(x)
		expect(t, plan.Calls[1], `{"decision":"ask","reason":"~policy rule 1 may block it"}`)
		expect(t, n.approve(x, plan), outcome)
	}
}

func TestALoopThatWaitsForItsOwnWritesIsListedOnce(t *testing.T) {
	for code, rows := range map[string]int{
		`while ((await api.shop.get({left: 1})).left) await api.shop.refund({id: 1})`:                             1,
		`for (let r = {}; r.state !== "done";) { r = await api.shop.refund({}); await api.till.pay({id: r.id}) }`: 2,
		`for (let i = 0; i < 30; i++) await api.shop.refund({id: 1})`:                                             30,
		`for (let id = 0; ; id++) { await api.shop.refund({id}); await api.till.pay({}) }`:                        5001,
	} {
		n := newWorld(t).start(engine.Options{})
		if plan := n.plan(n.execute(code)); len(plan.Calls) != rows {
			t.Errorf("%s: %d rows, want %d", code, len(plan.Calls), rows)
		}
	}
}

func TestLookingAheadMakesNoReadThatASensitiveScriptWouldAskAbout(t *testing.T) {
	w := newWorld(t)
	options := w.withSaved(map[string]string{"payroll": `await api.shop.get({id: 1})`})
	options.Policy = compiled(t, policy.Config{Sensitive: []string{"desk.payroll"}})
	n := w.start(options)
	const code = `await api.desk.payroll({})`
	expect(t, n.execute(code), `{"status":"paused"}`)
	expect(t, n.run(protocol.ExecutionConfig{Code: code, DryRun: true}).Plan, `{"calls":[{"tool":"shop.get","decision":"ask"}]}`)
	w.wantSent()
}
