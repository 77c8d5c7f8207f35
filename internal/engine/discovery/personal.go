package discovery

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/fermata/fermata/internal/catalog"
	"github.com/fermata/fermata/protocol"
)

// Some sources show their tools only to a user with an account. A lookup cannot pause, so it
// takes the script's word that such a tool exists. The call then pauses for the account link,
// fetches the user's tools, and is routed again, so that policy judges the real tool.

// fetchWait is how long a lookup or a search waits for a user's own tools.
const fetchWait = 10 * time.Second

// PersonalSource returns nil unless a source's tools depend on the user's account.
func (v Viewer) PersonalSource(nameOrAlias string) catalog.Personal {
	status, _ := v.All().Status(nameOrAlias)
	return v.Personal(status.Name)
}

// unfetched returns nil unless the caller may have tools at source that are yet to be fetched.
func (v Viewer) unfetched(source string) catalog.Personal {
	if personal := v.PersonalSource(source); personal != nil && personal.Pending(v.Caller.User) {
		return personal
	}
	return nil
}

// fetch loads the user's tools from a source. It never prompts the user to link an account.
func (v Viewer) fetch(ctx context.Context, from catalog.Personal) error {
	ctx, cancel := context.WithTimeout(ctx, fetchWait)
	defer cancel()
	return from.Fetch(ctx, &protocol.Invocation{Caller: v.Caller})
}

// fetchAll brings in the caller's own tools. It returns how that went, for each source that had any to fetch.
func (v Viewer) fetchAll(ctx context.Context) map[string]error {
	var fetching sync.WaitGroup
	var mu sync.Mutex
	outcomes := map[string]error{}
	for source := range v.Catalog.Sources() {
		if personal := v.unfetched(source); personal != nil {
			fetching.Go(func() {
				err := v.fetch(ctx, personal)
				mu.Lock()
				defer mu.Unlock()
				outcomes[source] = err
			})
		}
	}
	fetching.Wait()
	return outcomes
}

// withPersonal reads the catalogue, which waits for sources to load, and reads it again if the
// caller turns out to have tools of their own.
func withPersonal[T any](ctx context.Context, t Tools, read func() (T, error)) (value T, whyMissing func(source string) error, err error) {
	value, err = read()
	outcomes := t.viewer.fetchAll(ctx)
	if slices.Contains(slices.Collect(maps.Values(outcomes)), nil) {
		value, err = read()
	}
	return value, func(source string) error {
		status, _ := t.Status(source)
		return outcomes[status.Name]
	}, err
}
