// Package budget shares the server's memory fairly between users.
//
// Whatever holds bytes on a user's behalf opens an [Account]. New work reserves and is refused
// if there is no room; work that has begun waits. The package only counts: it frees nothing.
package budget

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/fermata/fermata/protocol"
)

// Unauthenticated is the user that all callers with no key share. It gets a sixteenth of the budget.
const Unauthenticated = ""

// floor is how many bytes a user may always hold, so that another user's flood cannot block small requests. It is
// generous, as a flood also slows the store, and executions stay in memory until their history is written.
func (b *Budget) floor() int64 { return max(256<<10, b.limit/128) }

// ErrFull refuses new work.
var ErrFull = protocol.Errorf(protocol.CodeBusy, "this user's share of the server's memory is in use").
	WithHint("Nothing was done. Try again shortly, send fewer large requests at once, or raise limits.totalMemory.")

// A Kind says what an account is for. Among the waiting accounts of each kind, one at a time may exceed the budget. So a
// job of any size finishes, and kinds that wait for each other cannot deadlock.
type Kind int

// The kinds of account.
const (
	Held    Kind = iota // a request, a reply or an execution in memory
	Result              // a tool's result, until its script has taken it
	Scratch             // a journal that is being read, or a value that is being checked
	Message             // a line from an MCP process, until it is known whose result it is
	kinds
)

// A Budget is safe for concurrent use. A nil one has no limit.
type Budget struct {
	limit int64

	mu        sync.Mutex
	used      int64
	lasting   int64 // the part of used that is from [Budget.Hold]
	byUser    map[string]int64
	overdrawn [kinds]*Account
	waiting   []*waiter
}

type waiter struct {
	account *Account
	bytes   int64
	granted chan struct{}
}

// New returns a budget of limit bytes.
func New(limit int64) *Budget { return &Budget{limit: limit, byUser: map[string]int64{}} }

// HasShare reports whether a user who holds own, out of a total of all, is over their share. A user may hold four times
// the room that is left: a lone user leaves a fifth free, and among several the largest is refused first.
func HasShare[N int | int64](own, all, limit N) bool { return own > 4*max(limit-all, 0) }

func (b *Budget) fitsLocked(user string, bytes int64) bool {
	own := b.byUser[user] + bytes
	if user == Unauthenticated && own > b.limit/16 {
		return false
	}
	return own <= b.floor() || !HasShare(own, b.used+bytes, b.limit)
}

// Fits reports whether user could reserve that many bytes now.
func (b *Budget) Fits(user string, bytes int64) bool {
	if b == nil {
		return true
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.fitsLocked(user, bytes)
}

// Ample reports whether work takes at most a quarter of what [Budget.Hold] has left, so that nothing needs to be spilled.
func (b *Budget) Ample() bool {
	if b == nil {
		return true
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.used-b.lasting <= (b.limit-b.lasting)/4
}

// Exhausted reports whether over twice the limit is in use, as [Account.Set] allows, and user is over their share.
func (b *Budget) Exhausted(user string) bool {
	used, limit := b.Usage()
	return used > 2*limit && !b.Fits(user, 0)
}

// Usage returns the bytes that are held, and the limit.
func (b *Budget) Usage() (used, limit int64) {
	if b == nil {
		return 0, 0
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.used, b.limit
}

// An Account is the bytes of one holder, who must close it. It is safe for concurrent use. A nil one has no limit.
type Account struct {
	budget  *Budget
	user    string
	kind    Kind
	lasting bool  // it is from [Budget.Hold]
	bytes   int64 // guarded by budget.mu
	closed  bool  // guarded by budget.mu
}

// Open returns an empty account.
func (b *Budget) Open(user string, kind Kind) *Account {
	if b == nil {
		return nil
	}
	return &Account{budget: b, user: user, kind: kind}
}

// Reserve adds bytes, or returns [ErrFull].
func (a *Account) Reserve(bytes int64) error {
	if a == nil {
		return nil
	}
	b := a.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.fitsLocked(a.user, bytes) {
		return ErrFull
	}
	a.addLocked(bytes)
	return nil
}

// Wait adds bytes once there is room. It fails only when ctx ends.
// A [Result] counts several times over, since it is copied on its way to the journal.
func (a *Account) Wait(ctx context.Context, bytes int64) error {
	if a == nil {
		return nil
	}
	if a.kind == Result {
		bytes *= copies
	}
	b := a.budget
	b.mu.Lock()
	if a.grantLocked(bytes) {
		b.mu.Unlock()
		return nil
	}
	w := &waiter{a, bytes, make(chan struct{})}
	b.waiting = append(b.waiting, w)
	b.mu.Unlock()

	select {
	case <-w.granted:
		return nil
	case <-ctx.Done():
		b.mu.Lock()
		defer b.mu.Unlock()
		b.waiting = slices.DeleteFunc(b.waiting, func(other *waiter) bool { return other == w })
		return context.Cause(ctx)
	}
}

func (a *Account) grantLocked(bytes int64) bool {
	b := a.budget
	if !a.closed && !b.fitsLocked(a.user, bytes) {
		if other := b.overdrawn[a.kind]; other != nil && other != a || a.user == Unauthenticated {
			return false
		}
		b.overdrawn[a.kind] = a
	}
	a.addLocked(bytes)
	return true
}

// Set records what is held already, whether or not it fits.
func (a *Account) Set(bytes int64) {
	if a == nil {
		return
	}
	b := a.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	change := bytes - a.bytes
	if a.addLocked(change); change < 0 {
		b.wakeLocked()
	}
}

// Close gives back all that the account holds. Nothing is added to it afterwards.
func (a *Account) Close() {
	if a == nil {
		return
	}
	b := a.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	held := a.bytes > 0
	a.addLocked(-a.bytes)
	if a.closed = true; b.overdrawn[a.kind] == a {
		b.overdrawn[a.kind], held = nil, true
	}
	if held {
		b.wakeLocked()
	}
}

func (a *Account) addLocked(bytes int64) {
	if a.closed || bytes == 0 {
		return
	}
	b := a.budget
	a.bytes, b.used = a.bytes+bytes, b.used+bytes
	if a.lasting {
		b.lasting += bytes
	}
	if b.byUser[a.user] += bytes; b.byUser[a.user] == 0 {
		delete(b.byUser, a.user)
	}
}

// wakeLocked grants the waiters that now fit. Users who hold the least go first, so that overdrafts are shared fairly.
func (b *Budget) wakeLocked() {
	if len(b.waiting) == 0 {
		return
	}
	slices.SortStableFunc(b.waiting, func(v, w *waiter) int { return cmp.Compare(b.byUser[v.account.user], b.byUser[w.account.user]) })
	b.waiting = slices.DeleteFunc(b.waiting, func(w *waiter) bool {
		granted := w.account.grantLocked(w.bytes)
		if granted {
			close(w.granted)
		}
		return granted
	})
}

type accountKey struct{}

// With returns a context whose work draws on account.
func With(ctx context.Context, account *Account) context.Context {
	return context.WithValue(ctx, accountKey{}, account)
}

// From returns the account that [With] put in ctx, or nil.
func From(ctx context.Context) *Account {
	account, _ := ctx.Value(accountKey{}).(*Account)
	return account
}
