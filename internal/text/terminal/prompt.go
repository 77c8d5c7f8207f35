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

	"github.com/fermata/fermata/callbacks"
	"github.com/fermata/fermata/protocol"
)

// ErrLater is the answer that leaves an approval open.
var ErrLater = errors.New("the approval was left for later")

const (
	viewHint   = "Answer v to view the whole."
	deniedHere = "denied at the terminal"
)

// A Prompt asks a person for approvals, one at a time. It is safe for concurrent use.
type Prompt struct {
	in    *bufio.Scanner
	out   io.Writer
	files []*os.File

	lock    chan struct{} // held for the length of a question
	reading chan bool     // if set, a read of in is under way; guarded by lock
}

// NewPrompt asks on out, and reads the answers from in.
func NewPrompt(in io.Reader, out io.Writer) *Prompt {
	return &Prompt{in: bufio.NewScanner(in), out: out, lock: make(chan struct{}, 1)}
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
		go file.Close() // on Windows, Close blocks on a pending read, which a withdrawn question leaves
	}
}

// Approve shows request, offers a grant if it can carry one, and waits for the answer.
// It returns [ErrLater] if the person puts it off, the input ends, or ctx does.
func (p *Prompt) Approve(ctx context.Context, request protocol.ApprovalRequest) (protocol.Approval, error) {
	return p.ApproveWith(ctx, request, nil)
}

// ApproveWith is [Prompt.Approve], but a yes also gives grant, unless that is nil.
func (p *Prompt) ApproveWith(ctx context.Context, request protocol.ApprovalRequest, grant *protocol.Grant) (protocol.Approval, error) {
	if !p.begin(ctx) {
		return protocol.Approval{}, ErrLater
	}
	defer p.end()
	fmt.Fprintf(p.out, "\nApproval needed\n%s%s", Summarize(request, viewHint), DescribeGrant(grant))
	approval, err := p.decide(ctx, request, grant)
	if err != nil {
		return approval, p.later(ctx)
	}
	return approval, nil
}

// begin waits until a question may be shown. If it reports true, end must follow.
func (p *Prompt) begin(ctx context.Context) bool {
	select {
	case p.lock <- struct{}{}:
	case <-ctx.Done():
		return false
	}
	ok := ctx.Err() == nil
	if ok && p.reading != nil { // a half-typed answer to a withdrawn question must not answer this one
		_, ok = p.ask(ctx, "Press Enter for the next question: ")
	}
	if !ok {
		p.end()
	}
	return ok
}

func (p *Prompt) end() { <-p.lock }

// later returns [ErrLater], and tells the person if that was not their choice.
func (p *Prompt) later(ctx context.Context) error {
	if ctx.Err() != nil {
		fmt.Fprintln(p.out, "That question was withdrawn.")
	}
	return ErrLater
}

func (p *Prompt) decide(ctx context.Context, request protocol.ApprovalRequest, grant *protocol.Grant) (protocol.Approval, error) {
	question, offersGrant := "Approve? [y]es, [n]o, [l]ater: ", grant == nil && callbacks.Grantable(request)
	form := callbacks.FormOf(request)
	if offersGrant {
		question = "Approve? [y]es, [n]o, [l]ater, or yes and [g]rant more calls: "
	} else if form != nil {
		question = "Fill in this form and send it? [y]es, [n]o, [l]ater: "
	}
	for {
		answer, ok := p.ask(ctx, question)
		switch answer = strings.ToLower(answer); {
		case !ok || answer == "l" || answer == "later":
			return protocol.Approval{}, ErrLater
		case answer == "y" || answer == "yes":
			return p.accept(ctx, form, grant)
		case answer == "n" || answer == "no":
			return protocol.Approval{Reason: deniedHere}, nil
		case answer == "v" || answer == "view":
			fmt.Fprint(p.out, Describe(request))
		case offersGrant && (answer == "g" || answer == "grant"):
			if chosen := p.askGrant(ctx, request); chosen != nil {
				return protocol.Approval{Approved: true, Grant: chosen}, nil
			}
		}
	}
}

// accept never approves a form that has not been filled in.
func (p *Prompt) accept(ctx context.Context, form *callbacks.Form, grant *protocol.Grant) (protocol.Approval, error) {
	approval := protocol.Approval{Approved: true, Grant: grant}
	if form != nil {
		if approval.Response = p.fill(ctx, form); approval.Response == nil {
			return protocol.Approval{}, ErrLater
		}
	}
	return approval, nil
}

func (p *Prompt) ask(ctx context.Context, question string) (answer string, ok bool) {
	if ctx.Err() != nil {
		return "", false
	}
	fmt.Fprint(p.out, question)
	if p.reading == nil {
		reading := make(chan bool, 1)
		go func() { reading <- p.in.Scan() }()
		p.reading = reading
	}
	select {
	case ok = <-p.reading:
		p.reading = nil
		answer = strings.TrimSpace(p.in.Text())
	case <-ctx.Done():
	}
	if !ok {
		fmt.Fprintln(p.out)
	}
	return answer, ok
}

// Confirm reports whether the person says yes. It does not take the lock, so use it only on a prompt that asks for no approvals.
func (p *Prompt) Confirm(ctx context.Context, question string) bool {
	answer, _ := p.ask(ctx, question+" [y]es, [n]o: ")
	return callbacks.IsYes(answer)
}

// Tell shows a line on the terminal only, where no redirection captures it.
func (p *Prompt) Tell(line string) error {
	_, err := fmt.Fprintln(p.out, Line(line))
	return err
}
