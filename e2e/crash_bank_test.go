//go:build linux

package e2e

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/fermata/fermata/protocol"
)

const bankDocument = `
openapi: 3.0.3
info: {title: Mock bank, version: "1"}
paths:
  /balance:
    get:
      operationId: balance
      parameters: [{name: name, in: query, schema: {type: string}}]
      responses: {"200": {description: The name}}
  /transfers:
    post:
      operationId: transfer
      requestBody: &operation
        content:
          application/json:
            schema:
              type: object
              properties: {name: {type: string}, kind: {type: string}, lane: {type: string}, nonce: {type: number}}
      responses: {"200": {description: A receipt}}
  /payments:
    post:
      operationId: pay
      parameters: [{name: Idempotency-Key, in: header, schema: {type: string}}]
      requestBody: *operation
      responses: {"200": {description: A receipt}}
`

// bankDelay is the longest that the bank keeps a request in flight.
const bankDelay = 20 * time.Millisecond

// A bank is the crash test's upstream. It enters every write in the books.
type bank struct {
	url     string
	traffic chan struct{} // offers a value at each request
}

func newBank(t *testing.T, books *books) *bank {
	b := &bank{traffic: make(chan struct{})}
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/openapi.yaml" {
			fmt.Fprint(w, bankDocument)
			return
		}
		reply := r.URL.Query().Get("name")
		if r.Method == http.MethodPost {
			var op operation
			if json.NewDecoder(r.Body).Decode(&op) != nil {
				return // a kill cut it short, so it has no effect
			}
			reply = books.write(op, r.Header.Get("Idempotency-Key"))
		}
		select {
		case b.traffic <- struct{}{}:
		default:
		}
		time.Sleep(rand.N(bankDelay))
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, "%q", reply)
	}))
	t.Cleanup(upstream.Close)
	b.url = upstream.URL
	return b
}

func (b *bank) config() string {
	return fmt.Sprintf(`sources:
  gated: {openapi: "%[1]s/openapi.yaml", baseUrl: %[1]q}
  open:  {openapi: "%[1]s/openapi.yaml", baseUrl: %[1]q, approval: never}
`, b.url)
}

const unknownWrites = "writes that arrived, and threw OUTCOME_UNKNOWN"

// The books hold what the world outside the server saw of each operation. They fail the
// test at the first entry that breaks a promise.
type books struct {
	t     *testing.T
	tally *tally

	mu       sync.Mutex
	accounts map[string]*account // by the operation's name
	approved map[string]bool     // lanes
	keys     map[string]string   // idempotency key to the operation's name
	ended    map[string]bool     // executions
}

type account struct {
	receipt      string // once its write has arrived
	key          string
	nonce        float64
	callbackID   string
	acknowledged json.RawMessage // the answer that the server said it had
	outcome      *sighting
}

// A sighting is how an operation ended, as its script saw it.
type sighting struct {
	operation
	Value string        `json:"value"`
	Code  protocol.Code `json:"code"`
}

func newBooks(t *testing.T, tally *tally) *books {
	return &books{
		t: t, tally: tally,
		accounts: map[string]*account{}, approved: map[string]bool{}, keys: map[string]string{}, ended: map[string]bool{},
	}
}

// open locks the books until done is called.
func (b *books) open(op operation) (a *account, done func()) {
	b.mu.Lock()
	if b.accounts[op.Name] == nil {
		b.accounts[op.Name] = &account{}
	}
	return b.accounts[op.Name], b.mu.Unlock
}

// write enters an effect, at the bank or in a client's tool, and returns its receipt.
func (b *books) write(op operation, key string) string {
	a, done := b.open(op)
	defer done()
	switch {
	case op.Kind == kindDenied:
		b.t.Errorf("%v was sent, though it was never approved", op)
	case (op.Kind == kindApproved || op.Kind == kindGranting || op.Kind == kindGranted) && !b.approved[op.Lane]:
		b.t.Errorf("%v was sent before its approval", op)
	case op.Kind == kindKeyed && (key == "" || b.keys[key] != "" && b.keys[key] != op.Name):
		b.t.Errorf("%v has the key %q, which is not its own", op, key)
	case a.receipt == "":
		b.tally.add("writes", 1)
		a.receipt, a.key, a.nonce, b.keys[key] = "receipt for "+op.Name, key, op.Nonce, op.Name
	case op.Kind == kindKeyed && key == a.key && op.Nonce == a.nonce:
		b.tally.add("keyed writes sent again, with the same key", 1)
	default:
		b.t.Errorf("a write was repeated: %v", op)
	}
	return a.receipt
}

// ask enters a callback that reached a client.
func (b *books) ask(op operation, callbackID string) {
	a, done := b.open(op)
	defer done()
	switch {
	case a.acknowledged != nil:
		b.t.Errorf("%v was asked again after its answer was acknowledged", op)
	case op.Kind == kindGranted:
		b.t.Errorf("%v was asked about, so its grant was lost", op)
	case a.callbackID != "" && a.callbackID != callbackID:
		b.t.Errorf("%v was asked as %s, and then as %s", op, a.callbackID, callbackID)
	}
	a.callbackID = callbackID
	if op.Kind == kindApproved || op.Kind == kindGranting {
		b.approved[op.Lane] = true
	}
}

func (b *books) acknowledge(op operation, answer json.RawMessage) {
	a, done := b.open(op)
	defer done()
	a.acknowledged = answer
	b.tally.add("answers acknowledged", 1)
}

// settle compares what a script saw with what happened.
func (b *books) settle(x *protocol.Execution) {
	var sightings []sighting
	if x.Status != protocol.StatusSuccess || json.Unmarshal(x.Result, &sightings) != nil {
		b.t.Errorf("execution %s ended as %s: %s", x.ID, x.Status, x.Error)
	}
	unknown := false
	for _, seen := range sightings {
		a, done := b.open(seen.operation)
		if a.outcome = &seen; !a.explains(seen) {
			b.t.Errorf("the script of %v saw %q, code %q; the books have %+v", seen.operation, seen.Value, seen.Code, *a)
		}
		if seen.Code == protocol.CodeOutcomeUnknown && a.receipt != "" {
			b.tally.add(unknownWrites, 1)
		} else if seen.Code == protocol.CodeOutcomeUnknown {
			b.tally.add("writes that never left, and threw OUTCOME_UNKNOWN", 1)
		}
		unknown = unknown || seen.Code == protocol.CodeOutcomeUnknown
		done()
	}
	if x.OutcomeUnknown != unknown {
		b.t.Errorf("execution %s has outcomeUnknown = %t, and its script saw %s", x.ID, x.OutcomeUnknown, x.Result)
	}
	b.tally.add("executions", 1)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.ended[x.ID] = true
}

func (a *account) explains(seen sighting) bool {
	arrived := a.receipt != "" && seen.Value == a.receipt
	switch seen.Kind {
	case kindRead, kindTimer:
		return seen.Value == seen.Name
	case kindLLM:
		return a.callbackID != "" && seen.Code == "" && (a.acknowledged == nil || string(a.acknowledged) == fmt.Sprintf("%q", seen.Value))
	case kindDenied:
		return a.callbackID != "" && seen.Code == protocol.CodeApprovalDenied
	case kindKeyed:
		return arrived
	case kindTool:
		return arrived || a.acknowledged == nil && seen.Code == protocol.CodeOutcomeUnknown
	}
	return arrived || seen.Code == protocol.CodeOutcomeUnknown
}

// balance checks that every write and callback belongs to an execution that ended.
func (b *books) balance() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for name, a := range b.accounts {
		if a.outcome == nil {
			b.t.Errorf("the execution of %s was lost after the world had seen %+v", name, *a)
		}
	}
}
