package engine_test

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fermata/fermata/internal/catalog"
	"github.com/fermata/fermata/internal/engine"
	"github.com/fermata/fermata/internal/policy"
	"github.com/fermata/fermata/protocol"
)

// A distant upstream answers slowly. Each write changes what later reads give.
type distant struct {
	*world
	*node
	writes, atOnce, mostAtOnce, limit int
	audited                           []string
}

func newDistant(t *testing.T, readAhead bool, options engine.Options) *distant {
	d := &distant{world: newWorld(t)}
	get := func(_ context.Context, call *protocol.Invocation) (json.RawMessage, error) {
		var args struct{ ID int }
		_ = json.Unmarshal(call.Arguments, &args)
		d.mu.Lock()
		d.atOnce++
		d.mostAtOnce = max(d.mostAtOnce, d.atOnce)
		writes, limited := d.writes, d.limit > 0 && d.atOnce > d.limit
		d.mu.Unlock()
		time.Sleep(12 * time.Millisecond)
		d.mu.Lock()
		defer d.mu.Unlock()
		if d.atOnce--; limited {
			return nil, &protocol.Error{Code: protocol.CodeToolFailed, Message: "slow down", Status: 429}
		} else if args.ID%100 == 13 {
			return nil, &protocol.Error{Code: protocol.CodeToolFailed, Message: "no such item", Status: 404}
		}
		return fmt.Appendf(nil, `{"id":%d,"next":%d,"writes":%d,"items":[{"n":%[1]d}]}`, args.ID, args.ID+2, writes), nil
	}
	put := func(context.Context, *protocol.Invocation) (json.RawMessage, error) {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.writes++
		return nil, nil
	}
	options.Catalog, options.Audit = d.catalog("https://shop.test"), d
	if err := options.Catalog.Add(catalog.Source{Name: "far", Approval: protocol.ApproveNever, ReadAhead: readAhead, Tools: []protocol.Tool{
		d.tool("get", protocol.ToolMetadata{OperationType: protocol.Read}, d.recorded("far.get", get)),
		d.tool("put", protocol.ToolMetadata{}, d.recorded("far.put", put)),
	}}); err != nil {
		t.Fatal(err)
	}
	d.node = d.start(options)
	return d
}

func (d *distant) Write(_ context.Context, event protocol.AuditEvent) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if event.Type == protocol.AuditEarlyRead {
		d.audited = append(d.audited, event.Tool+" "+string(event.Arguments))
	}
	return nil
}

func (*distant) Flush(context.Context) error { return nil }

// seen returns the reads and the other requests so far, and those that were audited as early.
func (d *distant) seen() (reads, others, early []string) {
	for _, request := range d.requests() {
		if strings.HasPrefix(request, "far.get") {
			reads = append(reads, request)
		} else {
			others = append(others, request)
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	return reads, others, slices.Clone(d.audited)
}

// untilReadAhead runs code afresh until some read is sent early. On a busy machine, looking ahead may come too late.
func untilReadAhead(t *testing.T, options engine.Options, limit int, code string) (*distant, *protocol.Execution) {
	t.Helper()
	for range 10 {
		d := newDistant(t, true, options)
		d.limit = limit
		x := d.execute(code)
		if _, _, early := d.seen(); len(early) > 0 {
			return d, x
		}
	}
	t.Fatalf("no read was sent early: %s", code)
	return nil, nil
}

const thirtyReads = "let sum = 0; for (let id = 20; id < 50; id++) { const r = await api.far.get({id}); %s } return sum"

func TestLoopsOfSlowReadsAreReadAhead(t *testing.T) {
	for _, body := range []string{
		"sum += r.id",
		"sum += r.id * 1; if (r.id > 99) break",
		"for (const {n} of r.items) sum += n",
		"sum += r.items.map(item => item.n).reduce((a, b) => a + b); console.log(r)",
		"sum += Math.max(...r.items.map(item => item.n))",
	} {
		d, x := untilReadAhead(t, engine.Options{}, 0, fmt.Sprintf(thirtyReads, body))
		expect(t, x, `{"result":1035,"stats":{"toolCalls":30}}`)
		if reads, _, early := d.seen(); len(reads) > 30+8 || d.mostAtOnce > 9 {
			t.Errorf("%s: %d reads, %d of them early, and at most %d at once", body, len(reads), len(early), d.mostAtOnce)
		}
	}
}

func TestSomeLoopsAreNeverReadAhead(t *testing.T) {
	for name, code := range map[string]string{
		"polling":               "for (let i = 0; i < 8; i++) await api.far.get({id: 1})",
		"polling three in turn": "for (let i = 0; i < 9; i++) await api.far.get({id: i % 3})",
		"a cursor":              "for (let id = 0; id < 16; ) id = (await api.far.get({id})).next",
		"a worked-out cursor":   "for (let id = 0, i = 0; i < 8; i++) id = (await api.far.get({id, key: `k${id}`})).next * 1",
		"a cursor in text":      "for (let key = '', id = 0; id < 8; id++) key = `k${(await api.far.get({id, key})).next * 1}`",
		"an offset":             "for (const all = []; all.length < 16; ) { const {items} = await api.far.get({id: all.length}); all.push(...items.concat(0)) }",
		"a rounded cursor":      "for (let id = 20; id < 36; ) id = (await api.far.get({id})).next | 0",
		"a timer":               "for (let id = 0; id < 8; id++) { await api.far.get({id}); await new Promise(wake => setTimeout(wake, 1)) }",
		"a write":               "for (let id = 0; id < 8; id++) { await api.far.get({id}); await api.far.put({id}) }",
		"a write in a callback": "for (let id = 0; id < 8; id++) (await api.far.get({id})).items.slice(1).forEach(() => api.far.put({id}))",
		"a guard":               "for (let id = 0; id < 8; id++) { await api.shop.get({id}); await api.far.get({id}) }",
		"a write under way":     "api.log.hang({}); for (let id = 0; id < 8; id++) await api.far.get({id}); await api.far.put({})",
		"another source":        "for (let id = 0; id < 8; id++) await api.shop.slow({id, ms: 12})",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := newDistant(t, true, engine.Options{})
			x := d.begin(code)
			for len(d.requests()) < 10 && !x.Status.Ended() {
				x = d.get(x, 10*time.Millisecond)
			}
			close(d.release)
			expect(t, d.get(x, time.Minute), `{"status":"success"}`)
			if _, _, early := d.seen(); len(early) > 0 {
				t.Errorf("sent %q early", early)
			}
		})
	}
}

func TestReadAheadPassesPolicy(t *testing.T) {
	for _, action := range []policy.Action{policy.Block, policy.Ask} {
		rules := compiled(t, policy.Config{Rules: []policy.Rule{{Action: action, Tool: []string{"far.get"}, When: "args.id == 30"}}})
		d, x := untilReadAhead(t, engine.Options{Policy: rules}, 0, fmt.Sprintf(thirtyReads, ""))
		if x.Status == protocol.StatusSuccess {
			t.Errorf("a rule to %s had no effect", action)
		}
		if reads, _, early := d.seen(); slices.Contains(reads, `far.get {"id":30}`) {
			t.Errorf("with a rule to %s the eleventh, sent %q, and %q early", action, reads, early)
		}
	}
}

func TestRateLimitEndsReadAhead(t *testing.T) {
	// The harness has no retries of its own, so the script makes them.
	d, x := untilReadAhead(t, engine.Options{}, 1, `let sum = 0; for (let id = 20; id < 50; ) try { sum += (await api.far.get({id})).id; id++ } catch {} return sum`)
	expect(t, x, `{"result":1035}`)
	if _, _, early := d.seen(); len(early) > 16 {
		t.Errorf("%d reads were sent early", len(early))
	}
}

// randomLoop reads ids from first, and now and then does something else.
func randomLoop(r *rand.Rand, first int) string {
	pick := func(from ...string) string { return from[r.IntN(len(from))] }
	at := func() int { return first + 2 + r.IntN(14) }
	id := pick("i", "i", "i", "i", fmt.Sprintf("%d + i %% 7", first), "last.next ?? i", "last.id > 5 ? i : i + 50")
	var body strings.Builder
	for range 1 + r.IntN(3) {
		fmt.Fprintf(&body, "if (r.id %s %d) { %s }\n", pick("===", "===", ">", "!=="), at(), pick(
			"break", "continue", "await api.far.put({i})", "await api.far.put({i})", "console.log(r, Math.random() < 2)", "seen.push(...r.items)",
			"await atp.approval.request('Go on?')", "await new Promise(wake => setTimeout(wake, 1))", "throw new Error('at ' + r.id)", "i += 2",
		))
	}
	return fmt.Sprintf(`last = {}
try { for (let i = %d; i < %d; i++) {
const r = last = await api.far.get({id: %s})%s
seen.push(r)
%s} } catch (e) { seen.push(e.message) }
`, first, first+4+r.IntN(20), id, pick("", ".catch(e => ({id: e.status}))"), &body)
}

func TestReadAheadChangesOnlyTheTime(t *testing.T) {
	var seeds sync.WaitGroup
	var mu sync.Mutex
	var sentEarly, wasted int
	running := make(chan struct{}, 8)
	for seed := range uint64(32) {
		running <- struct{}{}
		seeds.Go(func() {
			defer func() { <-running }()
			t.Run(fmt.Sprint(seed), func(t *testing.T) {
				early, waste := compareReadAhead(t, seed)
				mu.Lock()
				defer mu.Unlock()
				sentEarly, wasted = sentEarly+early, wasted+waste
			})
		})
	}
	seeds.Wait()
	if t.Logf("%d reads were sent early, and %d wasted", sentEarly, wasted); sentEarly == 0 || wasted == 0 {
		t.Error("the scripts did not put read-ahead to the test")
	}
}

// compareReadAhead runs a script without read-ahead, with it, and with it while VMs are lost and the server restarts.
func compareReadAhead(t *testing.T, seed uint64) (sentEarly, wasted int) {
	r := rand.New(rand.NewPCG(seed, 25))
	code := "let last; const seen = []\n" + randomLoop(r, 0) + randomLoop(r, 100) + "return seen"
	run := func(d *distant, restarts bool) string {
		x := d.execute(code)
		for !x.Status.Ended() {
			if restarts {
				d.crash()
				d.node = d.start(d.options)
			}
			x = d.answer(x, yes)
		}
		x = d.get(x, 0)
		var logs []string
		for _, line := range x.Logs {
			logs = append(logs, line.Message)
		}
		_, writes, _ := d.seen()
		return show([]any{x.Status, x.Result, x.Stats.ToolCalls, logs, writes})
	}
	off := newDistant(t, false, engine.Options{})
	want := run(off, false)
	needed, _, early := off.seen()
	if len(early) > 0 || off.mostAtOnce > 1 {
		t.Errorf("without read-ahead, %q were sent early", early)
	}
	for name, options := range map[string]engine.Options{"live": {}, "replayed": {Scripts: dropping(always)}} {
		on := newDistant(t, true, options)
		if got := run(on, name == "replayed"); got != want {
			t.Errorf("%s, got %s\nwant %s\n%s", name, got, want, code)
		}
		reads, _, early := on.seen()
		if waste := len(reads) - len(needed); waste > min(len(needed), len(early)) {
			t.Errorf("%s, %d reads were wasted, of %d needed and %d audited as early\n%s", name, waste, len(needed), len(early), code)
		}
		sentEarly, wasted = sentEarly+len(early), wasted+len(reads)-len(needed)
	}
	return sentEarly, wasted
}

func TestLoopThatBreaksWastesNoMoreThanItUsedOrEight(t *testing.T) {
	for _, used := range []int{2, 3, 4, 7, 8, 20} {
		d := newDistant(t, true, engine.Options{})
		d.execute(fmt.Sprintf("for (let id = 21; ; id++) if ((await api.far.get({id})).id === %d) break", 20+used))
		if reads, _, _ := d.seen(); len(reads)-used > min(used, 8) {
			t.Errorf("a loop of %d reads sent %d", used, len(reads))
		}
	}
}
