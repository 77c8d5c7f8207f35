package policy

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/text/cases"

	"github.com/fermata/fermata/internal/schema/spelling"
)

// foldKey is equal for keys that an upstream may treat as the same. Go, .NET and Java ignore letter case, protobuf
// accepts amountCents for amount_cents, and PHP a.b for a_b. Leading underscores are kept: _id is not id.
func foldKey(key string) string {
	name := strings.TrimLeft(key, "_")
	folded := cases.Fold().String(strings.ToLower(strings.ToUpper(name))) // the round trip joins Turkish ı and İ with i
	return key[:len(key)-len(name)] + separators.Replace(folded)
}

var separators = strings.NewReplacer("_", "", "-", "", ".", "", " ", "")

// A respeller lets a condition on args.amount_cents also see amountCents, as a lenient upstream would.
type respeller struct {
	*condition
	ctx     context.Context
	changes int
	folded  map[string]string   // by key
	meant   map[string][]string // by key: the condition's names that may refer to it
	changed string              // a key that was given another name
	err     error
}

// respell returns value with each member also present under the condition's spellings of its key. It copies only what
// changes. It sets r.err if two keys that the condition may read fold to the same name.
func (r *respeller) respell(value any) any {
	switch value := value.(type) {
	case []any:
		items, before := value, r.changes
		for i, item := range value {
			copied := r.changes > before
			if item = r.respell(item); r.changes == before {
				continue
			}
			if !copied {
				items = slices.Clone(value)
			}
			items[i] = item
		}
		return items
	case map[string]any:
		return r.respellMembers(value)
	}
	return value
}

func (r *respeller) respellMembers(object map[string]any) map[string]any {
	before := r.changes
	members, seen := make(map[string]any, len(object)), make(map[string]string, len(object))
	for _, key := range slices.Sorted(maps.Keys(object)) {
		if r.ctx.Err() != nil {
			r.err = context.Cause(r.ctx)
			break
		}
		folded, meant := r.study(key)
		if twin, repeated := seen[folded]; repeated && (r.computesKeys || slices.Contains(r.foldedNames, folded)) {
			r.err = fmt.Errorf("the arguments have both %.40q and %.40q, which the tool may read as one", twin, key)
		}
		seen[folded], members[key] = key, r.respell(object[key])
		for _, name := range meant {
			if _, taken := object[name]; !taken {
				members[name], r.changed = members[key], fmt.Sprintf("%.40q may stand for %.40q", key, name)
				r.changes++
			}
		}
	}
	if r.changes == before {
		return object
	}
	return members
}

// study returns key's folded form, and the condition's names that may mean it. It caches, since a list's items share keys.
func (r *respeller) study(key string) (folded string, meant []string) {
	if folded, known := r.folded[key]; known {
		return folded, r.meant[key]
	}
	folded = foldKey(key)
	for i, name := range r.names {
		if name != key && (r.foldedNames[i] == folded || spelling.IsTypo(name, key) && key[0] != '_') {
			meant = append(meant, name)
		}
	}
	r.folded[key], r.meant[key] = folded, meant
	return folded, meant
}
