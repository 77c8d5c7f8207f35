package relay

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/fermata/fermata/internal/budget"
	"github.com/fermata/fermata/internal/budget/wait"
)

const (
	retryDelay = 200 * time.Millisecond
	// A batch that has reached batchBytes takes no further message.
	batchBytes     = 4 << 20
	maxOutboxBytes = 512 << 20
)

// An outbox collects messages while earlier ones are being stored, so that they share one write.
type outbox struct {
	filled wait.Notifier

	mu      sync.Mutex
	batches []Batch
	bytes   int
	count   int64
	account *budget.Account // charged for bytes plus storing
	storing int
}

func (o *outbox) add(from, to string, encoded []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	defer o.filled.Notify()
	o.bytes += len(encoded)
	o.account.Set(int64(o.bytes + o.storing))
	for i, b := range slices.Backward(o.batches) {
		if b.From != from || b.To != to {
			continue
		} else if len(b.Body) < batchBytes {
			o.batches[i].Body = append(append(b.Body, encoded...), '\n')
			return
		}
		break
	}
	o.count++
	o.batches = append(o.batches, Batch{From: from, To: to, Number: o.count, Body: append(encoded, '\n')})
}

func (o *outbox) isFull() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.bytes > maxOutboxBytes
}

func (o *outbox) take() (batches []Batch) {
	o.mu.Lock()
	defer o.mu.Unlock()
	batches, o.batches, o.storing, o.bytes = o.batches, nil, o.bytes, 0
	return batches
}

func (o *outbox) stored() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.storing = 0
	o.account.Set(int64(o.bytes))
}

// Charge counts unsent bytes against account, so that a large backlog makes the server refuse new work.
func (e *Exchange) Charge(account *budget.Account) {
	e.outbox.mu.Lock()
	defer e.outbox.mu.Unlock()
	e.outbox.account = account
}

// sendAll stores the outbox's batches. It retries a failed write before it takes more, which keeps them in order.
func (e *Exchange) sendAll(ctx context.Context) {
	for open := true; open; {
		open = e.outbox.filled.Wait(ctx)
		for batches := e.outbox.take(); len(batches) > 0 && e.transport.SendBatches(batches) != nil; {
			if !wait.Sleep(ctx, retryDelay) {
				return
			}
		}
		e.outbox.stored()
		e.traffic.Notify()
	}
}
