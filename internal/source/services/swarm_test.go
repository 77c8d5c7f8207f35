package services

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coder/websocket"
	"github.com/tidwall/gjson"

	"github.com/fermata/fermata/internal/catalog"
	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/store"
	"github.com/fermata/fermata/internal/store/relay"
	"github.com/fermata/fermata/protocol"
)

func idleInstance(t *testing.T) *instance {
	i := &instance{outbox: make(chan []byte), readDone: make(chan struct{})}
	i.life, i.end = context.WithCancel(t.Context())
	return i
}

func TestATaskWaitsAShortWhileForAnInstance(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, service, failed := newPool(), &registration{Name: "svc", Open: true}, make(chan error)
		dispatch := func() {
			_, err := r.Dispatch(t.Context(), Task{Address: service.address(), Function: "f", Params: []byte("{}")}, nil)
			failed <- err
		}
		expectUnreachable := func(why string) {
			t.Helper()
			if err := <-failed; protocol.CodeOf(err) != protocol.CodeToolUnreachable || !strings.Contains(err.Error(), why) {
				t.Errorf("got %v, want TOOL_UNREACHABLE as it is %s", err, why)
			}
		}
		go dispatch()
		expectUnreachable("not connected")

		stuck, back := idleInstance(t), idleInstance(t)
		r.add(stuck, service)
		r.setStatus(stuck, statusInitializing, "")
		go dispatch()
		expectUnreachable("initializing")

		r.setStatus(stuck, statusOnline, "")
		go dispatch()
		synctest.Wait()
		stuck.end()                 // before its writer took the task
		time.Sleep(5 * time.Second) // fake clock
		r.add(back, service)
		back.settle(message{topTask: readMessage(<-back.outbox).id}, nil, nil)
		if err := <-failed; err != nil {
			t.Errorf("got %v from an instance that reconnected", err)
		}
	})
}

func openHub(t *testing.T, dir string) (*Hub, catalog.View) {
	stored, err := store.Open(t.Context(), dir)
	if err != nil {
		t.Fatal(err)
	}
	tools := catalog.New()
	exchange := relay.New(stored)
	h, err := New(t.Context(), Options{Relay: exchange, Instances: stored.Bucket("instances"), Bucket: stored.Bucket("services"), Catalog: tools, Policy: asItIs, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { h.Close(); exchange.Close(); _ = stored.Close() })
	return h, tools.View(protocol.Caller{}, nil)
}

func TestHubsOnOneStoreAgree(t *testing.T) {
	dir := t.TempDir()
	here, _ := openHub(t, dir)
	there, toolsThere := openHub(t, dir)
	connected := idleInstance(t)
	if err := here.register(t.Context(), &registration{Name: "svc", Owner: "ann"}, connected); err != nil {
		t.Fatal(err)
	}
	if err := there.register(t.Context(), &registration{Name: "svc", Owner: "bob"}, idleInstance(t)); protocol.CodeOf(err) != protocol.CodeConflict {
		t.Errorf("a takeover through another process gave %v", err)
	}
	if listed, err := there.List(t.Context()); err != nil || len(listed) != 1 || len(toolsThere.List("")) != 1 {
		t.Errorf("the other process has %+v, %v", listed, err)
	}
	if _, err := there.Remove(t.Context(), "svc"); err != nil || len(toolsThere.List("")) != 0 {
		t.Fatalf("after a removal: %q, %v", toolsThere.List(""), err)
	}
	<-connected.life.Done()
}

func TestAConnectionThatDoesNotRegisterIsEnded(t *testing.T) {
	h, _ := openHub(t, t.TempDir())
	h.registerTimeout = time.Millisecond
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if conn, err := websocket.Accept(w, r, nil); err == nil {
			h.Serve(context.Background(), conn, protocol.Caller{User: "ann"})
		}
	}))
	defer web.Close()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	conn, _, err := websocket.Dial(ctx, web.URL, nil) //nolint:bodyclose // Dial closes it
	if err != nil {
		t.Fatal(err)
	}
	for err == nil {
		_, _, err = conn.Read(ctx)
	}
	if ctx.Err() != nil {
		t.Error("the connection stayed open")
	}
}

func TestCapsHoldForEachUser(t *testing.T) {
	h, _ := openHub(t, t.TempDir())
	h.connections["ann"] = maxConnectionsPerUser - 1
	for i := range maxServicesPerUser - 1 {
		h.known[strconv.Itoa(i)] = &registration{Owner: "ann"}
	}
	for i, user := range []string{"ann", "ann", "bob"} {
		connecting, registering := h.admit(user), h.register(t.Context(), &registration{Name: "svc" + strconv.Itoa(i), Owner: user}, idleInstance(t))
		if connecting == nil {
			defer h.release(user)
		}
		if full := i == 1; full != (protocol.CodeOf(connecting) == protocol.CodeBusy) || full != (protocol.CodeOf(registering) == protocol.CodeTooLarge) {
			t.Errorf("try %d, by %s, gave %v and %v", i, user, connecting, registering)
		}
	}
}

func TestATaskQueuesForAnInstanceThatIsFull(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, service, full, queued := newPool(), &registration{Name: "svc", Open: true}, idleInstance(t), false
		r.add(full, service)
		r.members[full].Tasks = maxTasksPerInstance
		task := Task{Address: service.address(), Queue: func(_ context.Context, wait func() error) error { queued = true; return wait() }}
		if _, err := r.Dispatch(t.Context(), task, nil); !queued || protocol.CodeOf(err) != protocol.CodeToolUnreachable {
			t.Errorf("got %v, and queued = %v", err, queued)
		}
	})
}

func asItIs(source catalog.Source) catalog.Source { return source }

// FuzzMessage checks that whatever is taken from a frame can be stored and shown.
func FuzzMessage(f *testing.F) {
	f.Add(`{"type":"service.register","content":{"name":"a.b","capabilities":["x"],"tools":[{"id":"t","inputSchema":{"type":"object"},"outputSchema":{}}]}}`)
	f.Add(`{"taskId":"t","content":{"success":true,"data":[1],"notificationType":"progress","message":"m"}}`)
	f.Add(`{"content":{"taskId":"t","result":{"error":"e"},"notification":{"type":"progress","data":{"progress":1e999}}}}`)
	f.Fuzz(func(t *testing.T, frame string) {
		m := readMessage([]byte(frame))
		if m.taskID(); !codec.Valid([]byte(frame)) {
			return
		}
		if _, err := codec.Marshal(m.event()); err != nil {
			t.Error(err)
		}
		if value, err := unwrap("s.f", m.result()); err == nil && value != nil && !gjson.ValidBytes(value) {
			t.Errorf("the result is %s", value)
		}
		if r, _, err := readRegistration(m.content, "ann"); err == nil {
			var stored registration
			if err := codec.UnmarshalStored(codec.MustMarshal(r), &stored); err != nil || !r.sameAs(&stored) {
				t.Errorf("%+v is stored as %+v, %v", r, stored, err)
			}
			if err := catalog.New().Register(r.source(nil, asItIs)); protocol.CodeOf(err) == "" && err != nil {
				t.Errorf("a refusal with no code: %v", err)
			}
		}
	})
}
