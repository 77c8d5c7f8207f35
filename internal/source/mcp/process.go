package mcp

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/tidwall/gjson"

	"github.com/fermata/fermata/internal/budget"
	framing "github.com/fermata/fermata/internal/jsonrpc"
	"github.com/fermata/fermata/protocol"
)

// exitGrace is how long a process gets after its input ends, and again after it is told to stop.
const exitGrace = 500 * time.Millisecond

// A process is a server that we started, as a connection over its stdin and stdout.
// Unlike the SDK's, it survives a stray line on stdout, which many servers print.
type process struct {
	owner         *Connection
	stdin, stdout *os.File
	lines         framing.Transport
	meter         meter         // of stdout
	writing       chan struct{} // holds a token during a write
	output        tail
	group         *processGroup
	exited        chan struct{}
	status        error // set before exited is closed
}

func startProcess(_ context.Context, s *session) (transport, error) {
	p := &process{owner: s.owner, writing: make(chan struct{}, 1), exited: make(chan struct{})}
	// The limit has slack, since buffered reading also takes in the start of the next line.
	p.meter = meter{session: s, ctx: s.ctx, limit: maxMessageBytes + 2*freeBytes}
	if err := p.start(&s.owner.options); err != nil {
		return nil, protocol.Errorf(protocol.CodeToolUnreachable, "cannot start %s: %v", s.owner.destination, err).
			WithHint("command is one program, on PATH or by its path; its arguments go in args. A dir must exist.")
	}
	s.process = p
	return &duplex{session: s, conn: p}, nil
}

func (p *process) start(o *Options) error {
	cmd := newCommand(o)
	if cmd.Err != nil {
		return errors.Unwrap(cmd.Err) // without the command, which may be a whole line with secrets in it
	}
	cmd.Stderr, cmd.WaitDelay = &p.output, exitGrace/5
	// Use our own pipes: cmd.Wait would close those from cmd.StdoutPipe before the last reply is read.
	theirIn, ourIn, err := os.Pipe()
	if err != nil {
		return err
	}
	defer theirIn.Close()
	ourOut, theirOut, err := os.Pipe()
	if err != nil {
		return errors.Join(err, ourIn.Close())
	}
	defer theirOut.Close()
	cmd.Stdin, cmd.Stdout, p.stdin, p.stdout = theirIn, theirOut, ourIn, ourOut
	if p.group, err = startProcessGroup(cmd); err != nil {
		return errors.Join(err, ourIn.Close(), ourOut.Close())
	}
	p.meter.ReadCloser = ourOut
	p.lines = framing.Lines(struct {
		io.Reader
		io.WriteCloser
	}{&p.meter, ourIn}, maxMessageBytes)
	go func() {
		_ = cmd.Wait()
		p.status = fmt.Errorf("the server's process ended (%v)", cmd.ProcessState)
		p.group.kill()
		_ = ourOut.SetReadDeadline(time.Now().Add(exitGrace)) // a daemon that left the process group may keep stdout open
		close(p.exited)
	}()
	return nil
}

// readLine charges each line to the memory budget until the next is read. By then the line is charged to its call.
func (p *process) readLine(ctx context.Context) ([]byte, error) {
	c := p.owner
	p.meter.account.Close()
	p.meter.read, p.meter.account = 0, c.options.Budget.Open(cmp.Or(c.userName(), "source "+c.options.Name), budget.Message)
	line, err := p.lines.Read()
	if err == nil {
		return line, nil
	}
	if p.meter.account.Close(); protocol.CodeOf(err) == protocol.CodeTooLarge {
		return nil, errTooLarge
	}
	return nil, p.exitError(ctx)
}

func (p *process) Read(ctx context.Context) (jsonrpc.Message, error) {
	for {
		line, err := p.readLine(ctx)
		if err != nil {
			return nil, err
		}
		line = bytes.TrimPrefix(line, []byte("\ufeff"))
		message, err := jsonrpc.DecodeMessage(line)
		if err == nil {
			return message, nil
		}
		if id := brokenReplyID(line); id.IsValid() {
			return &jsonrpc.Response{ID: id}, nil // with no result, so its call fails at once
		}
		if !bytes.Contains(line, []byte(`"jsonrpc"`)) { // keep broken messages out of the log, as they may hold a user's data
			_, _ = p.output.Write(append(line, '\n'))
		}
	}
}

// brokenReplyID finds the id of a reply that is not valid, such as one with Python's NaN in it.
// It returns the zero id for any other line, which may be a log that quotes a message.
func brokenReplyID(line []byte) jsonrpc.ID {
	has := func(key string) bool { return gjson.GetBytes(line, key).Exists() }
	if !bytes.HasPrefix(line, []byte("{")) || !has("jsonrpc") || has("method") {
		return jsonrpc.ID{}
	}
	return idOf([]byte(gjson.GetBytes(line, "id").Raw))
}

// exitError says why stdout ended. The process's stderr goes only to the log, since it may be about another user's call.
func (p *process) exitError(ctx context.Context) error {
	select {
	case <-p.exited:
		if ctx.Err() == nil && p.owner.tools.Load() != nil {
			p.owner.log.Warn("the MCP server exited; the next call starts it again", "error", p.status, "stderr", p.stderrTail())
		}
		return p.status
	case <-time.After(exitGrace):
		return errors.New("the server closed its stdout")
	}
}

// Write gives up when ctx ends, but finishes a line that it has begun.
func (p *process) Write(ctx context.Context, message jsonrpc.Message) error {
	line, err := jsonrpc.EncodeMessage(message)
	if err != nil {
		return unsent(err)
	}
	select {
	case p.writing <- struct{}{}:
	case <-ctx.Done():
		return unsent(context.Cause(ctx))
	}
	written := make(chan error, 1)
	go func() {
		written <- p.lines.Write(line, false)
		<-p.writing
	}()
	select {
	case err := <-written:
		if err != nil {
			return unsent(errors.New("the server has stopped reading")) // the server did not get the whole line, so it cannot have acted
		}
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Close ends the process's input, then asks it to stop, then kills it.
func (p *process) Close() error {
	defer p.stdout.Close()
	p.stdin.Close()
	for _, stop := range []func(){p.group.interrupt, p.group.kill} {
		select {
		case <-p.exited:
		case <-time.After(exitGrace):
			stop()
		}
	}
	<-p.exited
	return nil
}

func (p *process) SessionID() string { return "" }

// explain says how a process that failed its handshake ended.
func (p *process) explain(err *protocol.Error) *protocol.Error {
	failure := protocol.Errorf(protocol.CodeToolUnreachable, "%s did not start: %s", p.owner.destination, err.Message)
	if status := p.status.Error(); err.Code == protocol.CodeToolUnreachable && !strings.Contains(err.Message, status) {
		failure.Message += "; " + status
	}
	if stderr := p.stderrTail(); stderr != "" {
		failure.Message += fmt.Sprintf("; it last printed %q", stderr)
	}
	return failure.WithHint("Run the command by hand to see why. Beside basics such as PATH, it gets only the variables in env.")
}

func (p *process) stderrTail() string {
	const shownBytes = 2000
	text := strings.TrimSpace(p.owner.secrets.inErrors().Text(p.output.String())) // before cutting, which could split a secret
	return strings.ToValidUTF8(text[max(0, len(text)-shownBytes):], "")
}

// A tail keeps the end of what is written to it.
type tail struct {
	mu   sync.Mutex
	data []byte
}

func (t *tail) Write(p []byte) (int, error) {
	const keptBytes = 16 << 10
	t.mu.Lock()
	defer t.mu.Unlock()
	t.data = append(t.data, p[max(0, len(p)-keptBytes):]...)
	t.data = t.data[max(0, len(t.data)-keptBytes):]
	return len(p), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(t.data)
}
