package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"
)

// command prepares a process that runs in the repository and is stopped when ctx ends.
func (w *workspace) command(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Dir = w.root
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = 3 * time.Second
	return cmd
}

// spawn starts a process that the lab waits for when it closes.
func (l *lab) spawn(cmd *exec.Cmd) (exited chan struct{}) {
	check(cmd.Start())
	exited, l.newest = make(chan struct{}), cmd.Process
	l.running.Go(func() {
		_ = cmd.Wait() // if it ends early, its scripts fail
		close(exited)
	})
	return exited
}

// serve starts a server and returns its URL, once it prints a line in which ready
// captures its port. What else it prints is passed on.
func (l *lab) serve(cmd *exec.Cmd, ready *regexp.Regexp) (url string, exited <-chan struct{}) {
	r, w, err := os.Pipe()
	check(err)
	cmd.Stdout, cmd.Stderr = w, w
	ended := l.spawn(cmd)
	w.Close()
	l.running.Go(func() { // keep reading, or the server would die of SIGPIPE when it logs its shutdown
		<-l.ctx.Done()
		<-ended
		r.Close()
	})
	lines := bufio.NewReader(r)
	for {
		line, err := lines.ReadString('\n')
		if match := ready.FindStringSubmatch(line); match != nil {
			l.running.Go(func() { l.passOn(lines) })
			return "http://127.0.0.1:" + match[1], ended
		}
		l.passOnLine(line)
		if err != nil {
			failf("%s ended before it was listening", cmd)
		}
	}
}

func (l *lab) passOn(log *bufio.Reader) {
	for line, err := log.ReadString('\n'); err == nil; line, err = log.ReadString('\n') {
		l.passOnLine(line)
	}
}

// routine matches what Fermata prints when all is well.
var routine = regexp.MustCompile(` level=INFO |^(config|data folder|API key|console): |^fermata is draining`)

func (l *lab) passOnLine(line string) {
	if !routine.MatchString(line) {
		fmt.Fprint(l.progress, line)
	}
}

// noteVersion adds what a command prints to the report's versions.
func (l *lab) noteVersion(label, name string, args ...string) {
	version, _, _ := strings.Cut(must(output(l.command(l.ctx, name, args...))), "\n")
	l.addVersions(strings.TrimSpace(label + " " + version))
}

func (l *lab) addVersions(versions ...string) {
	for _, version := range versions {
		if !slices.Contains(l.versions, version) {
			l.versions = append(l.versions, version)
		}
	}
}

// output runs a command to its end and returns what it printed.
func output(cmd *exec.Cmd) (string, error) {
	out, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%s: %w\n%s%s", cmd, err, out, exit.Stderr)
	}
	return strings.TrimSpace(string(out)), err
}
