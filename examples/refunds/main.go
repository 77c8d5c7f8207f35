// Refunds shows Fermata embedded in a Go program. It needs no keys and no network:
//
//	go run ./examples/refunds
//
// It starts a sample shop API and runs refunds.ts, which lists the orders, has them
// classified in parallel, and refunds those that went wrong once you approve their plan.
//
// Keyword rules stand in for a model. To use a real one behind any OpenAI-compatible
// endpoint, set OPENAI_MODEL, and OPENAI_BASE_URL and OPENAI_API_KEY as it needs.
package main

import (
	"bufio"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http/httptest"
	"os"
	"os/signal"
	"slices"
	"strings"
	"unicode"

	"github.com/fermata/fermata/callbacks"
	"github.com/fermata/fermata/client"
	"github.com/fermata/fermata/examples/internal/shop"
	"github.com/fermata/fermata/protocol"
	"github.com/fermata/fermata/server"
)

//go:embed refunds.ts
var script string

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Stdin, os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "refunds:", printable(err.Error()))
		os.Exit(1)
	}
}

func run(ctx context.Context, in io.Reader, out io.Writer) (err error) {
	sample := shop.New()
	api := httptest.NewServer(sample.Handler())
	defer api.Close()

	// A real program keeps its data folder, and with it every pause.
	dataDir, err := os.MkdirTemp("", "fermata-refunds-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dataDir)

	srv, err := server.New(server.Config{
		DataDir: dataDir,
		Logger:  slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError})),
		Sources: map[string]server.Source{"shop": {OpenAPI: api.URL + "/openapi.yaml", BaseURL: api.URL}},
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, srv.Shutdown(context.Background())) }()

	llm, description := chooseLLM()
	fmt.Fprintf(out, "The sample shop is at %s. Messages are classified by %s.\n", api.URL, description)
	c := srv.Connect(client.Options{LLM: llm, Plan: askOrDeny(in, out)})
	defer c.Close()

	x, err := c.Execute(ctx, script, nil)
	if err != nil {
		return err
	}
	if x.Status != protocol.StatusSuccess {
		return fmt.Errorf("the script's status is %s: %s", x.Status, x.Error)
	}
	fmt.Fprintln(out)
	for _, entry := range x.Logs {
		fmt.Fprintln(out, printable(entry.Message))
	}
	fmt.Fprintf(out, "\nThe script returned %s\nThe shop paid back $%.2f.\n", printable(string(x.Result)), sample.PaidBack())
	return nil
}

// askOrDeny shows a plan at the terminal. It takes no answer as no, since nobody could come back
// to a pause in a temporary folder.
func askOrDeny(in io.Reader, out io.Writer) client.PlanHandler {
	lines := make(chan string)
	go func() { // so that Ctrl-C ends a question
		defer close(lines)
		for scanner := bufio.NewScanner(in); scanner.Scan(); {
			lines <- scanner.Text()
		}
	}()
	return func(ctx context.Context, plan *protocol.Plan) (protocol.PlanAnswer, error) {
		fmt.Fprintln(out, "\nThe script is about to make these calls:")
		for _, call := range plan.Calls {
			fmt.Fprintf(out, "  %d  %s %s\n", call.N, printable(call.Tool), printable(string(call.Arguments)))
		}
		fmt.Fprint(out, "Approve? [y/N, or the numbers of those to approve] ")
		select {
		case line := <-lines:
			if callbacks.IsYes(strings.TrimSpace(line)) {
				return protocol.PlanAnswer{}, nil
			}
			approved, _ := callbacks.ReadRows(line, plan) // anything else approves none
			return protocol.PlanAnswer{Deny: slices.DeleteFunc(callbacks.AllRows(plan), func(n int) bool { return slices.Contains(approved, n) })}, nil
		case <-ctx.Done():
			return protocol.PlanAnswer{}, ctx.Err()
		}
	}
}

// printable replaces control characters, with which an API's text could redraw the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsGraphic(r) {
			return r
		}
		return unicode.ReplacementChar
	}, text)
}
