//go:build linux

package e2e

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

var (
	crashKills = flag.Int("kills", 20, "how many times the crash test kills the server or a worker")
	crashSeed  = flag.Uint64("seed", 1, "chooses the crash test's scripts, victims and moments; 0 draws one")
)

const inFlight = 50 // executions

// TestCrashesRepeatNothingAndLoseNothing kills the server and its workers under load. The
// seed fixes what is done, but not how the scheduler interleaves it.
func TestCrashesRepeatNothingAndLoseNothing(t *testing.T) {
	seed := cmp.Or(*crashSeed, rand.Uint64())
	t.Logf("-seed=%d -kills=%d", seed, *crashKills)
	s := newStorm(t)

	var drivers sync.WaitGroup
	var calm atomic.Bool
	ctx, giveUp := context.WithCancel(t.Context())
	t.Cleanup(func() { calm.Store(true); giveUp(); drivers.Wait() })
	for i := range inFlight {
		d := s.newDriver(i, seed)
		drivers.Go(func() {
			for !calm.Load() && !t.Failed() {
				d.runOne(ctx)
			}
		})
	}
	random := rand.New(rand.NewPCG(seed, inFlight))
	for kill := 0; kill < *crashKills && !t.Failed(); kill++ {
		// Counting requests keeps pace with a slow machine. The delay then picks the moment.
		for range 1 + random.IntN(60) {
			receive(t, s.bank.traffic, "a request to the bank")
		}
		time.Sleep(time.Duration(random.Int64N(int64(bankDelay))))
		if random.IntN(3) == 0 {
			s.killWorker(random.Int())
		} else {
			s.killServer()
		}
	}
	calm.Store(true)
	// The limit starts only now: a repeat suspect waits for a server that outlives the crash-loop backoff.
	defer time.AfterFunc(2*patience, giveUp).Stop()
	drivers.Wait()
	if t.Failed() {
		return
	}
	s.newDriver(inFlight, seed).finishUnreported()
	s.books.balance()
	t.Log(s.tally.String())
	if *crashKills >= 20 && s.tally.counts[unknownWrites] == 0 {
		t.Error("no kill met a write in flight, so this run shows nothing")
	}
}

// A storm is a server that keeps being killed, and all that is known of its work.
type storm struct {
	t     *testing.T
	site  *site
	bank  *bank
	books *books
	tally *tally
	web   *http.Client // reaches the server of the moment, whatever the URL's port

	restarting sync.RWMutex
	server     *server
}

func newStorm(t *testing.T) *storm {
	s := &storm{t: t, site: &site{t: t, dir: t.TempDir()}, tally: &tally{counts: map[string]int{}}}
	s.books = newBooks(t, s.tally)
	s.bank = newBank(t, s.books)
	// Scripts share workers, so killing one has many replayed.
	s.site.write("fermata.yaml", s.bank.config()+"limits: {workers: 12, timeout: 10m}\n")
	s.server = s.site.serve()
	s.web = &http.Client{Transport: &http.Transport{DialContext: s.dial, MaxIdleConnsPerHost: inFlight}}
	t.Cleanup(s.web.CloseIdleConnections)
	return s
}

// dial waits out a restart, so it never tries a port that the server has left.
func (s *storm) dial(ctx context.Context, network, _ string) (net.Conn, error) {
	s.restarting.RLock()
	defer s.restarting.RUnlock()
	if err := s.t.Context().Err(); err != nil {
		return nil, err
	}
	return new(net.Dialer).DialContext(ctx, network, strings.TrimPrefix(s.server.url, "http://"))
}

func (s *storm) killServer() {
	s.restarting.Lock()
	defer s.restarting.Unlock()
	old := s.server
	s.tally.add("workers that had to die with their server", len(workersOf(old)))
	old.kill()
	if old.cmd.ProcessState.Exited() {
		s.t.Fatalf("the server had ended by itself: %v", old.cmd.ProcessState)
	}
	for deadline := time.Now().Add(patience); len(workersOf(old)) > 0; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			s.t.Fatalf("workers outlived their server: %v", workersOf(old))
		}
	}
	s.server = s.site.serve()
	s.tally.add("kills of the server", 1)
}

// killWorker prefers one in the middle of a step.
func (s *storm) killWorker(choice int) {
	for {
		workers, what := workersOf(s.server), "kills of a waiting worker"
		if busy := slices.DeleteFunc(slices.Clone(workers), func(w worker) bool { return w.state != "R" }); len(busy) > 0 {
			workers, what = busy, "kills of a running worker"
		}
		if len(workers) > 0 && workers[choice%len(workers)].kill(s.server) {
			s.tally.add(what, 1)
			return
		}
		receive(s.t, s.bank.traffic, "the server to start a worker")
	}
}

// A worker is a process as /proc describes it.
type worker struct {
	pid, parent, session int
	state                string
}

func describeWorker(pid int) worker {
	w := worker{pid: pid}
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)) // one that has gone is in no session
	afterName := string(stat[strings.LastIndexByte(string(stat), ')')+1:])
	_, _ = fmt.Sscan(afterName, &w.state, &w.parent, new(int), &w.session)
	return w
}

// workersOf finds the living processes in the session that srv leads. Orphans stay in it.
func workersOf(srv *server) (workers []worker) {
	leader := srv.cmd.Process.Pid
	folders, _ := filepath.Glob("/proc/[0-9]*") // the pattern is valid
	for _, folder := range folders {
		pid, _ := strconv.Atoi(filepath.Base(folder))
		if w := describeWorker(pid); w.session == leader && pid != leader && w.state != "Z" {
			workers = append(workers, w)
		}
	}
	return workers
}

// kill takes a handle before it checks the parent, so a reused pid is never signalled.
func (w worker) kill(parent *server) bool {
	handle, _ := os.FindProcess(w.pid) // never fails on Unix
	defer handle.Release()             //nolint:errcheck // nor does this
	return describeWorker(w.pid).parent == parent.cmd.Process.Pid && handle.Kill() == nil
}

// A tally counts what happened, to show that the kills landed where they matter.
type tally struct {
	mu     sync.Mutex
	counts map[string]int
}

func (t *tally) add(what string, n int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.counts[what] += n
}

func (t *tally) String() string {
	var text strings.Builder
	for _, what := range slices.Sorted(maps.Keys(t.counts)) {
		fmt.Fprintf(&text, "\n%7d %s", t.counts[what], what)
	}
	return text.String()
}
