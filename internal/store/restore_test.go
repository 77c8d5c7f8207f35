package store

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/protocol"
)

func TestABackupIsMarkedAndKeepsNoApproval(t *testing.T) {
	dir, restored, ctx := t.TempDir(), t.TempDir(), t.Context()
	original, ended := open(t, dir), commit("ended", 0, "1")
	ended.Record.Status = protocol.StatusSuccess
	want(t, original.Commit(ctx, commit("open", 0, "1")), nil)
	want(t, original.Commit(ctx, ended), nil)
	answer := func(id, result string) journal.Signal {
		return journal.Signal{ID: id, Answer: protocol.Answer{ID: id, Result: []byte(result)}}
	}
	kept := []journal.Signal{{By: "who cancelled"}, answer("denial", `{"approved":false}`), answer("text", `"approved"`)}
	want(t, original.Post(ctx, "open", append(kept, answer("yes", `{"approved":true,"grant":{"calls":5}}`))), nil)
	want(t, Location{Dir: dir}.Backup(ctx, filepath.Join(restored, fileName)), nil)

	s := open(t, restored)
	for _, id := range []string{"open", "ended"} {
		if r, entries := load(t, s, id); r.Owner != "" || r.Length != 2 || !entries[1].Restored {
			t.Errorf("the copy has %+v, with %+v", r, entries)
		}
		if r, _ := load(t, original, id); r.Length != 1 {
			t.Errorf("the original of %s was changed", id)
		}
	}
	signals, err := s.Signals(ctx, "open")
	if diff := cmp.Diff(kept, signals); diff != "" || err != nil {
		t.Error(err, diff)
	}
}

func TestAFolderThatWasMovedIsMarkedOnce(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	want(t, s.Commit(t.Context(), commit("x", 0, "1")), nil)
	want(t, s.Close(), nil)
	want(t, markMoved(dir, "elsewhere"), nil)
	want(t, os.Remove(filepath.Join(dir, movedFile)), nil)
	for range 2 {
		if _, entries := load(t, open(t, dir), "x"); len(entries) != 2 || !entries[1].Restored {
			t.Errorf("entries = %+v", entries)
		}
	}
}
