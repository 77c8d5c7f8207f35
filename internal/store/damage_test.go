package store

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/fermata/fermata/internal/store/kv"
)

func TestADamagedFileIsRefusedAndLeftAlone(t *testing.T) {
	source := t.TempDir()
	read := func(dir, name string) []byte {
		content, _ := os.ReadFile(filepath.Join(dir, name)) // nil for one that is absent
		return content
	}
	s := open(t, source)
	want(t, s.Commit(t.Context(), commit("x", 0, "1")), nil)
	want(t, Location{Dir: source}.Backup(t.Context(), filepath.Join(source, "backup")), nil)
	log := read(source, fileName+"-wal")
	want(t, s.Close(), nil)
	whole := read(source, fileName)

	for name, c := range map[string]struct {
		file, log []byte
		advice    string
	}{
		"empty":                    {nil, nil, "restore a backup"},
		"empty, with its log":      {nil, log, "restore a backup"},
		"one byte":                 {whole[:1], nil, "restore a backup"},
		"less its last byte":       {whole[:len(whole)-1], nil, "restore a backup"},
		"less its last page":       {whole[:len(whole)-pageSize], nil, "restore a backup"},
		"zeros":                    {make([]byte, len(whole)), nil, "restore a backup"},
		"a backup beside some log": {read(source, "backup"), log, "in an empty folder"},
	} {
		dir := t.TempDir()
		want(t, os.WriteFile(filepath.Join(dir, fileName), c.file, 0o600), nil)
		want(t, os.WriteFile(filepath.Join(dir, fileName+"-wal"), c.log, 0o600), nil)
		if _, err := Open(t.Context(), dir); err == nil || !strings.Contains(err.Error(), c.advice) {
			t.Errorf("%s: Open = %v, want %q", name, err, c.advice)
		}
		if !bytes.Equal(read(dir, fileName), c.file) || !bytes.Equal(read(dir, fileName+"-wal"), c.log) {
			t.Errorf("%s: the files were changed", name)
		}
	}
}

func TestNoFlippedBitChangesAnItem(t *testing.T) {
	type rule struct {
		Ask   bool `json:"ask"`
		Limit int  `json:"limit"`
	}
	rules, stored := kv.Table[rule]{Bucket: open(t, t.TempDir()).Bucket("rules")}, rule{true, 100}
	want(t, rules.Put(t.Context(), "a", &stored, kv.Any, time.Time{}), nil)
	item, err := rules.Bucket.Get(t.Context(), "a")
	want(t, err, nil)
	for bit := range 8 * len(item.Body) {
		body := bytes.Clone(item.Body)
		body[bit/8] ^= 1 << (bit % 8)
		if got := (rule{}); kv.Decode(body, &got) == nil && got != stored {
			t.Errorf("%s was read as %+v", body, got)
		}
	}
}

func TestADamagedVersionHidesNoLaterChange(t *testing.T) {
	for _, version := range []any{int64(1) << 40, "text"} {
		s, ctx := open(t, t.TempDir()), t.Context()
		names, seen := kv.Table[string]{Bucket: s.Bucket("names")}, make(chan string, 2)
		want(t, names.Put(ctx, "damaged", new("a"), kv.Any, time.Time{}), nil)
		want(t, s.exec("", `UPDATE items SET version = $1`, version), nil)
		watchCache, err := kv.NewWatchCache(ctx, names.Bucket, func(id string, _ *string) { seen <- id })
		want(t, err, nil)
		want(t, watchCache.Update(ctx, "later", func(*string) (*string, error) { return new("b"), nil }), nil)
		watchCache.Close()
		if len(seen) != 1 || <-seen != "later" {
			t.Errorf("with version %v, want only the later change", version)
		}
		damaged, err := s.DamagedItems(ctx)
		if len(damaged) != 1 || err != nil {
			t.Fatalf("DamagedItems = %v, %v", damaged, err)
		}
		want(t, s.Discard(damaged[0]), nil)
		if damaged, err := s.DamagedItems(ctx); len(damaged) > 0 || err != nil {
			t.Errorf("after Discard, DamagedItems = %v, %v", damaged, err)
		}
	}
}

func TestADamagedRecordHoldsUpNoOtherExecution(t *testing.T) {
	s := open(t, t.TempDir())
	want(t, s.Commit(t.Context(), commit("damaged", 0, "1")), nil)
	want(t, s.Commit(t.Context(), commit("whole", 0, "1")), nil)
	want(t, s.exec("", `UPDATE executions SET home = '{' WHERE id = 'damaged'`), nil)
	if due, err := s.Due(t.Context(), time.Now()); len(due) != 1 || due[0].ID != "whole" || err == nil {
		t.Errorf("Due = %+v, %v; want the whole one, and an error", due, err)
	}
}
