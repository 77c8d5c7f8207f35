package store

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/internal/engine/state"
	"github.com/fermata/fermata/internal/observe/audit"
	"github.com/fermata/fermata/sandbox"
)

const (
	// maxTerms is how many words are indexed of each write's arguments, and of all the reads' in one commit.
	maxTerms    = 64
	maxTermSize = 64
	// jsonArray is a table of the strings in a JSON array, in a column named value.
	jsonArray = `json_array_elements_text`
)

// words splits text as both the index and a query do.
func words(text string) []string {
	found := strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return !unicode.In(r, unicode.Letter, unicode.Number, unicode.Mark) })
	for i, word := range found {
		found[i] = strings.ToValidUTF8(word[:min(len(word), maxTermSize)], "")
	}
	return found
}

// scriptTerm is the index term for the runs of a saved script. It starts with "=", so no word of a query can equal it.
func scriptTerm(name string) string { return fmt.Sprintf("=%.12x", sha256.Sum256([]byte(name))) }

// A termSet has the words that find an execution.
type termSet map[string]bool

func (t termSet) add(text string) {
	for _, word := range words(text) {
		t[word] = true
	}
}

// addTool also adds each part of a name such as refundOrder.
func (t termSet) addTool(name string) {
	t.add(name)
	start := 0
	for i, r := range name {
		if unicode.IsUpper(r) && i > 0 && !unicode.IsUpper(rune(name[i-1])) {
			t.add(name[start:i])
			start = i
		}
	}
	t.add(name[start:])
}

// addValues adds up to room words of the arguments, less their secrets, and returns the room that is left.
func (t termSet) addValues(args json.RawMessage, room int) int {
	var walk func(_, value gjson.Result) bool
	walk = func(_, value gjson.Result) bool {
		switch value.Type {
		case gjson.JSON:
			value.ForEach(walk)
		case gjson.String, gjson.Number:
			found := words(value.String())
			for _, word := range found[:min(len(found), room)] {
				t[word] = true
			}
			room -= min(len(found), room)
		}
		return room > 0
	}
	if room > 0 {
		walk(gjson.Result{}, gjson.ParseBytes(audit.Redact(args)))
	}
	return room
}

// termsOf returns the words of the tools, argument values and approvers in entries.
func termsOf(entries []journal.Entry) []string {
	terms, writes := termSet{}, map[string]bool{}
	for i := range entries {
		if e := &entries[i]; e.Decision != nil && e.Decision.Write {
			writes[e.Call] = true
		}
	}
	room, lastTool := maxTerms, ""
	for i := range entries {
		switch e := &entries[i]; {
		case e.Start != nil:
			if _, script := e.Start.Trigger(); script != "" { // it may fail before it calls the script
				terms[scriptTerm(script)] = true
			}
		case e.Decision != nil && e.Decision.Script != "":
			terms[scriptTerm(e.Decision.Script)] = true
		case e.Answer != nil && e.Answer.Approved != nil:
			terms.add(e.Answer.By)
		case e.Request != nil && e.Request.Op == sandbox.OpTool:
			if e.Request.Tool != lastTool {
				lastTool = e.Request.Tool
				terms.addTool(lastTool)
			}
			if writes[e.Call] {
				terms.addValues(e.Request.Args, maxTerms)
			} else {
				room = terms.addValues(e.Request.Args, room)
			}
		}
	}
	return slices.Sorted(maps.Keys(terms))
}

// addTerms adds to w a statement that indexes entries for search, if the execution has this fence and length.
func addTerms(w *write, entries []journal.Entry, id string, fence int64, length int) {
	if terms := termsOf(entries); len(terms) > 0 {
		w.add(`INSERT INTO terms (term, execution) SELECT value, seq FROM (SELECT seq`+asCommitted+`) AS x, `+jsonArray+`($4)
			WHERE TRUE ON CONFLICT DO NOTHING`, id, fence, length, string(codec.MustMarshal(terms)))
	}
}

// IndexOld makes searchable the executions that a release with no search has stored.
func (s *Store) IndexOld(ctx context.Context) error {
	for ctx.Err() == nil {
		ids, err := column[string](ctx, s.db, `SELECT id FROM executions WHERE NOT indexed ORDER BY seq DESC LIMIT $1`, pruneBatch)
		if err != nil || len(ids) == 0 {
			return err
		}
		var batch errgroup.Group // concurrent, so that the writes share transactions
		batch.SetLimit(8)
		for _, id := range ids {
			batch.Go(func() error { return s.indexOld(ctx, id) })
		}
		if err := batch.Wait(); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// indexOld indexes one execution. If the execution changes meanwhile, nothing is written, and IndexOld tries it again.
func (s *Store) indexOld(ctx context.Context, id string) error {
	r, entries, err := s.Load(ctx, id)
	if err != nil { // skip a damaged execution; if the store is down, this write fails too
		return cmp.Or(ctx.Err(), s.exec(executionRow(id), `UPDATE executions SET indexed = $2 WHERE id = $1`, id, ctx.Err() == nil))
	}
	w := &write{row: executionRow(id)}
	w.add(`UPDATE executions SET indexed = TRUE, writes = $4 WHERE id = $1 AND fence = $2 AND length = $3`, id, r.Fence, r.Length, state.Fold(id, entries).Writes())
	addTerms(w, entries, id, r.Fence, r.Length)
	return s.write(w)
}
