package store

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"database/sql"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/engine/journal"
)

// A table is a SQLite table to be copied, with the checksum that its copy in PostgreSQL must have.
type table struct {
	move     Move
	source   *sql.DB
	name     string
	expected checksum
}

// A checksum is the same for the same rows in any order. XOR is safe because no table has two equal rows.
type checksum struct {
	rows   int
	digest [sha256.Size]byte
}

func (c *checksum) add(values []any) {
	hash := sha256.New()
	for _, value := range values {
		if bytes, ok := value.([]byte); ok {
			fmt.Fprintf(hash, "%d bytes ", len(bytes))
			hash.Write(bytes)
		} else {
			fmt.Fprintf(hash, "%#v ", value)
		}
	}
	c.rows++
	subtle.XORBytes(c.digest[:], c.digest[:], hash.Sum(nil))
}

// checksumTables reads whatever tables the folder has, so that one of an older release needs no upgrade.
func (m Move) checksumTables(ctx context.Context, source *sql.DB) (tables []*table, err error) {
	var version int
	var names string
	err = source.QueryRowContext(ctx, `
		SELECT (`+sqliteDialect.version+`), group_concat(name, ' ' ORDER BY name)
		FROM sqlite_schema WHERE type = 'table' AND name NOT GLOB 'sqlite_*' AND name <> 'goose_db_version'`).Scan(&version, &names)
	if err != nil {
		return nil, err
	}
	if _, err := sqliteDialect.upgrade(version); err != nil { // it is from a newer release
		return nil, err
	}
	for name := range strings.FieldsSeq(names) {
		t := &table{move: m, source: source, name: name}
		err := t.read(ctx, func(_ []string, next func() ([]any, error)) error {
			for {
				values, err := next()
				if values == nil {
					return err
				}
				t.expected.add(values)
			}
		})
		if err != nil {
			return nil, fmt.Errorf("table %s: %w", name, err)
		}
		tables = append(tables, t)
	}
	return tables, nil
}

func quoted(name string) string { return pgx.Identifier{name}.Sanitize() }

// read gives use the names of the columns, and a function that returns each row and then nil.
func (t *table) read(ctx context.Context, use func(columns []string, next func() ([]any, error)) error) error {
	rows, err := t.source.QueryContext(ctx, `SELECT * FROM `+quoted(t.name))
	if err != nil {
		return err
	}
	defer rows.Close()
	columns, err := rows.Columns()
	if err != nil {
		return err
	}
	types, err := rows.ColumnTypes()
	if err != nil {
		return err
	}
	return use(columns, func() ([]any, error) {
		if !rows.Next() {
			return nil, rows.Err()
		}
		values, into := make([]any, len(columns)), make([]any, len(columns))
		for i := range values {
			into[i] = &values[i]
		}
		if err := rows.Scan(into...); err != nil {
			return nil, err
		}
		for i, value := range values {
			values[i] = t.translate(types[i], value)
		}
		return escapeAll(values), nil
	})
}

func (t *table) translate(column *sql.ColumnType, value any) any {
	switch value := value.(type) {
	case int64:
		if column.DatabaseTypeName() == "BOOLEAN" {
			return value != 0
		}
	case []byte:
		if value == nil { // the driver's empty blob, which pgx would take for NULL
			return []byte{}
		}
	case string:
		var config journal.ConfigFingerprint
		switch place := t.name + "." + column.Name(); {
		case place == "expiring.name":
			return longName(value)
		case place == "executions.home" && codec.Unmarshal([]byte(value), &config) == nil && config.Name == t.move.OldConfig:
			config.Name = t.move.NewConfig
			return codec.Sorted(codec.MustMarshal(config))
		}
	}
	return value
}

// copyTo replaces the rows of PostgreSQL's table, and checks them against its checksum.
func (t *table) copyTo(ctx context.Context, tx pgx.Tx) error {
	if _, err := tx.Exec(ctx, `DELETE FROM `+quoted(t.name)); err != nil {
		return err
	}
	return t.read(ctx, func(columns []string, next func() ([]any, error)) error {
		if _, err := tx.CopyFrom(ctx, pgx.Identifier{t.name}, columns, pgx.CopyFromFunc(next)); err != nil {
			return err
		}
		for i, column := range columns {
			columns[i] = quoted(column)
		}
		rows, _ := tx.Query(ctx, `SELECT `+strings.Join(columns, ", ")+` FROM `+quoted(t.name)) // rows.Err returns any error
		defer rows.Close()
		var stored checksum
		for rows.Next() {
			values, err := rows.Values()
			if err != nil {
				return err
			}
			stored.add(values)
		}
		if rows.Err() == nil && stored != t.expected {
			return errors.New("what was read back differs from the folder's, so nothing was moved")
		}
		return rows.Err()
	})
}
