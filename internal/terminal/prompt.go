package terminal

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/protocol"
)

// ErrLater is the answer that leaves an approval open.
var ErrLater = errors.New("the approval was left for later")

// An Approver answers approvals, as [Prompt.Approve] does.
type Approver = func(context.Context, protocol.ApprovalRequest) (protocol.Approval, error)

// A Prompt asks a person for approvals, one at a time. It is safe for concurrent use.
type Prompt struct {
	in    *bufio.Scanner
	out   io.Writer
	files []*os.File

	turn    chan struct{} // held for the length of a question
	reading chan bool     // if set, a read of in is under way; guarded by turn
}

// NewPrompt asks on out, and reads the answers from in.
func NewPrompt(in io.Reader, out io.Writer) *Prompt {
	return &Prompt{in: bufio.NewScanner(in), out: out, turn: make(chan struct{}, 1)}
}

// OpenPrompt asks on the controlling terminal, which no redirection of the standard
// streams reaches. It fails if the process has none.
func OpenPrompt() (*Prompt, error) {
	input, output := "/dev/tty", "/dev/tty"
	if runtime.GOOS == "windows" {
		input, output = "CONIN$", "CONOUT$"
	}
	in, err := os.Open(input)
	if err != nil {
		return nil, err
	}
	out, err := os.OpenFile(output, os.O_WRONLY, 0)
	if err != nil {
		return nil, errors.Join(err, in.Close())
	}
	p := NewPrompt(in, out)
	p.files = []*os.File{in, out}
	return p, nil
}

// Close lets go of the terminal.
func (p *Prompt) Close() {
	for _, file := range p.files {
		_ = file.Close() // nothing is buffered
	}
}

// Approve shows request and waits for the answer. It returns [ErrLater] if the
// person puts it off, the input ends, or ctx does.
func (p *Prompt) Approve(ctx context.Context, request protocol.ApprovalRequest) (protocol.Approval, error) {
	select {
	case p.turn <- struct{}{}:
		defer func() { <-p.turn }()
	case <-ctx.Done():
	}
	if ctx.Err() != nil {
		return protocol.Approval{}, ErrLater
	}
	// A line begun for a question that was withdrawn must not answer this one.
	if p.reading != nil {
		if _, ok := p.ask(ctx, "That question was withdrawn. Press Enter for the next: "); !ok {
			return protocol.Approval{}, ErrLater
		}
	}
	fmt.Fprintf(p.out, "\nApproval needed\n%s", Describe(request))
	for {
		answer, ok := p.ask(ctx, "Approve? [y]es, [n]o, [l]ater: ")
		switch {
		case !ok || answer == "l" || answer == "later":
			return protocol.Approval{}, ErrLater
		case answer == "y" || answer == "yes":
			return protocol.Approval{Approved: true}, nil
		case answer == "n" || answer == "no":
			return protocol.Approval{Reason: "denied at the terminal"}, nil
		}
	}
}

func (p *Prompt) ask(ctx context.Context, question string) (answer string, ok bool) {
	fmt.Fprint(p.out, question)
	if p.reading == nil {
		reading := make(chan bool, 1)
		go func() { reading <- p.in.Scan() }()
		p.reading = reading
	}
	select {
	case ok = <-p.reading:
		p.reading = nil
		answer = strings.ToLower(strings.TrimSpace(p.in.Text()))
	case <-ctx.Done():
	}
	if !ok {
		fmt.Fprintln(p.out)
	}
	return answer, ok
}

// Describe lays out all that an approval would allow. Arguments are never cut short.
func Describe(request protocol.ApprovalRequest) string {
	var out strings.Builder
	row := func(label, text string) {
		if text != "" {
			fmt.Fprintf(&out, "  %-12s %s\n", label, Indent(text, strings.Repeat(" ", 15)))
		}
	}
	gate := request.Gate
	if gate == nil {
		row("Script asks", request.Message)
		row("Context", JSON(request.Context))
		return out.String()
	}
	row("Tool", Line(gate.Tool))
	row("Destination", Line(gate.Destination))
	row("Reason", gate.Reason)
	if gate.Line > 0 {
		row("Script line", fmt.Sprint(gate.Line))
	}
	var call protocol.GateContext
	if codec.Unmarshal(request.Context, &call) != nil {
		call.Params = request.Context
	}
	row("Impact", call.Metadata.ImpactDescription)
	row("Arguments", JSON(call.Params))
	row("Earlier call", JSON(gate.Earlier))
	return out.String()
}
