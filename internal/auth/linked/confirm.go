package linked

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"time"

	"github.com/fermata/fermata/protocol"
)

const (
	// CodeLife is how long tokens wait to be confirmed.
	CodeLife = 10 * time.Minute
	// maxGuesses is how many wrong codes it takes to discard the unconfirmed tokens.
	maxGuesses = 5
)

// An unconfirmed grant belongs to whoever opened the link, who may not be the user who asked for it.
type unconfirmed struct {
	Grant   grant  `json:"grant"`
	Code    string `json:"code"` // a hash of the confirmation code
	Expires int64  `json:"expires"`
	Guesses int    `json:"guesses,omitzero"`
}

// hold stores a token as unconfirmed, and returns the code with which the user confirms it.
func (a *Accounts) hold(ctx context.Context, r *record, t *token) (code string, err error) {
	text := rand.Text()
	code = text[:5] + "-" + text[5:10]
	err = a.keep(ctx, r, t, func(r *record) {
		r.dropHeld()
		r.Link.Held = &unconfirmed{Grant: *t.grant, Code: a.hashCode(code), Expires: after(CodeLife)}
	})
	return code, err
}

// hashCode ignores letter case and spacing, and reads 0, 1 and 8 as O, I and B, which they are mistaken for.
func (a *Accounts) hashCode(typed string) string {
	tidy := strings.NewReplacer("-", "", "0", "O", "1", "I", "8", "B")
	return a.derive("code", tidy.Replace(strings.ToUpper(strings.Join(strings.Fields(typed), ""))))
}

var errWrongCode = protocol.Errorf(protocol.CodeNotFound, "the code is wrong, has expired, or is for a link that another user started").
	WithHint("Check it, or open the link again for a new one.")

// Confirm finishes a link that the caller started, or with only a LinkID waits until it is finished.
func (a *Accounts) Confirm(ctx context.Context, caller protocol.Caller, params *protocol.ConfirmParams) (*protocol.Account, error) {
	switch {
	case !caller.Can(protocol.PermissionExecute):
		return nil, errMayNotLink
	case params.Code != "":
		return a.confirmCode(ctx, caller, a.hashCode(params.Code))
	case params.LinkID != "":
		return a.await(ctx, caller, params.LinkID)
	}
	return nil, protocol.Errorf(protocol.CodeInvalidParams, "oauth.confirm needs a code or a linkId")
}

func (a *Accounts) recordsOf(ctx context.Context, caller protocol.Caller) ([]*record, error) {
	records, err := a.table.List(ctx, userPrefix(caller.User))
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(records, func(r *record) bool { return !caller.CanUse(r.Source) }), nil
}

func (r *record) held() *unconfirmed {
	if r.Link == nil || r.Link.Held == nil || r.Link.Held.Expires <= now() {
		return nil
	}
	return r.Link.Held
}

func (a *Accounts) confirmCode(ctx context.Context, caller protocol.Caller, hash string) (*protocol.Account, error) {
	records, err := a.recordsOf(ctx, caller)
	if err != nil {
		return nil, err
	}
	records = slices.DeleteFunc(records, func(r *record) bool { return r.held() == nil })
	if i := slices.IndexFunc(records, func(r *record) bool { return r.Link.Held.Code == hash }); i >= 0 {
		records = records[i : i+1] // so that it counts as no wrong guess for the other sources
	}
	for _, r := range records {
		var right bool
		r, err := a.update(ctx, r.User, r.Source, func(r *record) (err error) { right, err = r.guess(hash); return err })
		if err != nil {
			return nil, err
		}
		if right {
			a.runJobs(ctx, r)
			return r.account(), nil
		}
	}
	return nil, errWrongCode
}

func (r *record) guess(hash string) (right bool, _ error) {
	held := r.held()
	switch {
	case held == nil:
		return false, errUnchanged
	case held.Code == hash:
		r.accept(held.Grant)
		return true, nil
	}
	if held.Guesses++; held.Guesses >= maxGuesses {
		r.dropHeld()
	}
	return false, nil
}

func (a *Accounts) await(ctx context.Context, caller protocol.Caller, linkID string) (*protocol.Account, error) {
	if _, err := a.watch(ctx); err != nil {
		return nil, err
	}
	for {
		a.mu.RLock()
		changed := a.changed
		a.mu.RUnlock()
		records, err := a.recordsOf(ctx, caller)
		if err != nil {
			return nil, err
		}
		if i := slices.IndexFunc(records, func(r *record) bool { return r.Ended != nil && r.Ended.LinkID == linkID }); i >= 0 {
			a.runJobs(ctx, records[i]) // run them now, since a process that only links may exit next
			return records[i].outcome()
		}
		if !slices.ContainsFunc(records, func(r *record) bool { return r.Link != nil && r.Link.ID == linkID }) {
			return nil, errNoLink
		}
		select {
		case <-changed:
		case <-a.draining:
			return nil, errClosing
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// outcome returns the result of the record's last link, which has ended.
func (r *record) outcome() (*protocol.Account, error) {
	switch {
	case r.Ended.Refusal != "":
		return nil, protocol.Errorf(protocol.CodeForbidden, "%s was not linked: %s", r.Source, r.Ended.Refusal)
	case r.grantID() == "":
		return nil, errNoLink
	}
	return r.account(), nil
}
