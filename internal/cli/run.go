package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/fermata/fermata/client"
	"github.com/fermata/fermata/internal/text/terminal"
	"github.com/fermata/fermata/internal/text/textfile"
	"github.com/fermata/fermata/protocol"
)

// orphanGrace is how long --continue waits for the earlier execution to stop running.
const orphanGrace = 5 * time.Second

// runCommand makes the run command. Its argument names a saved script if saved is set, or if no such file exists.
func (a *app) runCommand(saved bool) *cobra.Command {
	var contextFlag, continueFlag, idempotencyKey string
	var timeout time.Duration
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "run FILE|-|SOURCE.NAME",
		Short: "Run a script, and ask for its approvals at the terminal",
		Long: `Run a JavaScript or TypeScript file, standard input or a saved script, in this process or on --server.

Calls and logs go to standard error as they happen, and the result to standard output.
With no terminal, an approval leaves the execution paused. A call that needs your account
prints a link, and waits for your consent. Ctrl-C cancels the execution, and SIGTERM
lets it reach its next pause or its end.

Exit status: 0 success, 1 failure, 2 a mistaken command or refused request, 3 paused.`,
		Example: `  fermata run refunds.ts --context '{"since": "2026-01-01"}'
  fermata run refunds.ts --dry-run
  fermata run refunds.ts --continue ID
  fermata run desk.nightly
  echo 'return Object.keys(api)' | fermata run -`,
		Args: takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("timeout") && timeout < time.Millisecond {
				return usageError(cmd, errors.New("--timeout must be at least 1ms"))
			}
			// An unset shell variable must not turn into a fresh run, which would repeat writes.
			if err := refuseEmpty(cmd, "continue", "idempotency-key"); err != nil {
				return usageError(cmd, err)
			}
			scriptContext, err := readContext(contextFlag)
			if err != nil {
				return fmt.Errorf("--context: %w", err)
			}
			var code []byte
			if _, err := os.Stat(args[0]); !saved && (err == nil || !mayNameScript(args[0])) {
				if code, err = readText(args[0], protocol.MaxSourceBytes); err != nil {
					return err
				} else if len(bytes.TrimSpace(code)) == 0 {
					return errors.New("the script is empty")
				}
			}
			config := &protocol.ExecutionConfig{Context: scriptContext, Timeout: timeout.Milliseconds(), IdempotencyKey: idempotencyKey, DryRun: dryRun}
			if continueFlag != "" {
				config.ResumeFromState = &protocol.ResumeState{ExecutionID: continueFlag}
			}
			a.rerun = rerun{file: args[0], timeout: timeout, continues: continueFlag != ""}
			return a.run(string(code), config)
		},
	}
	cmd.Flags().StringVar(&contextFlag, "context", "", "the script's context: a `JSON` object, or @FILE")
	cmd.Flags().DurationVar(&timeout, "timeout", 0, "time budget, such as 2m; waiting for a person is free (default: the server's)")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "send only the reads that policy allows, and print the other calls with its decisions")
	cmd.Flags().StringVar(&continueFlag, "continue", "", "reuse the completed calls of the ended execution with this `ID`")
	cmd.Flags().StringVar(&idempotencyKey, "idempotency-key", "", "a repeat of the command with this `key` joins the first one's execution")
	return cmd
}

// run executes code or, if that is empty, the saved script that a.rerun names.
func (a *app) run(code string, config *protocol.ExecutionConfig) error {
	interrupted := a.untilEither("cancelling the execution", "draining")
	feed := terminal.NewFeed(a.stderr)
	started := make(chan string, 1)
	links := a.newLinker()
	options := client.Options{Link: links.handle, OnEvent: func(event protocol.Event) {
		feed.Show(event)
		if event.Type == protocol.EventStarted {
			select {
			case started <- event.ExecutionID:
			default:
			}
		}
	}}
	if prompt, err := terminal.OpenPrompt(); err == nil {
		defer prompt.Close()
		options.Approval = atTerminal(feed, prompt.Approve)
		options.Plan = atTerminal(feed, func(ctx context.Context, plan *protocol.Plan) (protocol.PlanAnswer, error) {
			return prompt.Review(ctx, plan, nil)
		})
	}
	c, err := a.connect(toStart, options)
	if err != nil {
		return err
	}
	defer a.disconnect(c)
	if code == "" {
		if code, err = c.callOf(interrupted, a.rerun.file); err != nil {
			return err
		}
	}
	links.client = c
	defer links.close()
	if earlier := config.ResumeFromState; earlier != nil {
		// An execution whose process was killed shows as running until a server recovers it.
		_, _ = c.settled(interrupted, earlier.ExecutionID, orphanGrace) // Execute reports what is wrong
	}
	if interrupted.Err() != nil {
		return exitFailed
	}

	// An interrupt cancels the execution rather than the request, whose reply then says what was done.
	ctx, abandon := context.WithCancelCause(context.Background())
	defer abandon(nil)
	defer context.AfterFunc(interrupted, func() {
		select {
		case id := <-started:
			if cause := context.Cause(interrupted); errors.Is(cause, errTerminated) {
				abandon(cause)
			} else if _, err := c.Cancel(ctx, id); err != nil {
				abandon(fmt.Errorf("could not cancel execution %s: %w", id, err))
			}
		case <-ctx.Done():
		}
	})()
	x, err := c.Execute(ctx, code, config)
	if left, ok := errors.AsType[*client.InterruptedError](err); ok && errors.Is(err, errTerminated) {
		return a.reportAfterSignal(c, left.ExecutionID, errTerminated)
	}
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	if x.Plan != nil {
		return a.reportDryRun(x)
	}
	return a.report(interrupted, c, x)
}

// atTerminal turns a prompt into a client handler. If the person puts the question off, the callback stays open.
func atTerminal[Q, A any](feed *terminal.Feed, ask func(context.Context, Q) (A, error)) func(context.Context, Q) (A, error) {
	return func(ctx context.Context, question Q) (A, error) {
		defer feed.Hold()()
		answer, err := ask(ctx, question)
		if err != nil {
			return answer, client.ErrDecline
		}
		return answer, nil
	}
}

func readContext(flag string) (json.RawMessage, error) {
	if flag == "" {
		return nil, nil
	}
	text := []byte(flag)
	if path, isFile := strings.CutPrefix(flag, "@"); isFile {
		var err error
		if text, err = readText(path, protocol.MaxValueBytes); err != nil {
			return nil, err
		}
	}
	var value json.RawMessage
	if err := json.Unmarshal(text, &value); err != nil {
		return nil, fmt.Errorf(`not JSON (%w); give an object such as '{"id": 7}', or @FILE`, err)
	}
	return value, nil
}

// readText reads a file, or standard input for "-", and gives up on one that is far too long.
func readText(path string, limit int64) ([]byte, error) {
	input, name := os.Stdin, "standard input"
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		input, name = file, path
	}
	const bom = 2
	most := 2*limit + bom // UTF-16 takes twice the bytes
	data, err := io.ReadAll(io.LimitReader(input, most+1))
	if err != nil {
		return nil, err
	}
	if int64(len(data)) > most {
		return nil, protocol.Errorf(protocol.CodeTooLarge, "%s is over the limit of %d bytes", name, limit)
	}
	text, err := textfile.Decode(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return text, nil
}
