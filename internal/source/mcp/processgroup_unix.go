//go:build unix

package mcp

import (
	"cmp"
	"os/exec"
	"sync"
	"syscall"
)

// A processGroup is a server, and all that it starts.
type processGroup struct {
	id int
	// kill ends every member. Only the first call acts, since the group's id may be reused afterwards.
	kill func()
}

// leaderScript runs in a shell that leads the group, and kills the group when its stdin closes, however Fermata dies. A
// parent-death signal would reach npx, but not the server that npx started.
const leaderScript = `trap '' TERM; read _; kill -KILL 0`

func startProcessGroup(cmd *exec.Cmd) (*processGroup, error) {
	leader := exec.Command("/bin/sh", "-c", leaderScript)
	leader.Env, leader.SysProcAttr = []string{}, &syscall.SysProcAttr{Setpgid: true}
	if _, err := leader.StdinPipe(); err != nil { // open until Wait
		return nil, err
	}
	g := new(processGroup)
	g.kill = sync.OnceFunc(func() {
		g.signal(syscall.SIGKILL)
		_ = leader.Wait()
	})
	// In an image with no shell the server leads the group, and must exit by itself when its input ends.
	if leader.Start() == nil {
		g.id = leader.Process.Pid
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: g.id}
	if err := cmd.Start(); err != nil {
		g.kill()
		return nil, err
	}
	g.id = cmp.Or(g.id, cmd.Process.Pid)
	return g, nil
}

func (g *processGroup) interrupt() { g.signal(syscall.SIGTERM) }

func (g *processGroup) signal(signal syscall.Signal) {
	if g.id != 0 { // killing group 0 would signal our own group
		_ = syscall.Kill(-g.id, signal)
	}
}
