package confine

import (
	"errors"
	"fmt"
	"os"
	"runtime"

	"github.com/elastic/go-seccomp-bpf"
	"github.com/landlock-lsm/go-landlock/landlock"
	landlocksys "github.com/landlock-lsm/go-landlock/landlock/syscall"
	"golang.org/x/sys/unix"

	"github.com/fermata/fermata/sandbox/internal/wire"
)

// threadReserve is address space for the stacks and C heaps of threads yet to start.
const threadReserve = 256 << 20

func restrict(memory int64) []wire.Guard {
	// Optional, so errors are ignored: a name for ps, no core file, and first place for the OOM killer.
	_ = os.WriteFile("/proc/self/comm", []byte(os.Args[0]), 0)
	_ = unix.Setrlimit(unix.RLIMIT_CORE, &unix.Rlimit{})
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0)

	// The order matters: each guard forbids what the previous one needs.
	return []wire.Guard{
		guard("address space", "one huge allocation fails at once", limitAddressSpace(memory)),
		denyPaths(),
		guard("seccomp", "no files, sockets, programs or signals to others", filterSystemCalls()),
	}
}

// limitAddressSpace is a backstop for the server's watch on resident memory.
// The limit is relative, as an idle Go program reserves more than a gigabyte.
func limitAddressSpace(memory int64) error {
	if RaceDetector {
		return errors.New("the race detector needs unlimited address space")
	}
	statm, err := os.ReadFile("/proc/self/statm")
	if err != nil {
		return err
	}
	var pages int64
	if _, err := fmt.Sscan(string(statm), &pages); err != nil {
		return err
	}
	limit := uint64(pages*int64(os.Getpagesize()) + 2*memory + threadReserve)
	return unix.Setrlimit(unix.RLIMIT_AS, &unix.Rlimit{Cur: limit, Max: limit})
}

func denyPaths() wire.Guard {
	version, err := landlocksys.LandlockGetABIVersion()
	if err != nil {
		err = fmt.Errorf("this kernel does not offer it: %w", err)
	} else {
		err = landlock.V10.BestEffort().Restrict()
	}
	return guard("landlock", fmt.Sprintf("no paths, by ABI %d", version), err)
}

// allowedCalls are what the Go runtime needs, and the C library in a cgo build.
var allowedCalls = []string{
	"read", "write", "futex", "epoll_pwait", "nanosleep", "close",
	"mmap", "munmap", "mprotect", "madvise", "brk",
	"clock_nanosleep", "clock_gettime", "sched_yield", "sched_getaffinity",
	"rt_sigaction", "rt_sigprocmask", "rt_sigreturn", "sigaltstack", "restart_syscall",
	"getpid", "gettid", "exit", "exit_group", "getrandom",
	"epoll_create1", "epoll_ctl", "eventfd2", "rseq", "set_robust_list",
}

// filterSystemCalls answers all others with EPERM. It does not kill, as esbuild probes for a terminal.
func filterSystemCalls() error {
	if runtime.GOARCH != "amd64" && runtime.GOARCH != "arm64" {
		return errors.New("there is no list of system calls for " + runtime.GOARCH)
	}
	runtime.LockOSThread() // no_new_privs is per thread, until the filter is applied to all
	defer runtime.UnlockOSThread()
	return seccomp.LoadFilter(seccomp.Filter{NoNewPrivs: true, Flag: seccomp.FilterFlagTSync, Policy: seccomp.Policy{
		DefaultAction: seccomp.ActionErrno,
		Syscalls: []seccomp.SyscallGroup{
			{Action: seccomp.ActionAllow, Names: allowedCalls},
			// A filter cannot read clone3's flags. ENOSYS makes the C library use clone.
			{Action: seccomp.ActionErrno | seccomp.Action(unix.ENOSYS), Names: []string{"clone3"}},
			// These come last: after a failed condition, the library's filter no longer holds the call's number.
			{Action: seccomp.ActionAllow, NamesWithCondtions: []seccomp.NameWithConditions{
				{Name: "clone", Conditions: seccomp.ArgumentConditions{{Operation: seccomp.BitsSet, Value: unix.CLONE_THREAD}}},
				{Name: "tgkill", Conditions: seccomp.ArgumentConditions{{Operation: seccomp.Equal, Value: uint64(os.Getpid())}}},
			}},
		},
	}})
}
