package terminal

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/fermata/fermata/callbacks"
	"github.com/fermata/fermata/protocol"
)

// DescribeGrant is the row that follows [Describe] when an approval carries a grant.
func DescribeGrant(grant *protocol.Grant) string {
	if grant == nil {
		return ""
	}
	return row("Grant", Line(fmt.Sprintf("up to %d more calls of this tool, with %s", grant.Calls, callbacks.GrantLimits(grant))))
}

// askGrant returns nil if the person backs out.
func (p *Prompt) askGrant(ctx context.Context, request protocol.ApprovalRequest) (grant *protocol.Grant) {
	var terms callbacks.GrantTerms
	for terms.Calls < 1 {
		answer, _ := p.ask(ctx, fmt.Sprintf("How many more calls of %s, after this one? (Enter to go back): ", Line(request.Gate.Tool)))
		if answer == "" {
			return nil
		}
		if n, err := strconv.Atoi(answer); err == nil {
			terms.Calls = n
		}
	}
	// askTerm asks for one term of the grant until the grant is valid. With no names to choose from, it does not ask.
	askTerm := func(term *[]string, question string, names []string) bool {
		for ok := true; ; {
			if len(names) > 0 {
				var answer string
				answer, ok = p.ask(ctx, Line(fmt.Sprintf(question, strings.Join(names, ", ")))+" ")
				*term = callbacks.Items(answer)
			}
			var err error
			if grant, err = callbacks.NewGrant(request, terms); err == nil || !ok {
				return ok
			}
			fmt.Fprintln(p.out, Line(err.Error()))
		}
	}
	all, numbers := callbacks.ArgumentNames(request)
	if !askTerm(&terms.Fixed, "Which arguments must stay the same? (%s; Enter for none):", all) {
		return nil
	}
	free := slices.DeleteFunc(slices.Clone(numbers), func(name string) bool { return grant.Arguments[name] != nil })
	if !askTerm(&terms.Max, "The most in each call? (NAME=NUMBER, for %s; Enter for no limit):", free) ||
		!askTerm(&terms.Total, "The most in all those calls together? (NAME=NUMBER, for %s; Enter for no limit):", free) {
		return nil
	}
	fmt.Fprint(p.out, DescribeGrant(grant))
	return grant
}
