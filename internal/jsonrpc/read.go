package jsonrpc

import (
	"bytes"
	"context"
	"errors"
	"io"
	"regexp"
	"slices"

	"github.com/fermata/fermata/internal/budget"
	"github.com/fermata/fermata/protocol"
)

// How much of each end of a refused message is kept, to find its id.
const headBytes, tailBytes = 64 << 10, 512

// lastID matches an id that follows the params, where some libraries put it.
var lastID = regexp.MustCompile(`,\s*("id"\s*:\s*(?:-?\d+|"[^"\\]*"))\s*(?:,\s*"jsonrpc"\s*:\s*"2\.0"\s*)?}\s*$`)

// metered is the part of a transport that counts what it reads.
type metered struct{ account *budget.Account }

func (m *metered) Charge(account *budget.Account) { m.account = account }

// readMessage consumes a whole message, as [Transport.Read] describes.
func (m *metered) readMessage(ctx context.Context, message io.Reader, limit int) ([]byte, error) {
	data, err := io.ReadAll(m.account.Meter(ctx, io.LimitReader(message, int64(limit)+1)))
	if len(data) > limit {
		err = TooLarge(limit)
	}
	if _, refused := errors.AsType[*protocol.Error](err); !refused {
		return data, err
	}
	head, end := bytes.Clone(data[:min(len(data), headBytes)]), tail{}
	_, _ = end.Write(data)
	m.account.Close() // free the memory now, as draining the rest may be slow
	if _, broken := io.Copy(&end, message); broken != nil {
		return nil, broken
	}
	if id := lastID.FindSubmatch(end); id != nil {
		head = bytes.Replace(head, []byte("{"), slices.Concat([]byte("{"), id[1], []byte(",")), 1)
	}
	return head, err
}

// A tail keeps the last bytes that are written to it.
type tail []byte

func (t *tail) Write(data []byte) (int, error) {
	*t = append(*t, data[max(len(data)-tailBytes, 0):]...)
	*t = (*t)[max(len(*t)-tailBytes, 0):]
	return len(data), nil
}

// TooLarge is the error for a message of more than limit bytes.
func TooLarge(limit int) *protocol.Error {
	return protocol.Errorf(protocol.CodeTooLarge, "the message is larger than the limit of %d bytes", limit).
		WithHint("Send less at a time.")
}
