package linked

import (
	"context"
	"maps"
	"slices"

	"github.com/fermata/fermata/protocol"
)

// A source with an Owner is one that a user added. Only that user can link an account there,
// and other users may have sources of the same name.

// Leave withdraws a source with an Owner. The account stays stored.
func (a *Accounts) Leave(source *Source) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if s := a.sites[source.Owner][source.Name]; s != nil && s.source == source {
		if delete(a.sites[source.Owner], source.Name); len(a.sites[source.Owner]) == 0 {
			delete(a.sites, source.Owner)
		}
	}
}

// maxRecords limits one user's records, since a user can keep adding sources under new names.
const maxRecords = 1000

// makeRoom is called before a user's first record at a source. At the limit it deletes an empty record, or else fails.
func (a *Accounts) makeRoom(ctx context.Context, user string) error {
	records, err := a.table.List(ctx, userPrefix(user))
	if len(records) < maxRecords {
		return err
	}
	isEmpty := func(r *record) bool { return r == nil || r.grantID() == "" && r.nextJob() == 0 }
	i := slices.IndexFunc(records, isEmpty)
	if i < 0 {
		return protocol.Errorf(protocol.CodeTooLarge, "this user has accounts or open links at %d sources, which is the limit", maxRecords).
			WithHint("Unlink some, such as those at servers that were deleted.")
	}
	return a.table.Update(ctx, records[i].id(), func(r *record) (*record, error) {
		if isEmpty(r) {
			return nil, nil
		}
		return r, nil // it was put to use meanwhile
	})
}

// siteFor returns the source that a name means to a user: a configured one, or else their own.
func (a *Accounts) siteFor(ctx context.Context, user, name string) (*Site, error) {
	a.mu.RLock()
	own := a.sites[user][name]
	a.mu.RUnlock()
	if own == nil || own.source.Owner == "" || slices.Contains(a.options.Sources(), name) {
		return a.site(ctx, name)
	}
	return own, nil
}

// sourcesFor names, in order, the sources where a user can link an account.
func (a *Accounts) sourcesFor(user string) []string {
	names := slices.Clone(a.options.Sources())
	a.mu.RLock()
	defer a.mu.RUnlock()
	names = slices.AppendSeq(names, maps.Keys(a.sites[user]))
	slices.Sort(names)
	return slices.Compact(names)
}

// inUse reports whether anyone can link an account anywhere.
func (a *Accounts) inUse() bool {
	configured := len(a.options.Sources()) > 0
	a.mu.RLock()
	defer a.mu.RUnlock()
	return configured || len(a.sites) > 0
}
