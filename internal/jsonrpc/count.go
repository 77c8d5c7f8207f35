package jsonrpc

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"

	"github.com/fermata/fermata/internal/budget"
	"github.com/fermata/fermata/protocol"
)

var errTooMany = protocol.Errorf(protocol.CodeTooLarge, "the request's lists hold more than %d items", budget.MaxItems).
	WithHint("Send fewer at a time.")

// CheckItems refuses JSON that would decode into a t with too many items, since each "{}," may take a
// hundred times its size in memory. Values that stay a [json.RawMessage] are not counted; unknown members
// are.
func CheckItems(data []byte, t reflect.Type) error {
	if bytes.Count(data, []byte(","))+bytes.Count(data, []byte("["))+bytes.Count(data, []byte("{")) <= budget.MaxItems {
		return nil
	}
	return ReserveItems(nil, data, t)
}

// ReserveItems is [CheckItems] for a request that stays decoded while it waits. Unless its items are few,
// it reserves what they take as entries of maps.
func ReserveItems(account *budget.Account, data []byte, t reflect.Type) error {
	const few, entryBytes = 128, 384
	c := counter{scanner: newScanner(data)}
	switch c.count(t); {
	case c.items > budget.MaxItems:
		return errTooMany
	case c.items > few:
		return account.Reserve(int64(c.items) * entryBytes)
	}
	return nil // a syntax error is for the decoder to explain
}

type counter struct {
	*scanner
	items int
}

func (c *counter) count(t reflect.Type) {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	opener := c.PeekKind()
	if t == reflect.TypeFor[json.RawMessage]() || opener != '{' && opener != '[' {
		c.value()
		return
	}
	c.token()
	for c.before('}') && c.before(']') && c.items <= budget.MaxItems {
		var name string
		if opener == '{' {
			name = c.token().String()
		}
		inner, isField := typeWithin(t, name)
		if !isField {
			c.items++
		}
		c.count(inner)
	}
	c.token()
}

func typeWithin(t reflect.Type, name string) (inner reflect.Type, isField bool) {
	switch t.Kind() {
	case reflect.Slice, reflect.Map:
		return t.Elem(), false
	case reflect.Struct:
		for field := range t.Fields() {
			if tag, _, _ := strings.Cut(field.Tag.Get("json"), ","); tag == name && name != "" {
				return field.Type, true
			}
		}
	}
	return reflect.TypeFor[any](), false
}
