//go:build interop && linux

package e2e

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fermata/fermata/internal/testkit/pgtest"
)

var chaosTriggers = flag.Int("triggers", 0, "how many ticks, and how many deliveries, meet nodes that are killed; with 0 the test is skipped")

// TestChaosStartsEachTickAndDeliveryOnce has each schedule tick twice, half a minute apart, so that no two ticks merge into one late run.
func TestChaosStartsEachTickAndDeliveryOnce(t *testing.T) {
	n := *chaosTriggers / 2 * 2
	if n == 0 {
		t.Skip("it takes over a minute; run make chaos")
	}
	seed := cmp.Or(*crashSeed, rand.Uint64())
	t.Logf("-seed=%d -triggers=%d", seed, n)
	site, postgres := newSite(t), pgtest.Start(t)
	const note = `await atp.sleep(200); await api.shop.addNote({text: %q + (context.scheduledAt ?? context.id)}).catch(e => { if (e.code != "OUTCOME_UNKNOWN") throw e })`
	scripts := map[string][2]string{"triage": {fmt.Sprintf(note, ""), `allow: [shop.addNote], hook: {secret: ` + webhookSecret + `}`}}
	begins := time.Now().UTC().Add(10 * time.Second).Truncate(time.Minute).Add(time.Minute)
	for i := range n / 2 {
		name := fmt.Sprint("tick", i)
		scripts[name] = [2]string{fmt.Sprintf(note, name), fmt.Sprintf(`allow: [shop.addNote], schedule: "%d,%d %s *"`, i%30, i%30+30, begins.Format("4 15 2 1"))}
	}
	site.desk(scripts)
	nodes := newFleet(t, postgres, configOf(t, site)+"limits: {workers: 8}\nlog: {level: warn}\n")
	var mu sync.RWMutex // held during a restart, so that no sender tries a port that a node has left
	servers := []*server{nodes.serve(), nodes.serve(), nodes.serve()}
	time.Sleep(time.Until(begins))

	deliver := func(id string) (execution string) {
		body := fmt.Sprintf(`{"id":%q}`, id)
		for deadline := time.Now().Add(patience); time.Now().Before(deadline) && t.Context().Err() == nil; time.Sleep(20 * time.Millisecond) {
			mu.RLock()
			address := servers[rand.N(len(servers))].url + "/hooks/desk.triage"
			mu.RUnlock()
			if status, reply := sendWith(t, http.MethodPost, address, signed(webhookSecret, id, time.Now(), body), body); status == http.StatusAccepted {
				return reply.Get("executionId").Str
			} else if status != 0 && status != http.StatusServiceUnavailable {
				t.Errorf("%s: %d %s", id, status, reply)
				break
			}
		}
		return ""
	}
	var senders sync.WaitGroup
	t.Cleanup(senders.Wait)
	accepted := make([][2]string, n)
	for i := range 2 * n { // half of the repeats race with the first, and half come later
		at := begins.Add(time.Minute*time.Duration(i/2)/time.Duration(n) + time.Duration(i%4/3)*3*time.Second)
		senders.Go(func() {
			select {
			case <-time.After(time.Until(at)):
				accepted[i/2][i%2] = deliver(fmt.Sprint("delivery", i/2))
			case <-t.Context().Done():
			}
		})
	}

	random, kills := rand.New(rand.NewPCG(seed, 0)), 0
	for ; time.Since(begins) < time.Minute; kills++ { // just after a whole second, while ticks are being started
		time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(time.Second + time.Duration(random.IntN(20_000))*time.Microsecond)))
		func() {
			mu.Lock()
			defer mu.Unlock()
			victim := random.IntN(len(servers))
			servers[victim].kill()
			servers[victim] = nodes.serve()
		}()
	}
	senders.Wait()
	nodes.awaitNone(`SELECT 'too few' WHERE (SELECT count(*) FROM executions) < $1 UNION ALL SELECT id FROM executions WHERE wake_at IS NOT NULL`, 2*n)

	for i, ids := range accepted {
		if ids[0] == "" || ids[0] != ids[1] {
			t.Errorf("delivery %d was accepted as %q", i, ids)
		}
	}
	for name := range scripts {
		if got := len(servers[0].awaitRuns("desk."+name, 2)); name != "triage" && got != 2 {
			t.Errorf("%s had %d runs, want 2", name, got)
		}
	}
	notes := map[string]bool{}
	for line := range strings.Lines(site.shop.requests.String()) {
		if notes[line] && strings.Contains(line, "text") {
			t.Errorf("the shop received twice: %s", line)
		}
		notes[line] = true
	}
	statuses := nodes.ask(`SELECT status || ': ' || count(*) FROM executions GROUP BY status`)
	if total := nodes.ask(`SELECT count(*)::text FROM executions`)[0]; total != fmt.Sprint(2*n) {
		t.Errorf("there are %s executions, want %d", total, 2*n)
	}
	if failed := nodes.ask(`SELECT detail FROM executions WHERE status <> 'success'`); len(failed) > 0 {
		t.Errorf("some failed: %q", failed)
	}
	t.Logf("nodes killed: %d; executions: %v; notes that reached the shop: %d", kills, statuses, len(notes))
}
