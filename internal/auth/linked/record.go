package linked

import (
	"context"
	"errors"
	"maps"
	"net/url"
	"slices"

	"github.com/fermata/fermata/protocol"
)

// A record is the stored state of one user at one source. Secrets are stored elsewhere, and referred to by id. Every step
// of linking is one write of the record, so no crash leaves a step half done.
type record struct {
	User   string `json:"user"`
	Source string `json:"source"`

	Grant *grant  `json:"grant,omitempty"`
	Link  *link   `json:"link,omitempty"`
	Ended *ending `json:"ended,omitempty"` // how the last link ended

	// Pending background jobs; see runJobs.
	Wakes map[string]ending `json:"wakes,omitempty"` // executions, and what to tell each
	Spent []string          `json:"spent,omitempty"` // ids of secrets to delete
}

// terms are the parameters of a request for consent: the client, the scopes and the destination.
type terms struct {
	Binding string   `json:"binding"` // see [Site]
	Client  string   `json:"client"`  // see [Client.identity]
	Inquiry Inquiry  `json:"inquiry,omitzero"`
	Asked   []string `json:"asked,omitempty"`
}

// under returns the terms, or zero if the source's config has changed since they were made.
func (t terms) under(binding string) terms {
	if t.Binding != binding {
		return terms{}
	}
	return t
}

// A grant is a consent that has been exchanged for tokens.
type grant struct {
	ID       string   `json:"id"` // the id under which its tokens are stored
	Terms    terms    `json:"terms"`
	Scopes   []string `json:"scopes,omitempty"`
	LinkedAt int64    `json:"linkedAt"`
	Woke     []string `json:"woke,omitempty"`  // the executions that waited for it
	Lapsed   bool     `json:"lapsed,omitzero"` // the tokens are gone; the grant only remembers which scopes to ask for
	// Refreshes counts token refreshes, so that every process knows to drop its cached token.
	Refreshes int `json:"refreshes,omitzero"`
}

// A link is a record's open request for consent.
type link struct {
	ID      string           `json:"id"`
	Terms   terms            `json:"terms"`
	Expires int64            `json:"expires"`
	Waiting map[string]int64 `json:"waiting,omitempty"` // executions, and when each last asked

	Returns  []returnURL  `json:"returns,omitempty"`
	Attempts []attempt    `json:"attempts,omitempty"`
	Held     *unconfirmed `json:"held,omitempty"`
	Device   *device      `json:"device,omitempty"`
}

type ending struct {
	LinkID  string `json:"linkId"`
	Refusal string `json:"refusal,omitempty"`
}

func userPrefix(user string) string       { return url.PathEscape(user) + "/" }
func recordID(user, source string) string { return userPrefix(user) + url.PathEscape(source) }

func (r *record) id() string { return recordID(r.User, r.Source) }

// secretKey is where the [protocol.AuthProvider] keeps one of the record's secrets.
func (r *record) secretKey(id string) string { return "oauth/" + r.id() + "/" + id }

// grantID returns the id of the record's grant, or "" if it has no tokens. The record may be nil.
func (r *record) grantID() string {
	if r == nil || r.Grant == nil || r.Grant.Lapsed {
		return ""
	}
	return r.Grant.ID
}

func (r *record) account() *protocol.Account {
	if r.grantID() == "" {
		return &protocol.Account{Source: r.Source}
	}
	return &protocol.Account{Source: r.Source, Linked: true, Scopes: r.Grant.Scopes, LinkedAt: r.Grant.LinkedAt}
}

// openLink returns the link if it has that id and still works.
func (r *record) openLink(id string) *link {
	if r.Link == nil || r.Link.ID != id || r.Link.Expires <= now() {
		return nil
	}
	return r.Link
}

// accept makes a grant the user's account.
func (r *record) accept(g grant) {
	r.dropGrant()
	g.LinkedAt, g.Woke = now(), slices.Sorted(maps.Keys(r.Link.Waiting))
	r.Grant = &g
	r.endLink("")
}

// endLink lets the waiting executions carry on, or fails their calls if there is a refusal.
func (r *record) endLink(refusal string) {
	r.dropHeld()
	r.dropDevice()
	r.Ended = &ending{r.Link.ID, refusal}
	for execution := range r.Link.Waiting {
		if r.Wakes == nil {
			r.Wakes = map[string]ending{}
		}
		r.Wakes[execution] = *r.Ended
	}
	r.Link = nil
}

func (r *record) dropGrant() {
	if id := r.grantID(); id != "" {
		r.Spent = append(r.Spent, id)
	}
	r.Grant = nil
}

func (r *record) dropHeld() {
	if held := r.Link.Held; held != nil && held.Grant.ID != r.grantID() {
		r.Spent = append(r.Spent, held.Grant.ID)
	}
	r.Link.Held = nil
}

func (r *record) dropDevice() {
	if r.Link.Device != nil {
		r.Spent = append(r.Spent, r.Link.Device.ID)
	}
	r.Link.Device = nil
}

// read returns a record as it is stored now, or an empty one.
func (a *Accounts) read(ctx context.Context, user, source string) (*record, error) {
	if _, err := a.watch(ctx); err != nil {
		return nil, err
	}
	r, _, err := a.table.Get(ctx, recordID(user, source))
	if r == nil {
		r = &record{User: user, Source: source}
	}
	return r, err
}

// errUnchanged is returned by update's change function when there is nothing to store.
var errUnchanged = errors.New("the record is unchanged")

// update applies change to a record, and stores and returns the result. change may be called more than once.
func (a *Accounts) update(ctx context.Context, user, source string, change func(*record) error) (r *record, err error) {
	cache, err := a.watch(ctx)
	if err != nil {
		return nil, err
	}
	err = cache.Update(ctx, recordID(user, source), func(old *record) (*record, error) {
		if r = old; r == nil {
			r = &record{User: user, Source: source}
		}
		return r, change(r)
	})
	if errors.Is(err, errUnchanged) {
		err = nil
	}
	return r, err
}

// keepLatest appends item and drops the oldest, since anyone with a link's URL can add to the list.
func keepLatest[T any](list []T, item T) []T {
	const most = 16
	return append(list[max(0, len(list)-most+1):], item)
}
