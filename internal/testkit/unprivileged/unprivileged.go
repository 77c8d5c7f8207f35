//go:build unix

// Package unprivileged runs a test's real server, such as PostgreSQL, which refuses to run as root.
package unprivileged

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"
	"time"
)

// T is the part of a test that a server needs.
type T interface {
	Helper()
	Context() context.Context
	Cleanup(func())
	Fatal(args ...any)
	Fatalf(format string, args ...any)
}

// A Folder is where a server runs. It lasts as long as its test, and belongs to the user that the server runs as.
type Folder struct {
	Path string
	t    T
	as   *syscall.Credential // nil unless the test runs as root
}

// NewFolder returns an empty one.
func NewFolder(t T) *Folder {
	path, err := os.MkdirTemp("", "fermata-peer-") // another user cannot enter the test's own
	f := &Folder{Path: path, t: t}
	f.check(err)
	t.Cleanup(func() { _ = os.RemoveAll(path) })
	if os.Getuid() == 0 {
		nobody, err := user.Lookup("nobody")
		f.check(err)
		uid, _ := strconv.Atoi(nobody.Uid)
		gid, _ := strconv.Atoi(nobody.Gid)
		f.as = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	}
	f.handOver(path)
	return f
}

func (f *Folder) check(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *Folder) handOver(path string) {
	if f.as != nil {
		f.check(os.Chown(path, int(f.as.Uid), int(f.as.Gid)))
	}
}

// Writef writes a file that the server may change.
func (f *Folder) Writef(name, format string, args ...any) {
	path := filepath.Join(f.Path, name)
	f.check(os.WriteFile(path, fmt.Appendf(nil, format, args...), 0o600))
	f.handOver(path)
}

// Read returns a file's text, or "" if there is no such file.
func (f *Folder) Read(name string) string {
	text, _ := os.ReadFile(filepath.Join(f.Path, name))
	return string(text)
}

// FreeAddress returns a loopback port for the server.
func (f *Folder) FreeAddress() *net.TCPAddr {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	f.check(err)
	defer free.Close()
	return free.Addr().(*net.TCPAddr)
}

// Command prepares a program to run in the folder.
func (f *Folder) Command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = f.Path, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + f.Path}, &syscall.SysProcAttr{Credential: f.as}
	return cmd
}

// Serve starts cmd, with its output in the file logName, and returns once ping succeeds.
// stop, which the caller must call, sends it the signal and waits for it to exit.
func (f *Folder) Serve(cmd *exec.Cmd, logName string, signal os.Signal, ping func() error) (stop func()) {
	f.t.Helper()
	log, err := os.Create(filepath.Join(f.Path, logName))
	f.check(err)
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	f.check(cmd.Start())
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait() // the log says why
		close(exited)
	}()
	stop = func() {
		_ = cmd.Process.Signal(signal) // it may have exited
		<-exited
	}
	for deadline := time.After(2 * time.Minute); ; {
		if err = ping(); err == nil {
			return stop
		}
		select {
		case <-time.After(20 * time.Millisecond):
			continue
		case <-exited:
		case <-deadline:
		}
		stop()
		f.t.Fatalf("%s does not answer: %v\n%s", filepath.Base(cmd.Path), err, f.Read(logName))
	}
}

// Find returns the path of a package's program. It looks at any other paths that are given,
// where make interop-install puts it, and on PATH.
func Find(t T, pkg, program string, others ...string) string {
	_, here, _, _ := runtime.Caller(0)
	for _, name := range append(others, filepath.Join(here, "../../../../bin", pkg, "bin", program), program) {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	t.Fatalf("%s is not installed: run make interop-install", pkg)
	return ""
}
