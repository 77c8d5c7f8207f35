package mcp

import (
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

// A processGroup is a job object: a server, and all that it starts. Windows ends the job when
// its handle is closed, which happens however Fermata dies.
type processGroup struct{ kill func() }

func startProcessGroup(cmd *exec.Cmd) (*processGroup, error) {
	if err := wrapBatchFile(cmd); err != nil {
		return nil, err
	}
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil, err
	}
	g := &processGroup{kill: sync.OnceFunc(func() { _ = windows.CloseHandle(job) })}
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	_, err = windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation, uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	if err == nil {
		err = startIn(job, cmd)
	}
	if err != nil {
		g.kill()
		return nil, err
	}
	return g, nil
}

// wrapBatchFile has cmd.exe run cmd, if that is a batch file.
func wrapBatchFile(cmd *exec.Cmd) error {
	file := cmd.Path
	if !filepath.IsAbs(file) {
		file = filepath.Join(cmd.Dir, file)
	}
	file, err := exec.LookPath(file) // LookPath adds the extension
	if extension := strings.ToLower(filepath.Ext(file)); err != nil || extension != ".cmd" && extension != ".bat" {
		return nil // not a batch file, or Start will report the error
	}
	system, err := windows.GetSystemDirectory()
	if err != nil {
		return err
	}
	line, err := batchCommandLine(file, cmd.Args[1:])
	cmd.Path, cmd.SysProcAttr = filepath.Join(system, "cmd.exe"), &syscall.SysProcAttr{CmdLine: line}
	return err
}

func startIn(job windows.Handle, cmd *exec.Cmd) error {
	if err := cmd.Start(); err != nil {
		return err
	}
	var err error
	_ = cmd.Process.WithHandle(func(process uintptr) { err = windows.AssignProcessToJobObject(job, windows.Handle(process)) })
	if err != nil {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
	return err
}

// interrupt kills, as Windows has no gentler way.
func (g *processGroup) interrupt() { g.kill() }
