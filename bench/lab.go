package main

import (
	"context"
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"math"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
)

// A contender is a server, and a way to reach it.
type contender struct {
	name    string // for -contenders
	title   string
	peer    bool
	pauses  int  // how many callbacks of one script its runner can answer
	openAPI bool // it can load GitHub's description
	// start is given the paths of the OpenAPI documents to load, by source name.
	start func(l *lab, documents map[string]string) runner
}

const anyNumber = math.MaxInt

var allContenders = []*contender{
	fermataHTTP, atp, cloudflare, executor, fermataWebSocket, fermataStdio, fermataATP, fermataClient, fermataRemoteCLI, fermataCLI,
	fermataMCP, fermataMCPStdio, fermataAgent, fermataPostgres, viaGraphQL, viaMCP,
}

// compared are the columns of a table with ratios.
var compared = []*contender{fermataHTTP, atp, cloudflare, executor}

func (c *contender) String() string { return c.name }

func (c *contender) canRun(w workload) bool {
	return c.pauses >= w.pauses && (c.openAPI || !w.github)
}

// The GitHub workload calls no tool, so this script proves that the description is
// loaded. The shop stands in for GitHub.
const (
	githubProbe       = `return await api.github["meta/get"]({});`
	githubProbeResult = `{"verifiable_password_authentication":true}`
)

// A lab is the environment of one benchmark: the mock shop API and the servers. A server starts on first
// use and then stays, so that a peer's JIT stays warm.
type lab struct {
	*workspace
	ctx     context.Context // the life of every process
	stop    context.CancelFunc
	running sync.WaitGroup
	lastly  []func() // run at the close, once the processes have ended

	shop     *httptest.Server
	newest   *os.Process // that it has started
	checker  checker
	runners  map[setup]runner
	versions []string
}

type setup struct {
	contender *contender
	github    bool
}

// newLab serves the shop as real APIs are served: over TLS, with HTTP/2 for those who ask for it.
func (w *workspace) newLab(ctx context.Context) *lab {
	l := &lab{workspace: w, runners: map[setup]runner{}}
	l.ctx, l.stop = context.WithCancel(ctx)
	l.checker.shop = &shop{}
	l.shop = httptest.NewUnstartedServer(l.checker.shop.handler())
	l.shop.TLS = &tls.Config{NextProtos: []string{"h2", "http/1.1"}}
	l.shop.Config.ErrorLog = log.New(io.Discard, "", 0) // of spare connections that clients drop
	l.shop.StartTLS()
	l.lastly = append(l.lastly, l.shop.Close)
	check(os.WriteFile(l.certificate(), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: l.shop.Certificate().Raw}), 0o600))
	return l
}

// certificate is the path of the shop's, which each contender is told to trust.
func (l *lab) certificate() string { return filepath.Join(l.scratch, "shop.pem") }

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
	for _, f := range slices.Backward(l.lastly) {
		f()
	}
}

// documents returns the paths of OpenAPI documents by source name: the shop's, and others'.
// A digit after a name makes a copy.
func (l *lab) documents(others ...string) map[string]string {
	documents := map[string]string{}
	for _, name := range append(others, "shop") {
		documents[name] = l.path("bench/" + strings.TrimRight(name, "0123456789") + ".json")
	}
	return documents
}

// runner starts a contender, unless it is running already.
func (l *lab) runner(c *contender, github bool) runner {
	key := setup{c, github}
	if l.runners[key] == nil {
		if err := try(func() { l.runners[key] = l.start(c, github) }); err != nil {
			failf("starting %s: %w", c, err)
		}
	}
	return l.runners[key]
}

func (l *lab) start(c *contender, github bool) runner {
	documents := l.documents()
	if !github {
		return c.start(l, documents)
	}
	l.install("interop")
	documents["github"] = l.path("interop/node_modules/@octokit/openapi/generated/api.github.com.json")
	run := c.start(l, documents)
	if _, err := timeScript(l.ctx, run, githubProbe, githubProbeResult); err != nil {
		failf("calling a tool of GitHub's description: %w", err)
	}
	return run
}

// install has the Makefile bring a folder's npm packages up to date.
func (l *lab) install(folder string) {
	cmd := l.command(l.ctx, "make", "--silent", folder+"/node_modules/.built")
	cmd.Stdout, cmd.Stderr = l.progress, l.progress
	if err := cmd.Run(); err != nil {
		failf("installing the npm packages of %s: %w", folder, err)
	}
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
