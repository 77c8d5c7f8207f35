package budget

import (
	"bytes"
	"cmp"
	"context"
	"io"

	"github.com/fermata/fermata/protocol"
)

const (
	// Small is the size up to which a message is not counted, so that an answer or a cancellation
	// always gets through. The limits on requests and connections bound how many there are.
	Small = 32 << 10
	// copies is how many times over a message is in memory while it is gathered and decoded.
	copies = 3
	// MaxItems is the most list items that a request may be decoded into, at about itemBytes each.
	MaxItems  = 50_000
	itemBytes = 128
)

var errNeverFits = protocol.Errorf(protocol.CodeTooLarge, "the message is larger than a caller's share of the server's memory").
	WithHint("Send less at a time, or raise limits.totalMemory.")

// Meter returns a reader of one message, which draws on the account as the bytes arrive.
// A [Held] account pays for decoding too, and fails with BUSY or TOO_LARGE when it has no room.
// Others wait, until ctx ends.
func (a *Account) Meter(ctx context.Context, message io.Reader) io.Reader {
	if a == nil {
		return message
	}
	return &meter{ctx: ctx, account: a, message: message}
}

type meter struct {
	ctx         context.Context
	account     *Account
	message     io.Reader
	read, items int64
	counted     int64 // bytes charged to the account so far
}

func (m *meter) Read(p []byte) (int, error) {
	n, err := m.message.Read(p)
	m.read += int64(n)
	cost := m.read
	if m.account.kind == Held {
		m.items += int64(bytes.Count(p[:n], []byte(",")))
		cost = copies*m.read + itemBytes*min(m.items, MaxItems)
	}
	if m.read <= Small || cost-m.counted <= Small {
		return n, err
	}
	return n, cmp.Or(m.count(cost), err)
}

func (m *meter) count(cost int64) error {
	more := cost - m.counted
	m.counted = cost
	if m.account.kind != Held {
		return m.account.Wait(m.ctx, more)
	}
	err := m.account.Reserve(more)
	// Even an idle server holds a little, such as the sender's connection.
	if b := m.account.budget; err != nil && !New(b.limit-b.floor()).Fits(m.account.user, cost) {
		return errNeverFits
	}
	return err
}

// OpenOutput returns an empty account for output that a user has yet to read. Output has a separate share, so that a
// user whose executions fill the main share still gets their results.
func (b *Budget) OpenOutput(user string) *Account { return b.Open(user+"\x00output", Held) }

// Hold reserves bytes for something long-lived, or returns BUSY. things names the category, such as "connections".
// Such things do not end by themselves to make room for work. So together they get five eighths of the budget, and
// one category of one user gets half.
func (b *Budget) Hold(user, things string, bytes int64) (*Account, error) {
	if b == nil {
		return nil, nil
	}
	account := &Account{budget: b, user: user + "\x00" + things, lasting: true}
	b.mu.Lock()
	defer b.mu.Unlock()
	own := b.byUser[account.user] + bytes
	pastShare := own > b.floor() && HasShare(own, b.lasting+bytes, b.limit/8*5)
	if pastShare || !account.queueLocked(bytes) {
		return nil, protocol.Errorf(protocol.CodeBusy, "this user's %s fill their share of the server's memory", things).
			WithHint("Nothing was done. Close some of them, or raise limits.totalMemory.")
	}
	return account, nil
}

// Output is [Budget.OpenOutput] for the account's user.
func (a *Account) Output() *Account {
	if a == nil {
		return nil
	}
	return a.budget.OpenOutput(a.user)
}

// Queue adds the bytes of a reply to an account from [Account.Output], and reports whether it could. The work is already
// done, so it refuses only if the user has much unread output, or the budget is far exceeded.
func (a *Account) Queue(bytes int64) bool {
	if a == nil {
		return true
	}
	a.budget.mu.Lock()
	defer a.budget.mu.Unlock()
	return a.queueLocked(bytes)
}

func (a *Account) queueLocked(bytes int64) bool {
	b := a.budget
	if !b.fitsLocked(a.user, bytes) && (b.byUser[a.user] > b.limit/8 || b.used > 2*b.limit) {
		return false
	}
	a.addLocked(bytes)
	return true
}
