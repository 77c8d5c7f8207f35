package kv

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/fermata/fermata/internal/codec"
)

// ErrDamaged says that an item is corrupt. Such an item is never used, and [Table.Update] does not replace it.
var ErrDamaged = errors.New("is damaged")

// An object is stored with a checksum as its first member, since damage that leaves valid JSON could lift a restriction.
const (
	checksumStart  = `{"crc32":"`
	checksumLength = len(checksumStart + `00000000",`)
)

func withChecksum(members []byte) []byte {
	return append(fmt.Appendf(nil, `%s%08x",`, checksumStart, crc32.ChecksumIEEE(members)), members...)
}

func encode(value any) ([]byte, error) {
	body, err := codec.Marshal(value)
	if bytes.HasPrefix(body, []byte(`{"`)) {
		body = withChecksum(body[1:])
	}
	return body, err
}

// Decode reads the body of an item that a [Table] stored. A body with no checksum is accepted if it decodes.
func Decode(body []byte, value any) error {
	if bytes.HasPrefix(body, []byte(checksumStart)) {
		members := body[min(checksumLength, len(body)):]
		if !bytes.Equal(body, withChecksum(members)) {
			return errors.New("its checksum does not match")
		}
		body = append([]byte("{"), members...)
	}
	return codec.UnmarshalStored(body, value)
}

// decode returns nil for an item that is absent. It reports damage to the bucket.
func (t Table[T]) decode(item Item) (*T, error) {
	if item.Body == nil {
		return nil, nil
	}
	value := new(T)
	if Decode(item.Body, value) != nil { // dropped, as the error could quote the item
		t.Bucket.ReportDamage(item)
		return nil, fmt.Errorf("the stored item %q %w: an admin can delete it with `fermata store discard-damaged`", item.ID, ErrDamaged)
	}
	return value, nil
}

// decodeAll leaves out the damaged items.
func (t Table[T]) decodeAll(items []Item) []*T {
	values := make([]*T, 0, len(items))
	for _, item := range items {
		if value, err := t.decode(item); err == nil {
			values = append(values, value)
		}
	}
	return values
}
