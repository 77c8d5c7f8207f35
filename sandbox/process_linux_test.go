package sandbox

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/fermata/fermata/protocol"
	"github.com/fermata/fermata/sandbox/internal/confine"
)

func TestGuardsTellWhatTheKernelSees(t *testing.T) {
	guards, err := Guards()
	if err != nil {
		t.Fatal(err)
	}
	active := map[string]bool{}
	for _, guard := range guards {
		active[guard.Name] = guard.Active
	}
	if !active["seccomp"] || !active["memory watch"] || active["address space"] == confine.RaceDetector {
		t.Errorf("guards = %v", guards)
	}

	pid := start(t, newPool(t, Options{}), waits).slot.process.cmd.Process.Pid
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", pid))
	for _, thread := range threads {
		if status, _ := os.ReadFile(thread); !strings.Contains(string(status), "Seccomp:\t2") {
			t.Errorf("%s shows no filter", thread)
		}
	}
	environment, err := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid))
	if group, _ := syscall.Getpgid(pid); len(threads) == 0 || err != nil || len(environment) > 0 || group != pid {
		t.Errorf("the worker has %d threads, %d bytes of environment (%v) and group %d", len(threads), len(environment), err, group)
	}
}

func TestSpinningWorkerDiesWithItsServer(t *testing.T) {
	const role = "SANDBOX_TEST_SERVER"
	if os.Getenv(role) != "" {
		pool := NewPool(Options{})
		spun := spin(t.Context(), pool)
		fmt.Println(inState(pool, running)[0].cmd.Process.Pid)
		t.Fatal(<-spun)
	}
	server := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	server.Env = []string{role + "=1"}
	output, _ := server.StdoutPipe()
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	pid, _ := bufio.NewReader(output).ReadString('\n')
	alive := func() bool {
		status, err := os.ReadFile("/proc/" + strings.TrimSpace(pid) + "/status")
		return err == nil && !strings.Contains(string(status), "zombie")
	}
	if !alive() {
		t.Errorf("there is no worker %q", pid)
	}
	_ = server.Process.Kill()
	_ = server.Wait()
	eventually(t, "the worker is dead", func() bool { return !alive() })
}

func measuredPool(t *testing.T, options Options) *Pool {
	if confine.RaceDetector {
		t.Skip("shadow memory blurs the measure")
	}
	return newPool(t, options)
}

func TestTotalMemorySparesTheLargestRunningScript(t *testing.T) {
	pool := measuredPool(t, Options{TotalMemory: 120 << 20})
	spinAfter(t.Context(), pool, "const keep = new Uint8Array(80 << 20).fill(1);")
	script := Script{Source: "console.log(1); const keep = new Uint8Array(50 << 20).fill(1); for (;;);"}
	if _, _, err := pool.Start(t.Context(), script, nil, &shop{}, ample); !errors.Is(err, ErrWorkerLost) || len(inState(pool, running)) != 1 {
		t.Errorf("the smaller script ended with %v, and left %d running", err, len(inState(pool, running)))
	}
}

func TestSwollenWorkerIsNotReused(t *testing.T) {
	pool := measuredPool(t, Options{MaxWorkers: 1})
	swollen := start(t, pool, "const keep = new Uint8Array(270 << 20).fill(1); "+waits).slot.process
	pool.sweep(time.Now())
	if start(t, pool, waits).slot.process == swollen {
		t.Error("the next script got a worker with half its memory gone")
	}
}

func TestTotalMemoryEvictsWaitingScripts(t *testing.T) {
	pool := measuredPool(t, Options{TotalMemory: 100 << 20})
	const holds = "const keep = new Uint8Array(60 << 20).fill(1); await api.shop.list(); keep.length"
	first, second := start(t, pool, holds), start(t, pool, holds)
	pool.sweep(time.Now())
	if _, err := first.Deliver(t.Context(), seven, ample); !errors.Is(err, ErrEvicted) {
		t.Errorf("the first script: %v, want ErrEvicted", err)
	}
	if step, err := second.Deliver(t.Context(), seven, ample); !step.Returned {
		t.Errorf("the second script: %v, %v", step.Failure, err)
	}
}

func TestNobodyIsBlamedForASharedWorkersMemory(t *testing.T) {
	pool := measuredPool(t, Options{MaxWorkers: 1})
	script := Script{Source: "await api.shop.list(); const keep = []; for (;;) keep.push(new Uint8Array(1 << 20).fill(1))", Memory: 128 << 20}
	hog, neighbour := share(t, pool, script, &shop{}), share(t, pool, Script{Source: waits, Memory: script.Memory}, &shop{})
	if step, err := hog.Deliver(t.Context(), seven, ample); !errors.Is(err, ErrCrowded) {
		t.Errorf("in a shared worker: %v, %v; want ErrCrowded", step.Failure, err)
	}
	if _, err := neighbour.Deliver(t.Context(), seven, ample); !errors.Is(err, ErrEvicted) || errors.Is(err, ErrCrowded) {
		t.Errorf("the neighbour: %v, want ErrEvicted", err)
	}
	if _, step, err := pool.Start(t.Context(), script, seven, &shop{}, ample); protocol.CodeOf(step.Failure) != protocol.CodeMemoryLimit {
		t.Errorf("alone: %v, %v; want MEMORY_LIMIT", step.Failure, err)
	}
}
