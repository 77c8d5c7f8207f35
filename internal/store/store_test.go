package store

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fermata/fermata/internal/journal"
	"github.com/fermata/fermata/protocol"
)

func open(t *testing.T, dir string) *Store {
	t.Helper()
	s, err := Open(t.Context(), dir)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func commit(id string, length int, value string) journal.Commit {
	record := journal.Record{Length: length}
	record.ID, record.User, record.Status = id, "ann", protocol.StatusRunning
	return journal.Commit{Record: record, Entries: []journal.Entry{{Result: &journal.Result{Value: []byte(value)}}}}
}

func want(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("error = %v, want %v", err, want)
	}
}

func load(t *testing.T, s *Store, id string) (journal.Record, []journal.Entry) {
	t.Helper()
	record, entries, err := s.Load(t.Context(), id)
	want(t, err, nil)
	return record, entries
}

func TestValuesComeBackAsTheyWere(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "a folder?with=#odd%name")
	values := []string{`{"z":1,"a":7300000000000000123,"z":1.50}`, `"\ud800\u00e9\n"`, `null`}
	s := open(t, dir)
	for i, value := range values {
		want(t, s.Commit(t.Context(), commit("x", i, value)), nil)
	}
	_, entries := load(t, open(t, dir), "x")
	for i, value := range values {
		if got := string(entries[i].Result.Value); got != value {
			t.Errorf("entry %d = %s, want %s", i, got, value)
		}
	}
	files, _ := filepath.Glob(filepath.Join(filepath.Dir(dir), "*", fileName+"*"))
	for _, file := range files {
		if info, _ := os.Stat(file); info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v", file, info.Mode())
		}
	}
}

func TestAFormerOwnerCannotAppend(t *testing.T) {
	dir := t.TempDir()
	first, second := open(t, dir), open(t, dir)
	want(t, first.Commit(t.Context(), commit("x", 0, "1")), nil)

	record, _ := load(t, second, "x")
	_, err := second.Claim(t.Context(), record)
	want(t, err, journal.ErrFenced)
	want(t, second.Commit(t.Context(), commit("x", 1, "2")), journal.ErrFenced)

	want(t, first.node.lock.Unlock(), nil) // as if it had died
	record, _ = load(t, second, "x")
	fence, err := second.Claim(t.Context(), record)
	want(t, err, nil)
	_, err = open(t, dir).Claim(t.Context(), record)
	want(t, err, journal.ErrFenced)
	want(t, first.Commit(t.Context(), commit("x", 1, "2")), journal.ErrFenced)

	next := commit("x", 1, "3")
	next.Record.Fence = fence
	want(t, second.Commit(t.Context(), next), nil)
	if _, entries := load(t, first, "x"); len(entries) != 2 || string(entries[1].Result.Value) != "3" {
		t.Errorf("entries = %+v", entries)
	}
}

func TestARefusedWriteDoesNotFailItsGroup(t *testing.T) {
	s := open(t, t.TempDir())
	errs := make([]error, 40)
	var all sync.WaitGroup
	for i := range errs {
		all.Go(func() {
			c := commit(fmt.Sprint("x", i), 0, "1")
			c.Record.Key, c.Unhurried = fmt.Sprint(i/2), i%3 == 0
			errs[i] = s.Commit(t.Context(), c)
		})
	}
	all.Wait()
	for i := 0; i < len(errs); i += 2 {
		if (errs[i] == nil) == (errs[i+1] == nil) || !errors.Is(errors.Join(errs[i], errs[i+1]), journal.ErrTaken) {
			t.Errorf("two commits with one key gave %v and %v", errs[i], errs[i+1])
		}
	}
}

func TestAFullDatabaseLosesNothingAndRecovers(t *testing.T) {
	s := open(t, t.TempDir())
	large := `"` + strings.Repeat("x", 1<<20) + `"`
	want(t, s.Commit(t.Context(), commit("x", 0, "1")), nil)
	want(t, s.writer.exec(`PRAGMA max_page_count = 50`), nil)
	if err := s.Commit(t.Context(), commit("x", 1, large)); err == nil || !strings.Contains(err.Error(), "full") {
		t.Fatalf("error = %v, want one that says full", err)
	}
	if record, _ := load(t, s, "x"); record.Length != 1 {
		t.Errorf("length after a failed commit = %d, want 1", record.Length)
	}
	want(t, s.writer.exec(`PRAGMA max_page_count = 100000`), nil)
	want(t, s.Commit(t.Context(), commit("x", 1, large)), nil)
}

func TestPruneKeepsWhatHasNotEnded(t *testing.T) {
	s := open(t, t.TempDir())
	ended, recent := commit("ended", 0, "1"), commit("recent", 0, "1")
	ended.Record.Status, recent.Record.Status, recent.Record.UpdatedAt = protocol.StatusError, protocol.StatusError, 2000
	for _, c := range []journal.Commit{ended, recent, commit("running", 0, "1")} {
		want(t, s.Commit(t.Context(), c), nil)
	}
	want(t, s.Prune(t.Context(), time.UnixMilli(1000)), nil)
	_, _, err := s.Load(t.Context(), "ended")
	want(t, err, journal.ErrNotFound)
	load(t, s, "recent")
	load(t, s, "running")
}

func TestANewerDatabaseIsRefused(t *testing.T) {
	dir := t.TempDir()
	want(t, open(t, dir).writer.exec(`INSERT INTO goose_db_version (version_id, is_applied) VALUES (999, 1)`), nil)
	if _, err := Open(t.Context(), dir); err == nil || !strings.Contains(err.Error(), "upgrade Fermata") {
		t.Errorf("error = %v, want advice to upgrade", err)
	}
}
