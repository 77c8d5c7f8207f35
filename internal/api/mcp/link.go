package mcp

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/fermata/fermata/callbacks"
	"github.com/fermata/fermata/internal/text/terminal"
	"github.com/fermata/fermata/protocol"
)

// Accounts begin and finish the links of callers' accounts.
type Accounts interface {
	Link(ctx context.Context, caller protocol.Caller, params *protocol.LinkParams) (*protocol.Link, error)
	Confirm(ctx context.Context, caller protocol.Caller, params *protocol.ConfirmParams) (*protocol.Account, error)
	// NeedsCode reports whether user's consent at a link's URL ends with a code to confirm.
	NeedsCode(user, url string) bool
}

const (
	maxOpenedLinks = 1024
	openedLinkTTL  = 5 * time.Minute
)

// An openedLink records that the person has opened an account link. If one is evicted, the link is just shown again.
type openedLink struct {
	at      time.Time
	refusal string // why the person's last code was rejected
	settled string // a callback that the person has dealt with, though the engine may not know yet
}

// The code decides whose account is linked. It comes only from a form, which the person fills
// in: a model that could give one could be talked into linking someone else's account.
const codeForm = `{"type":"object","required":["code"],"properties":{
"code":{"type":"string","title":"One-time code","description":"The one that your own browser showed. Never enter a code that someone sent you."}}}`

// A wantedLink is a link that an execution waits on, with the first of its callbacks.
type wantedLink struct {
	protocol.Link
	callback protocol.Callback
}

func (l wantedLink) key() string { return l.callback.ExecutionID + "/" + l.Source + "/" + l.ID }

func (f *follower) linkOf(callback protocol.Callback) wantedLink {
	link := wantedLink{callbacks.Payload[protocol.Link](callback.Payload), callback}
	if current, ok := f.currentLinks[link.key()]; ok {
		link.Link = current
	}
	return link
}

// linksOf returns each link once, however many calls wait on it. Only its user may see it.
func (f *follower) linksOf(x *protocol.Execution) (links []wantedLink) {
	for _, callback := range x.Callbacks {
		if callback.Type != protocol.CallbackOAuth || x.User != f.caller.User {
			continue
		}
		link := f.linkOf(callback)
		if !slices.ContainsFunc(links, func(other wantedLink) bool { return other.key() == link.key() }) {
			links = append(links, link)
		}
	}
	return links
}

// refreshLinks replaces link URLs that may have stopped working when an earlier process ended. If a link itself has
// expired, its calls are retried, and ask for a new link.
func (f *follower) refreshLinks(ctx context.Context, x *protocol.Execution) (*protocol.Execution, error) {
	var retries []protocol.Answer
	f.currentLinks = map[string]protocol.Link{}
	for _, link := range f.linksOf(x) {
		current, err := f.options.Accounts.Link(ctx, f.caller, &protocol.LinkParams{Source: link.Source, Scopes: link.Scopes})
		if err != nil {
			continue // keep using the stored URL
		}
		if current.ID == link.ID {
			f.currentLinks[link.key()] = *current
			continue
		}
		for _, callback := range x.Callbacks {
			if callback.Type == protocol.CallbackOAuth && f.linkOf(callback).key() == link.key() {
				retries = append(retries, protocol.Answer{ID: callback.ID})
			}
		}
	}
	if len(retries) == 0 {
		return x, nil
	}
	return f.resume(ctx, x.ID, retries)
}

func (f *follower) opened(link wantedLink) (openedLink, bool) {
	v, ok := f.openedLinks.Get(link.key())
	return v, ok && time.Since(v.at) < openedLinkTTL
}

func (f *follower) needsCode(link wantedLink) bool {
	return link.UserCode == "" && f.options.Accounts.NeedsCode(f.caller.User, link.URL)
}

// linkQuestion returns what to ask the person next about a link, or nil if there is nothing to ask. If the host cannot
// open URLs, the model is assumed to have passed the link on before it calls wait.
func (f *follower) linkQuestion(link wantedLink) *mcp.ElicitParams {
	source := terminal.Line(link.Source)
	switch v, wasOpened := f.opened(link); {
	case v.settled == link.callback.ID:
	case !wasOpened && f.host.opensURLs:
		question := &mcp.ElicitParams{Mode: "url", URL: link.URL, Message: "A script needs your account at " + source + ". " + f.afterConsent(link)}
		if !f.host.inRounds {
			question.ElicitationID = link.callback.ID
		}
		return question
	case f.host.elicits && f.needsCode(link) && (wasOpened || holds(f.known, link.callback.ID)):
		message := v.refusal + "To finish linking your account at " + source + ", enter the code that your browser showed after you consented."
		return &mcp.ElicitParams{Mode: "form", Message: message, RequestedSchema: json.RawMessage(codeForm)}
	}
	return nil
}

// afterConsent says what the person has to do besides opening the link.
func (f *follower) afterConsent(link wantedLink) string {
	switch {
	case link.UserCode != "":
		return "The page asks for this code: " + terminal.Line(link.UserCode) + "."
	case !f.needsCode(link):
		return "Consenting there is all that it takes."
	case f.host.elicits:
		return "The last page shows a one-time code, which a form here then asks for."
	}
	address, _ := f.address()
	return "The last page shows a one-time code. To finish, run `fermata link --code CODE --server " + terminal.ShellQuote(address) + "` with it in a terminal."
}

// takeLinkReply acts on the reply to a link's question. It returns false if the person dismissed the question.
func (f *follower) takeLinkReply(ctx context.Context, link wantedLink, reply *mcp.ElicitResult) bool {
	switch reply.Action {
	case "decline":
		f.openedLinks.Add(link.key(), openedLink{settled: link.callback.ID})
		return f.options.Engine.LinkRefused(ctx, f.caller.User, link.callback.ExecutionID, link.Source, "the user declined") == nil
	case "accept":
		v := openedLink{at: time.Now()}
		if code, given := reply.Content["code"].(string); given {
			if _, err := f.options.Accounts.Confirm(ctx, f.caller, &protocol.ConfirmParams{Code: strings.TrimSpace(code)}); err != nil {
				v.refusal = "That code was not taken: " + protocol.AsError(err, "").Message + ". "
			} else {
				v.settled = link.callback.ID
			}
		}
		f.openedLinks.Add(link.key(), v)
		return true
	}
	return false
}

// askLink puts a link's questions to a host with a session, one after the other.
func (f *follower) askLink(ctx context.Context, callback protocol.Callback) bool {
	link := f.linkOf(callback)
	for range maxRounds {
		question := f.linkQuestion(link)
		if question == nil {
			return true
		}
		reply, err := f.elicit(ctx, question)
		if err != nil || !f.takeLinkReply(context.WithoutCancel(ctx), link, reply) {
			return false
		}
	}
	return false
}

// closeLinks tells a host with a session which of the link pages that it opened are finished.
func (f *follower) closeLinks(ctx context.Context, before, after *protocol.Execution) {
	for _, link := range f.linksOf(before) {
		if _, wasOpened := f.opened(link); wasOpened && f.host.opensURLs && !f.host.inRounds && !holds(after.Callbacks, link.callback.ID) {
			_ = f.call.Session.NotifyElicitationComplete(ctx, &mcp.ElicitationCompleteParams{ElicitationID: link.callback.ID}) // best effort
		}
	}
}

// linkAdvice tells the model to pass the links on to the user. It gives the model no way to finish one itself.
func (f *follower) linkAdvice(x *protocol.Execution) (advice string) {
	for _, link := range f.linksOf(x) {
		advice += "It needs the user's account at " + link.Source + ". Ask them to open " + link.URL + " and give that address to nobody else. " + f.afterConsent(link) + " "
	}
	return advice
}
