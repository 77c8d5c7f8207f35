package store

import (
	"context"
	"database/sql"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/journal"
)

// Post leaves letters for whoever owns the execution, unless it has ended.
func (s *Store) Post(_ context.Context, id string, letters []journal.Letter) error {
	return s.writer.do(false, func(tx *transaction) error {
		for _, letter := range letters {
			_, err := tx.exec(`
				INSERT INTO letters (execution_id, id, body)
				SELECT id, $2, $3 FROM executions WHERE id = $1 AND wake_at IS NOT NULL
				ON CONFLICT DO NOTHING`, id, letter.ID, codec.MustMarshal(letter))
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// Letters returns what was posted and no commit has accounted for, a cancellation first.
func (s *Store) Letters(ctx context.Context, id string) (letters []journal.Letter, err error) {
	err = s.each(ctx, `SELECT body FROM letters WHERE execution_id = $1 ORDER BY id`, []any{id}, func(rows *sql.Rows) error {
		var body []byte
		if err := rows.Scan(&body); err != nil {
			return err
		}
		letters = append(letters, journal.Letter{})
		return codec.UnmarshalStored(body, &letters[len(letters)-1])
	})
	return letters, err
}

func discardLetters(tx *transaction, c *journal.Commit) error {
	if c.Record.Status.Ended() && c.Record.Length > 0 {
		_, err := tx.exec(`DELETE FROM letters WHERE execution_id = $1`, c.Record.ID)
		return err
	}
	for _, id := range c.Read {
		if _, err := tx.exec(`DELETE FROM letters WHERE execution_id = $1 AND id = $2`, c.Record.ID, id); err != nil {
			return err
		}
	}
	return nil
}
