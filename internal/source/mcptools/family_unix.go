//go:build unix

package mcptools

import (
	"os/exec"
	"sync"
	"syscall"
)

// A family is a process group: a server, and all that it starts.
type family struct {
	group int
	// kill ends every member. It takes effect once, since the group's number is then free.
	kill func()
}

// The leader of a family kills it when its input ends, which happens however Fermata dies.
// A parent-death signal would reach npx, but not the server that npx started.
const leaderScript = `trap '' TERM; read _; kill -KILL 0`

func startFamily(cmd *exec.Cmd) (*family, error) {
	leader := exec.Command("/bin/sh", "-c", leaderScript)
	leader.Env, leader.SysProcAttr = []string{}, &syscall.SysProcAttr{Setpgid: true}
	if _, err := leader.StdinPipe(); err != nil { // open until Wait
		return nil, err
	}
	f := new(family)
	f.kill = sync.OnceFunc(func() {
		f.signal(syscall.SIGKILL)
		_ = leader.Wait()
	})
	// In an image with no shell the server leads, and has only the end of its input to go by.
	if leader.Start() == nil {
		f.group = leader.Process.Pid
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: f.group}
	if err := cmd.Start(); err != nil {
		f.kill()
		return nil, err
	}
	if f.group == 0 {
		f.group = cmd.Process.Pid
	}
	return f, nil
}

func (f *family) interrupt() { f.signal(syscall.SIGTERM) }

func (f *family) signal(signal syscall.Signal) {
	if f.group != 0 { // which would mean our own
		_ = syscall.Kill(-f.group, signal)
	}
}
