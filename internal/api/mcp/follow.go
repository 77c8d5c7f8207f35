package mcp

import (
	"context"
	"slices"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/fermata/fermata/callbacks"
	"github.com/fermata/fermata/internal/engine"
	"github.com/fermata/fermata/internal/text/terminal"
	"github.com/fermata/fermata/protocol"
)

// pollInterval is how soon a request sees an answer that was given elsewhere, such as at a terminal.
const pollInterval = 200 * time.Millisecond

// A host holds the capabilities of the MCP host that sent a request.
type host struct {
	elicits, opensURLs, samples bool
	inRounds                    bool // the host is stateless: it gets questions in a result, and repeats its request with the answers
}

func hostOf(call *mcp.CallToolRequest, noForms bool) host {
	h := host{inRounds: call.ProtocolVersion() >= firstStateless}
	if offers := call.ClientCapabilities(); offers != nil {
		h.samples = offers.Sampling != nil
		if modes := offers.Elicitation; modes != nil && !noForms {
			// A host from before URL elicitation names no mode, and supports forms.
			h.elicits, h.opensURLs = modes.Form != nil || modes.URL == nil, modes.URL != nil
		}
	}
	return h
}

// A follower tracks an execution during one request, and gets its callbacks answered. It uses only the execution's state,
// so any process may own the execution.
type follower struct {
	*request
	host     host
	client   engine.Client
	deadline time.Time
	progress *progress // nil unless the host asked for it

	live      liveQuestions
	rounds    int                 // how many rounds of questions this tool call has had
	dismissed bool                // the person closed a question, so no more are shown
	known     []protocol.Callback // callbacks already reported to the model, which is waiting for someone to answer them

	planGate string // the id under which an open plan form is kept in live
	mistake  string // what was wrong with the reply to the last round's plan

	currentLinks map[string]protocol.Link // refreshed links, which replace those in the callbacks
}

func (r *request) newFollower(ctx context.Context, timeout time.Duration) *follower {
	f := &follower{request: r, host: hostOf(r.call, r.options.NoForms), client: engine.Client{Caller: r.caller}, deadline: time.Now().Add(timeout)}
	if token := r.call.Params.GetProgressToken(); token != nil {
		f.progress = reportProgress(ctx, r.call.Session, token)
		f.client.Peer = f.progress
	}
	return f
}

func (f *follower) stop() {
	f.live.withdrawAll()
	if f.progress != nil {
		f.progress.stop()
	}
}

func (f *follower) timeLeft() *int64 { return new(max(time.Until(f.deadline).Milliseconds(), 0)) }

// follow replies at the execution's end, or when there is nothing more that this request can do.
// It calls begin unless the request brings the answers to a round.
func (f *follower) follow(ctx context.Context, begin func() (*protocol.Execution, error)) (*mcp.CallToolResult, error) {
	if params := f.call.Params; params.RequestState != "" || len(params.InputResponses) > 0 {
		begin = func() (*protocol.Execution, error) { return f.takeRound(ctx) }
	}
	x, err := begin()
	if err != nil {
		return nil, err
	}
	for !x.Status.Ended() && *f.timeLeft() > 0 && f.open.Err() == nil {
		forRound := f.dispatch(ctx, x)
		if len(forRound) > 0 && f.rounds < maxRounds {
			return f.askRound(x.ID, forRound)
		}
		if len(forRound) > 0 || f.stuck(x) {
			break
		}
		if !f.live.await(ctx, pollInterval) {
			f.dismissed = true
		}
		later, err := f.resume(ctx, x.ID, nil)
		if err != nil {
			break // report the execution's id rather than the error; if the error lasts, wait will return it
		}
		f.closeLinks(ctx, x, later)
		x = later
	}
	return resultOf(f.options.Tools.Report(x, f.advice(x))), nil
}

// resume sends answers and waits. It offers no services, so it takes no callbacks meant for another client, such as tool calls.
func (f *follower) resume(ctx context.Context, id string, answers []protocol.Answer) (*protocol.Execution, error) {
	return f.options.Engine.Resume(ctx, f.client, &protocol.ResumeParams{
		ExecutionID: id, Answers: answers, Wait: f.timeLeft(), Services: &protocol.ClientServices{},
	})
}

// dispatch sends each new callback to whoever can answer it, and returns those that need a round.
func (f *follower) dispatch(ctx context.Context, x *protocol.Execution) (forRound []question) {
	f.live.keepOnly(x.Callbacks)
	forRound, planned := f.dispatchPlan(ctx, x)
	for _, callback := range x.Callbacks {
		own := x.User == f.caller.User // an admin's model does not answer for other users
		toHost := f.elicits(callback) || own && callback.Type == protocol.CallbackLLM && f.host.samples
		switch {
		case f.live.has(callback.ID), planned && callbacks.IsGate(callback):
		case toHost && f.host.inRounds:
			forRound = append(forRound, question{callbackID: callback.ID, request: f.questionFor(callback)})
		case toHost:
			f.live.start(ctx, callback, f.askHost)
		case own && (callback.Type == protocol.CallbackLLM || callback.Type == protocol.CallbackEmbedding):
			f.live.start(ctx, callback, f.passOn)
		}
	}
	for _, link := range f.linksOf(x) {
		switch asks := f.linkQuestion(link); {
		case f.dismissed, f.live.has(link.callback.ID), asks == nil:
		case f.host.inRounds:
			forRound = append(forRound, question{callbackID: link.callback.ID, request: asks})
		default:
			f.live.start(ctx, link.callback, f.askLink)
		}
	}
	return forRound
}

// dispatchPlan asks about x's plan, if there is one to offer. planned says that single approvals must wait meanwhile,
// since answering one would make the plan out of date.
func (f *follower) dispatchPlan(ctx context.Context, x *protocol.Execution) (forRound []question, planned bool) {
	gates := slices.DeleteFunc(slices.Clone(x.Callbacks), func(callback protocol.Callback) bool { return !callbacks.IsGate(callback) || !f.elicits(callback) })
	if len(gates) == 0 || slices.ContainsFunc(gates, func(gate protocol.Callback) bool { return f.live.has(gate.ID) }) {
		return nil, f.live.has(f.planGate)
	}
	looking, cancel := context.WithDeadline(ctx, f.deadline)
	defer cancel()
	switch q := f.planFor(looking, x); {
	case q == nil:
		return nil, looking.Err() != nil // if planning timed out, leave it to the next request
	case f.host.inRounds:
		return []question{{callbackID: q.gate.ID, planID: q.whole.ID, request: f.planElicitation(q)}}, true
	default:
		f.planGate = q.gate.ID
		f.live.start(ctx, q.gate, f.askPlan(q))
		return nil, true
	}
}

// elicits reports whether callback is an approval that may be put to the person at this host.
func (f *follower) elicits(callback protocol.Callback) bool {
	return callback.Type == protocol.CallbackApproval && f.host.elicits && !f.dismissed &&
		(approvalOf(callback).Gate == nil || f.caller.Can(protocol.PermissionApprove))
}

// stuck reports whether the request should reply now: x waits for answers that this host cannot
// get, and the model has not been told of them yet.
func (f *follower) stuck(x *protocol.Execution) bool {
	isNews := func(callback protocol.Callback) bool {
		if callback.Type == protocol.CallbackOAuth {
			if v, wasOpened := f.opened(f.linkOf(callback)); wasOpened || v.settled != "" {
				return false
			}
		}
		return !holds(f.known, callback.ID)
	}
	return x.Status == protocol.StatusPaused && f.live.idle() && (f.dismissed && !f.unseen.Load() || slices.ContainsFunc(x.Callbacks, isNews))
}

func holds(callbacks []protocol.Callback, id string) bool {
	return slices.ContainsFunc(callbacks, func(callback protocol.Callback) bool { return callback.ID == id })
}

// advice tells the model how an execution can go on, if it has not ended.
func (f *follower) advice(x *protocol.Execution) string {
	if x.Status.Ended() {
		return ""
	}
	const callWait = "call wait with this executionId. Do not run the script again."
	i := slices.IndexFunc(x.Callbacks, func(callback protocol.Callback) bool { return callback.Type == protocol.CallbackApproval })
	switch links := f.linkAdvice(x); {
	case links != "":
		return links + "Then " + callWait
	case i < 0:
		return "It has not finished: " + callWait
	}
	command, page := f.howToApprove(x.ID)
	command, orConsole := "`"+command+"`", ""
	if page != "" {
		orConsole = ", or open " + page
	}
	if f.elicits(x.Callbacks[i]) {
		return "The user has more to approve. To ask them here, " + callWait + " They can also run " + command + " in a terminal" + orConsole + "."
	}
	return "It needs the user's approval, which they have neither given nor refused. Only they can: ask them to run " +
		command + " in their own terminal" + orConsole + ". Then " + callWait
}

// address returns the server's URL for this request's host, and whether that may be on another machine.
func (r *request) address() (url string, remote bool) {
	if extra := r.call.GetExtra(); extra != nil && extra.TokenInfo != nil {
		url, _ = extra.TokenInfo.Extra[addressField].(string)
		return url, true
	}
	return r.options.Address(nil), false
}

// howToApprove returns a command that the host's user can run, and a page if there is one.
func (r *request) howToApprove(executionID string) (command, page string) {
	address, remote := r.address()
	if command = r.options.ApproveCommand(executionID); remote {
		command = "fermata approve " + executionID + " --server " + terminal.ShellQuote(address)
	}
	return command, r.options.ExecutionPage(address, executionID)
}

// whereWhole tells the person where to see the full details that a form truncates.
func (r *request) whereWhole(executionID string) string {
	command, page := r.howToApprove(executionID)
	if page != "" {
		return "See it all at " + page
	}
	return "To see it all, run: " + command
}
