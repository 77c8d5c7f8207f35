package trigger

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fermata/fermata/internal/config"
	"github.com/fermata/fermata/internal/engine"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/store/kv"
	"github.com/fermata/fermata/protocol"
)

// A world is a store and an engine in memory, for any number of nodes.
type world struct {
	mu       sync.Mutex
	items    map[string]kv.Item
	version  int64
	runs     []journal.Record
	status   protocol.Status // of new runs
	readOnly bool            // the buckets are
}

// inWorld runs a test on a fake clock that shows start.
func inWorld(t *testing.T, start string, test func(*testing.T, *world)) {
	synctest.Test(t, func(t *testing.T) {
		at, _ := time.Parse(time.DateTime, start)
		time.Sleep(time.Until(at))
		test(t, &world{items: map[string]kv.Item{}, status: protocol.StatusSuccess})
	})
}

func (w *world) change(f func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f()
}

func scheduled(line, zone string) map[string]config.Script {
	return map[string]config.Script{"desk.nightly": {Schedule: &config.Schedule{Cron: line, Timezone: zone}}}
}

func (w *world) node(line, zone string) *Triggers {
	node := New(Options{Execute: w.execute, Store: w, Config: "test", Logger: slog.New(slog.DiscardHandler)})
	node.Apply(scheduled(line, zone))
	return node
}

// serve runs three nodes for a while.
func (w *world) serve(line, zone string, d time.Duration) {
	for range 3 {
		node := w.node(line, zone)
		node.Run()
		defer node.Stop()
	}
	time.Sleep(d)
}

func (w *world) expect(t *testing.T, want string) {
	t.Helper()
	var got []string
	w.change(func() {
		for _, run := range w.runs {
			got = append(got, time.UnixMilli(run.CreatedAt).UTC().Format("02 15:04"))
		}
	})
	if got := strings.Join(got, ", "); got != want {
		t.Errorf("runs started at %s, want %s", got, want)
	}
}

func (w *world) execute(_ context.Context, _ engine.Client, config *protocol.ExecutionConfig) (*protocol.Execution, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, run := range w.runs {
		if run.Key == config.IdempotencyKey {
			return &protocol.Execution{ID: run.ID, CreatedAt: run.CreatedAt}, nil
		}
	}
	run := journal.Record{Key: config.IdempotencyKey}
	run.ID, run.Status, run.CreatedAt = fmt.Sprint("ex_", len(w.runs)), w.status, time.Now().UnixMilli()
	w.runs = append(w.runs, run)
	return &protocol.Execution{ID: run.ID, CreatedAt: run.CreatedAt}, nil
}

func (w *world) Record(_ context.Context, id string) (found journal.Record, _ error) {
	w.change(func() {
		for _, run := range w.runs {
			if run.ID == id {
				found = run
			}
		}
	})
	return found, nil
}

// Conflicts finds none, so that every repeat reaches the engine, as in a race.
func (w *world) Conflicts(context.Context, journal.Record) ([]journal.Record, error) { return nil, nil }

func (w *world) Bucket(name string) kv.Bucket { return bucket{w: w, name: name + "/"} }

type bucket struct {
	kv.Bucket
	w    *world
	name string
}

func (b bucket) Get(_ context.Context, id string) (item kv.Item, _ error) {
	b.w.change(func() { item = b.w.items[b.name+id] })
	return item, nil
}

func (b bucket) List(_ context.Context, prefix string) (items []kv.Item, _ error) {
	b.w.change(func() {
		for id, item := range b.w.items {
			if strings.HasPrefix(id, b.name+prefix) {
				items = append(items, item)
			}
		}
	})
	return items, nil
}

func (b bucket) Put(_ context.Context, id string, body []byte, expected int64, _ time.Time) error {
	b.w.mu.Lock()
	defer b.w.mu.Unlock()
	switch b.w.version++; {
	case b.w.readOnly:
		return errors.New("the store is down")
	case expected != kv.Any && expected != b.w.items[b.name+id].Version:
		return kv.ErrChanged
	case body == nil:
		delete(b.w.items, b.name+id)
	default:
		b.w.items[b.name+id] = kv.Item{ID: id, Version: b.w.version, Body: body}
	}
	return nil
}

func TestDaylightSavingNeitherLosesNorRepeatsARun(t *testing.T) {
	inWorld(t, "2027-03-28 00:00:00", func(t *testing.T, w *world) {
		w.serve("30 2 * * *", "Europe/Zurich", 25*time.Hour)
		w.expect(t, "28 01:00, 29 00:30")
	})
	inWorld(t, "2027-10-31 00:00:00", func(t *testing.T, w *world) {
		w.serve("30 2 * * *", "Europe/Zurich", 65*time.Minute)
		w.serve("30 2 * * *", "Europe/Zurich", 25*time.Hour) // a restart as the hour repeats
		w.expect(t, "31 00:30, 01 01:30")
	})
}

func TestMissedTicksMakeOneLateRun(t *testing.T) {
	inWorld(t, "2027-01-04 00:05:00", func(t *testing.T, w *world) {
		w.serve("@every 10m", "", 10*time.Minute)
		time.Sleep(48 * time.Hour)
		w.serve("@every 10m", "", 10*time.Minute)
		w.expect(t, "04 00:10, 06 00:15, 06 00:20")
	})
}

func TestAnOpenRunIsNotOverlapped(t *testing.T) {
	inWorld(t, "2027-01-04 00:05:00", func(t *testing.T, w *world) {
		w.status = protocol.StatusPaused
		time.AfterFunc(time.Hour, func() {
			w.change(func() { w.runs[0].Status, w.status = protocol.StatusError, protocol.StatusSuccess })
		})
		w.serve("@every 10m", "", 70*time.Minute)
		w.expect(t, "04 00:10, 04 01:05, 04 01:10")
	})
}

func TestACrashBeforeProgressIsStoredRepeatsNothingAndLosesNothing(t *testing.T) {
	inWorld(t, "2027-01-04 00:05:00", func(t *testing.T, w *world) {
		w.serve("@every 10m", "", time.Minute)
		w.readOnly = true
		w.serve("@every 10m", "", 5*time.Minute)
		w.readOnly = false
		time.Sleep(time.Hour)
		w.serve("@every 10m", "", time.Minute)
		w.expect(t, "04 00:10, 04 01:11")
	})
}

func TestSuspendedTicksAreNotMadeUpFor(t *testing.T) {
	inWorld(t, "2027-01-04 00:05:00", func(t *testing.T, w *world) {
		for _, suspended := range []bool{true, false} {
			if err := w.node("@every 10m", "").Suspend(t.Context(), protocol.Caller{}, "desk.nightly", suspended); err != nil {
				t.Fatal(err)
			}
			w.serve("@every 10m", "", 20*time.Minute)
		}
		w.expect(t, "04 00:30, 04 00:40")
	})
}

func TestAChangedOrRemovedScheduleStartsAfresh(t *testing.T) {
	inWorld(t, "2027-01-04 00:05:00", func(t *testing.T, w *world) {
		node := w.node("@yearly", "")
		node.Run()
		defer node.Stop()
		for _, scripts := range []map[string]config.Script{scheduled("@every 20m", ""), nil, scheduled("@every 20m", "")} {
			synctest.Wait()
			node.Apply(scripts)
			time.Sleep(20 * time.Minute)
		}
		w.expect(t, "04 00:20, 04 01:00")
	})
}

func TestNodesThatDisagreeOnTheLineDoNotFight(t *testing.T) {
	inWorld(t, "2027-01-04 00:05:00", func(t *testing.T, w *world) {
		old := w.node("0,30 * * * *", "")
		old.Run()
		defer old.Stop()
		synctest.Wait()
		w.serve("*/30 * * * *", "", time.Hour)
		w.expect(t, "04 00:30, 04 01:00")
		w.change(func() {
			if w.version > 20 {
				t.Errorf("they wrote %d times", w.version)
			}
		})
	})
}

func TestAClockThatIsSetRepeatsNoTick(t *testing.T) {
	inWorld(t, "2027-01-04 00:05:00", func(t *testing.T, w *world) {
		node := w.node("@hourly", "")
		for _, step := range []struct {
			clock string
			runs  int
		}{
			{"2027-01-04 00:05:00", 0}, {"2027-01-04 01:00:00", 1},
			{"2027-01-04 00:30:00", 1}, {"2027-01-04 01:00:00", 1}, // set back
			{"2028-01-04 01:30:00", 2}, {"2028-01-04 01:31:00", 2}, // a year ahead
			{"2027-01-04 01:40:00", 2}, {"2027-01-04 02:00:00", 2}, {"2027-01-04 03:00:00", 3}, // put right
		} {
			now, _ := time.Parse(time.DateTime, step.clock)
			time.Sleep(time.Until(now)) // the engine's clock only goes forward
			if _, err := node.tick(t.Context(), node.schedules[0], now.UnixMilli()); err != nil || len(w.runs) != step.runs {
				t.Fatalf("at %s there are %d runs, want %d: %v", step.clock, len(w.runs), step.runs, err)
			}
		}
	})
}
