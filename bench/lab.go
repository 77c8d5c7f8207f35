package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"time"
)

// A contender is a server, and a way to reach it.
type contender struct {
	name    string // for -contenders
	title   string
	peer    bool
	pauses  bool // its runner answers callbacks
	openAPI bool // it can load GitHub's description
	// start is given the paths of the OpenAPI documents to load, by source name.
	start func(l *lab, documents map[string]string) (runner, error)
}

var allContenders = []*contender{fermataHTTP, atp, cloudflare, fermataWebSocket, fermataStdio, fermataATP, fermataClient, fermataRemoteCLI, fermataCLI}

func (c *contender) String() string { return c.name }

func (c *contender) canRun(w workload) bool {
	return (c.pauses || !w.pauses) && (c.openAPI || !w.github)
}

// The GitHub workload calls no tool, so this script proves that the description is
// loaded. The shop stands in for GitHub.
const (
	githubProbe       = `return await api.github["meta/get"]({});`
	githubProbeResult = `{"verifiable_password_authentication":true}`
)

// A lab holds the shop and the servers. A server starts on first use and then stays,
// so a peer's JIT keeps what it has learnt.
type lab struct {
	ctx      context.Context // the life of every process
	stop     context.CancelFunc
	running  sync.WaitGroup
	progress io.Writer

	root     string // of the repository
	scratch  string
	binary   string
	shopAddr string
	referee  referee
	runners  map[setup]runner
	versions []string
}

type setup struct {
	contender *contender
	github    bool
}

func newLab(ctx context.Context, binary string, progress io.Writer) (*lab, error) {
	root, err := output(exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}"))
	if err != nil {
		return nil, err
	}
	if binary != "" {
		if binary, err = filepath.Abs(binary); err != nil {
			return nil, err
		}
	}
	// The system's temporary folder may be in memory, where fsync is free.
	bin := filepath.Join(root, "bin")
	if err := os.MkdirAll(bin, 0o755); err != nil {
		return nil, err
	}
	scratch, err := os.MkdirTemp(bin, "bench-")
	if err != nil {
		return nil, err
	}
	l := &lab{progress: progress, root: root, scratch: scratch, binary: binary, runners: map[setup]runner{}}
	l.ctx, l.stop = context.WithCancel(ctx)
	if err := l.openShop(); err != nil {
		l.close()
		return nil, err
	}
	return l, nil
}

func (l *lab) openShop() error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	l.shopAddr, l.referee.shop = listener.Addr().String(), &shop{}
	server := &http.Server{Handler: l.referee.shop.handler(), ReadHeaderTimeout: time.Minute}
	l.running.Go(func() { _ = server.Serve(listener) }) // if it ends early, the scripts fail
	l.onClose(server)
	return nil
}

func (l *lab) onClose(c io.Closer) {
	l.running.Go(func() {
		<-l.ctx.Done()
		c.Close()
	})
}

func (l *lab) close() {
	l.stop()
	httpClient.CloseIdleConnections()
	l.running.Wait()
	os.RemoveAll(l.scratch)
}

func (l *lab) runner(c *contender, github bool) (runner, error) {
	if run, ok := l.runners[setup{c, github}]; ok {
		return run, nil
	}
	documents := map[string]string{"shop": l.path("bench/shop.json")}
	if github {
		if err := l.install("interop"); err != nil {
			return nil, err
		}
		documents["github"] = l.path("interop/node_modules/@octokit/openapi/generated/api.github.com.json")
	}
	run, err := c.start(l, documents)
	if err != nil {
		return nil, err
	}
	if github {
		if _, err := timeScript(l.ctx, run, githubProbe, githubProbeResult); err != nil {
			return nil, fmt.Errorf("calling a tool of GitHub's description: %w", err)
		}
	}
	l.runners[setup{c, github}] = run
	return run, nil
}

// path returns the absolute path of a file of the repository.
func (l *lab) path(name string) string { return filepath.Join(l.root, name) }

// install has the Makefile bring a folder's npm packages up to date.
func (l *lab) install(folder string) error {
	cmd := l.command(l.ctx, "make", "--silent", folder+"/node_modules/.built")
	cmd.Stdout, cmd.Stderr = l.progress, l.progress
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("installing the npm packages of %s: %w", folder, err)
	}
	return nil
}

// describe writes what a reader needs to repeat the run.
func (l *lab) describe(out io.Writer, args []string) {
	processor := "processor unknown"
	info, _ := os.ReadFile("/proc/cpuinfo") // only Linux has it
	for line := range strings.Lines(string(info)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == "model name" {
			processor = strings.TrimSpace(value)
			break
		}
	}
	fmt.Fprintf(out, "- Command: `%s`\n", strings.Join(append([]string{"go run ./bench"}, args...), " "))
	fmt.Fprintf(out, "- Machine: %d cores, %s, %s/%s\n", runtime.NumCPU(), processor, runtime.GOOS, runtime.GOARCH)
	fmt.Fprintf(out, "- Versions: %s\n", strings.Join(l.versions, "; "))
}
