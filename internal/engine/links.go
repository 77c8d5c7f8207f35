package engine

import (
	"context"
	"slices"

	"github.com/fermata/fermata/callbacks"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/protocol"
)

// maxLinks is how many times one call may ask for an account.
const maxLinks = 10

// Linked retries the execution's calls that wait for user's account at source. It returns once the signal is on disk,
// whichever process owns the execution. An ended or unknown execution is ignored.
func (e *Engine) Linked(ctx context.Context, user, executionID, source string) error {
	return e.postLink(ctx, executionID, journal.Signal{By: user, Source: source})
}

// LinkRefused is like [Engine.Linked], but fails the calls.
func (e *Engine) LinkRefused(ctx context.Context, user, executionID, source, reason string) error {
	refusal := protocol.Answer{Error: &protocol.AnswerError{Message: reason}}
	return e.postLink(ctx, executionID, journal.Signal{By: user, Source: source, Answer: refusal})
}

func (e *Engine) postLink(ctx context.Context, id string, signal journal.Signal) error {
	signal.ID = newID("ln")
	if err := e.options.Store.Post(ctx, id, []journal.Signal{signal}); err != nil {
		return journal.Unavailable(err)
	}
	e.notifyOfSignals(id)
	return nil
}

// takeLink answers the open account-link callbacks for the signal's source. Each task also remembers the signal, because
// its handler may have looked for the account just before it was linked.
func (x *execution) takeLink(signal journal.Signal) {
	if signal.By != x.user {
		return
	}
	for _, t := range x.taskOf {
		if t.links == nil {
			t.links = map[string]protocol.Answer{}
		}
		t.links[signal.Source] = signal.Answer
	}
	for _, q := range slices.Clone(x.Open) {
		if link, ok := q.Link(); ok && link.Source == signal.Source {
			x.take(journal.Signal{ID: q.ID, By: signal.By, Answer: signal.Answer})
		}
	}
}

// awaitLink handles a task that did not run because the user has no linked account.
func (x *execution) awaitLink(t *task, link protocol.Link) {
	c := t.call
	switch news, heard := t.links[link.Source]; {
	case news.Error != nil:
		x.giveUp(c, notLinked(c.Tool, link.Source, news.Error.Message))
	case heard:
		x.reroute(c)
	case !x.Start.Pausable:
		x.giveUp(c, protocol.Errorf(protocol.CodeServiceNotProvided, "%s needs your account at %s, and the execution may not pause to link it", c.Tool, link.Source).
			WithHint("It was not run. Run `fermata link %s` first, or leave out pausable: false.", link.Source))
	case c.Links >= maxLinks:
		x.giveUp(c, notLinked(c.Tool, link.Source, "it was asked for too many times"))
	case !t.wasStored: // t may have missed a link signal, so retry once the execution is stored
		x.enqueue(&task{call: c, serve: t.serve, commitFirst: true, resumable: t.resumable})
	default:
		x.ask(c, callbacks.ForLink(link))
	}
}
