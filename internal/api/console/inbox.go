package console

import (
	"slices"
	"sync"

	"github.com/fermata/fermata/internal/engine/history"
	"github.com/fermata/fermata/protocol"
)

const inboxExecutions = 15

// inboxRoom keeps one execution from filling the inbox. The rest is on its own page.
var inboxRoom = room{cards: 3, cardBytes: 16 << 10, planBytes: 400 << 10}

type inboxPage struct {
	Receipts []*Receipt
	Entries  []inboxEntry
	Older    string
	Paged    bool
}

type inboxEntry struct {
	ExecutionID string
	Cards       []*Card
	More        int
}

func (v *view) inbox() error {
	waiting, err := v.Engine.List(v.ctx(), v.client(), &protocol.ListParams{NeedsPerson: true, Limit: inboxExecutions, Cursor: v.query("cursor")})
	if err != nil {
		return err
	}
	frame := v.frame("inbox", "Inbox")
	page := inboxPage{Receipts: v.receipts(), Older: v.nextPage(waiting.NextCursor), Paged: v.query("cursor") != ""}
	entries := make([]inboxEntry, len(waiting.Executions))
	var planning sync.WaitGroup // plan in parallel, so that several slow plans cost only one wait
	defer planning.Wait()
	for i, x := range waiting.Executions {
		trace, err := v.Engine.Trace(v.ctx(), v.caller, x.ID)
		if err != nil {
			return err
		}
		open := slices.DeleteFunc(questions(trace), func(p *history.Pause) bool { return !p.Type.NeedsPerson() })
		planning.Go(func() {
			cards, more := v.cardsWithPlan(&frame, trace, open, inboxRoom)
			entries[i] = inboxEntry{x.ID, cards, more}
		})
	}
	planning.Wait()
	page.Entries = slices.DeleteFunc(entries, func(entry inboxEntry) bool { return len(entry.Cards) == 0 })
	return v.show("inbox", frame, page)
}
