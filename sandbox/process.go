package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	"github.com/fermata/fermata/protocol"
	"github.com/fermata/fermata/sandbox/internal/wire"
	"github.com/fermata/fermata/sandbox/internal/worker"
)

func init() { worker.TakeOver() }

const (
	startTimeout = 20 * time.Second
	// maxFrameBytes has room for two errors that each carry a whole value.
	maxFrameBytes = 2*protocol.MaxValueBytes + 1<<20
)

// A process is a worker that has said it is ready.
type process struct {
	cmd    *exec.Cmd
	memory int64 // the limit that it was started with, which it cannot change
	guards []wire.Guard
	gauge  *gauge
	in     *wire.Reader
	out    *wire.Writer

	stdin, stdout, stderr *os.File
	// end kills the process, waits for it, and returns what it wrote to standard error.
	end func() string
}

func startProcess(ctx context.Context, memory int64) (*process, error) {
	p := &process{memory: memory}
	if err := p.launch(); err != nil {
		return nil, cannotStart(err)
	}
	p.end = sync.OnceValue(p.reap)
	p.gauge = openGauge(p.cmd.Process.Pid)
	p.in, p.out = wire.NewReader(p.stdout, maxFrameBytes), wire.NewWriter(p.stdin)

	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, p.kill)()
	var first wire.Message
	err := p.in.AwaitGreeting()
	if err == nil {
		first, err = p.in.Read()
	}
	ready, ok := first.(*wire.Ready)
	if !ok {
		return nil, cannotStart(fmt.Errorf("%w (it never became ready: %v) %.300s", ErrWorkerLost, err, p.end())) //nolint:errorlint // err may be nil
	}
	p.guards = ready.Guards
	return p, nil
}

func cannotStart(err error) error { return fmt.Errorf("sandbox: cannot start a worker: %w", err) }

func (p *process) launch() error {
	path, err := executable()
	if err != nil {
		return err
	}
	stdin, toStdin, errIn := os.Pipe()
	fromStdout, stdout, errOut := os.Pipe()
	fromStderr, stderr, errErr := os.Pipe()
	defer closeAll(stdin, stdout, stderr)
	p.stdin, p.stdout, p.stderr = toStdin, fromStdout, fromStderr
	p.cmd = &exec.Cmd{Path: path, Args: worker.Args(p.memory), Env: []string{}, Stdin: stdin, Stdout: stdout, Stderr: stderr}
	if err = errors.Join(errIn, errOut, errErr); err == nil {
		err = startChild(p.cmd)
	}
	if err != nil {
		closeAll(p.stdin, p.stdout, p.stderr)
	}
	return err
}

// kill does not block. Whoever is reading from the process then gets an error.
func (p *process) kill() { _ = p.cmd.Process.Kill() }

func (p *process) reap() string {
	p.kill()
	_ = p.cmd.Wait()
	stderr, _ := io.ReadAll(io.LimitReader(p.stderr, 4<<10))
	closeAll(p.stdin, p.stdout, p.stderr)
	p.gauge.close()
	return string(stderr)
}

// exitCause ends the process, and says why it stopped answering. The cause is a [protocol.Error] if it was
// the script's fault.
func (p *process) exitCause() error {
	stderr := p.end()
	said := func(phrase string) bool { return strings.Contains(stderr, phrase) }
	switch {
	case said("stack overflow"):
		return wire.StackOverflow()
	case said("out of memory") || said("cannot allocate memory"):
		return memoryLimit(p.memory)
	case said("fatal error: ") || said("panic: ") || said("SIGSEGV"):
		firstLine, _, _ := strings.Cut(stderr, "\n")
		return wire.Crash(wire.Clip(firstLine, 200))
	}
	return ErrWorkerLost
}

func memoryLimit(limit int64) *protocol.Error {
	return protocol.Errorf(protocol.CodeMemoryLimit, "the script needed more than its %d MiB of memory", limit>>20).
		WithHint("Hold less at once: fetch fewer items or fields, and keep totals instead of whole pages.")
}

func closeAll(files ...*os.File) {
	for _, f := range files {
		_ = f.Close()
	}
}
