package store

import (
	"context"
	"io"

	"github.com/fermata/fermata/internal/budget"
	"github.com/fermata/fermata/internal/engine/journal"
)

// pageBytes is the size at which a page of a journal is full.
const pageBytes = 4 << 20

// Pages returns a function that reads a journal a few commits at a time, and then fails with [io.EOF].
// Only the largest page is charged to ctx's [budget.Account], and no connection is held between pages.
func (s *Store) Pages(ctx context.Context, id string) (next func() ([]journal.Entry, error), err error) {
	type page struct{ first, last, bytes int64 } // first and last are positions of commits
	var pages []page
	var largest int64
	err = s.db.each(ctx, `SELECT position, length(entries) FROM journal JOIN executions ON execution = seq WHERE id = $1 ORDER BY position`,
		[]any{id}, func(r row) error {
			var position, bytes int64
			if err := r.Scan(&position, &bytes); err != nil {
				return err
			}
			if pages == nil || pages[len(pages)-1].bytes >= pageBytes {
				pages = append(pages, page{first: position})
			}
			p := &pages[len(pages)-1]
			p.last, p.bytes = position, p.bytes+bytes
			largest = max(largest, p.bytes)
			return nil
		})
	if err == nil && largest > smallRead {
		err = budget.From(ctx).Wait(ctx, readCopies*largest)
	}
	return func() ([]journal.Entry, error) {
		if len(pages) == 0 {
			return nil, io.EOF
		}
		p := pages[0]
		pages = pages[1:]
		return s.appendEntries(ctx, nil, id, p.first, p.last)
	}, err
}

// readCopies is how many times over a commit is in memory while it is read: in the database's buffer, the driver's, and its entries.
const readCopies = 3
