package main

import (
	"bufio"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/fermata/fermata/client"
	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/protocol"
)

var (
	fermataHTTP      = &contender{name: "http", title: "Fermata, HTTP", pauses: anyNumber, openAPI: true, start: served(httpRunner)}
	fermataWebSocket = &contender{name: "websocket", title: "WebSocket", pauses: anyNumber, start: served(webSocketRunner)}
	fermataStdio     = &contender{name: "stdio", title: "stdio", pauses: anyNumber, start: piped(streamRunner, "serve", "--stdio")}
	fermataATP       = &contender{name: "rest", title: "ATP's REST", pauses: anyNumber, start: served(atpRunner)}
	fermataClient    = &contender{name: "client", title: "Go client", pauses: anyNumber, start: served(clientRunner)}
	fermataRemoteCLI = &contender{name: "cli-server", title: "`run --server`", start: served(remoteCLIRunner)}
	fermataCLI       = &contender{name: "cli", title: "`run`", start: startCLI}
	fermataPostgres  = &contender{name: "postgres", title: "HTTP, PostgreSQL", pauses: anyNumber, start: startOnPostgres}
)

var fermataReady = regexp.MustCompile(`listening on http://[\d.]+:(\d+)`)

// secret is the API key or signing key of this run's servers.
var secret = rand.Text() + rand.Text()

// prepareFermata returns the flags for a new data folder, and for a config that has the sources,
// any settings, and nothing else.
func (l *lab) prepareFermata(documents map[string]string, settings object) []string {
	l.build(l.ctx)
	l.noteVersion("", l.binary, "version")
	folder := must(os.MkdirTemp(l.scratch, "fermata-"))
	sources := map[string]any{}
	for name, document := range documents {
		sources[name] = map[string]string{"openapi": document, "baseUrl": l.shop.URL}
	}
	config, path := object{"sources": sources, "rateLimit": object{"perSecond": 1_000_000}}, filepath.Join(folder, "fermata.json")
	maps.Copy(config, settings)
	check(os.WriteFile(path, codec.MustMarshal(config), 0o600))
	return []string{"--config", path, "--data", filepath.Join(folder, "data")}
}

func (l *lab) fermata(ctx context.Context, flags []string, args ...string) *exec.Cmd {
	cmd := l.command(ctx, l.binary, slices.Concat(args, flags)...)
	cmd.Env = append(os.Environ(), "FERMATA_API_KEY="+secret, "SSL_CERT_FILE="+l.certificate())
	return cmd
}

// served starts a contender that is `fermata serve`, reached through connect.
func served(connect func(l *lab, url string) runner) func(*lab, map[string]string) runner {
	return func(l *lab, documents map[string]string) runner {
		return connect(l, l.startInstance(documents, nil).url)
	}
}

// piped starts a contender that is a command, reached through its standard input and output.
func piped(connect func(in io.ReadCloser, out io.Writer) runner, args ...string) func(*lab, map[string]string) runner {
	return func(l *lab, documents map[string]string) runner {
		cmd := l.fermata(l.ctx, l.prepareFermata(documents, nil), args...)
		stdin, stdout, stderr := must(cmd.StdinPipe()), must(cmd.StdoutPipe()), must(cmd.StderrPipe())
		l.spawn(cmd)
		l.running.Go(func() { l.passOn(bufio.NewReader(stderr)) })
		return connect(stdout, stdin)
	}
}

func startOnPostgres(l *lab, documents map[string]string) runner {
	vaultKey := fmt.Sprintf("FERMATA_SECRET=%x", sha256.Sum256([]byte(secret)))
	return l.startInstance(documents, object{"store": l.startPostgres()}, vaultKey).admin().run
}

func clientRunner(l *lab, url string) runner {
	c := must(client.New(strings.Replace(url, "http", "ws", 1), client.Options{
		APIKey: secret,
		LLM: func(_ context.Context, _ string, request protocol.LLMRequest) (any, error) {
			return complete(request.Prompt), nil
		},
		Approval: func(context.Context, protocol.ApprovalRequest) (protocol.Approval, error) {
			return protocol.Approval{Approved: true}, nil
		},
	}))
	l.onClose(c)
	return func(ctx context.Context, code string) (json.RawMessage, error) {
		return resultOf(c.Execute(ctx, code, nil))
	}
}

// startCLI has no server: each script pays for a whole start and stop of Fermata.
func startCLI(l *lab, documents map[string]string) runner {
	return cliRunner(l, l.prepareFermata(documents, nil))
}

func remoteCLIRunner(l *lab, url string) runner {
	return cliRunner(l, []string{"--server", url})
}

func cliRunner(l *lab, flags []string) runner {
	return func(ctx context.Context, code string) (json.RawMessage, error) {
		cmd := l.fermata(ctx, flags, "run", "-", "--json")
		cmd.Stdin = strings.NewReader(code)
		out, err := output(cmd)
		if err != nil {
			return nil, err
		}
		var x protocol.Execution
		return resultOf(&x, codec.Unmarshal([]byte(out), &x))
	}
}

// resultOf returns the result of an execution that succeeded.
func resultOf(x *protocol.Execution, err error) (json.RawMessage, error) {
	if err != nil {
		return nil, err
	}
	if x.Status != protocol.StatusSuccess {
		return nil, fmt.Errorf("status %s: %s", x.Status, x.Error)
	}
	return x.Result, nil
}
