package store

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/fermata/fermata/internal/store/kv"
)

// A DamagedItem names one version of an item that cannot be used.
type DamagedItem struct {
	Bucket, ID string
	Version    int64
}

func (d DamagedItem) String() string { return fmt.Sprintf("%q of %s", d.ID, d.Bucket) }

// damage is what this process's readers have come across.
type damage struct {
	found  sync.Map // of DamagedItem
	report func(DamagedItem)
}

// OnDamage has report called once for each damaged item that is read. Set it before any bucket is used.
func (s *Store) OnDamage(report func(DamagedItem)) { s.damage.report = report }

func (s itemBucket) ReportDamage(item kv.Item) {
	d, found := &s.store.damage, DamagedItem{s.name, item.ID, item.Version}
	if _, known := d.found.LoadOrStore(found, nil); !known && d.report != nil {
		d.report(found)
	}
}

// DamagedItems scans every item and returns the damaged ones. It skips the buckets in opaque, which do not hold JSON.
func (s *Store) DamagedItems(ctx context.Context, opaque ...string) (damaged []DamagedItem, err error) {
	err = s.db.each(ctx, `SELECT shelf, id, CAST(version AS BIGINT), version > 0 AND `+notAhead+`, body FROM items
		WHERE body IS NOT NULL AND expires_at > $1 AND shelf <> $2 ORDER BY shelf, id`, []any{time.Now().UnixMilli(), locksBucket}, func(r row) error {
		var item DamagedItem
		var goodVersion bool
		var body []byte
		if err := r.Scan(&item.Bucket, &item.ID, &item.Version, &goodVersion, &body); err != nil || slices.Contains(opaque, item.Bucket) {
			return err
		}
		if _, reported := s.damage.found.Load(item); reported || !goodVersion || kv.Decode(body, new(json.RawMessage)) != nil {
			damaged = append(damaged, item)
		}
		return nil
	})
	return damaged, err
}

// Discard deletes a damaged item, unless it has been written since.
func (s *Store) Discard(item DamagedItem) error {
	w := &write{row: itemsRow}
	w.add(`UPDATE item_clock SET version = version + 1`)
	w.add(`UPDATE items SET body = NULL, expires_at = $4, version = (SELECT version FROM item_clock)
		WHERE shelf = $1 AND id = $2 AND CAST(version AS BIGINT) = $3`, item.Bucket, item.ID, item.Version, time.Now().Add(deletionLife).UnixMilli())
	return s.write(w)
}
