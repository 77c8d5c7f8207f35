package confine

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	landlocksys "github.com/landlock-lsm/go-landlock/landlock/syscall"
)

const childVariable = "CONFINE_TEST_GUARD"

func TestMain(m *testing.M) {
	if guard := os.Getenv(childVariable); guard != "" {
		probe(guard, os.Args[1], os.Args[2], os.Args[3])
		os.Exit(0)
	}
	os.Exit(m.Run())
}

// probe applies a guard, and prints which of its test's things it can still reach.
func probe(guard, folder, tcp, udp string) {
	parent := os.Getppid()
	switch guard {
	case "all":
		Self(64 << 20)
	case "seccomp":
		_ = filterSystemCalls()
	case "landlock":
		denyPaths()
	}
	report := func(name string, err error) {
		if err == nil {
			fmt.Print(name, " ")
		}
	}
	dial := func(network, address string) error {
		_, err := net.Dial(network, address)
		return err
	}
	_, err := os.ReadFile(filepath.Join(folder, "file"))
	report("read", err)
	report("write", os.WriteFile(filepath.Join(folder, guard), nil, 0o600))
	report("tcp", dial("tcp", tcp))
	report("udp", dial("udp", udp))
	report("unix", dial("unix", filepath.Join(folder, "socket")))
	report("signal", syscall.Kill(parent, 0))
	report("tgkill", syscall.Tgkill(parent, parent, 0))
	_, err = os.StartProcess(os.Args[0], []string{"child", "-test.run=^$"}, &os.ProcAttr{Env: []string{}})
	report("exec", err)
}

func TestConfinedProcessReachesNothing(t *testing.T) {
	folder := t.TempDir()
	tcp, errTCP := net.Listen("tcp", "127.0.0.1:0")
	udp, errUDP := net.ListenPacket("udp", "127.0.0.1:0")
	unix, errUnix := net.Listen("unix", filepath.Join(folder, "socket"))
	if err := errors.Join(errTCP, errUDP, errUnix, os.WriteFile(filepath.Join(folder, "file"), nil, 0o600)); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = errors.Join(tcp.Close(), udp.Close(), unix.Close()) })
	reached := func(guard string) string {
		child := exec.CommandContext(t.Context(), os.Args[0], folder, tcp.Addr().String(), udp.LocalAddr().String())
		child.Env = []string{childVariable + "=" + guard, "GORACE=atexit_sleep_ms=0"}
		output, err := child.Output()
		if err != nil {
			t.Fatalf("with %s: %v", guard, err)
		}
		return strings.TrimSpace(string(output))
	}

	if got := reached("none"); got != "read write tcp udp unix signal tgkill exec" {
		t.Errorf("with no guard it reached only %q", got)
	}
	for _, guard := range []string{"all", "seccomp"} {
		if got := reached(guard); got != "" {
			t.Errorf("with %s it reached %q", guard, got)
		}
	}
	// What else Landlock covers depends on the kernel.
	if _, err := landlocksys.LandlockGetABIVersion(); err == nil {
		if got := reached("landlock"); strings.Contains(got, "read") || strings.Contains(got, "write") {
			t.Errorf("with landlock it reached %q", got)
		}
	}
}
