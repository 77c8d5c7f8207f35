package policy

import (
	"fmt"
	"strings"

	"github.com/fermata/fermata/internal/schema/spelling"
)

// A restriction is an exact name in a rule that asks or blocks, or in the list of sensitive tools.
type restriction struct {
	name, place string
	isSource    bool
}

func restrictions(place string, sources, tools []string) (found []restriction) {
	for i, names := range [][]string{sources, tools} {
		for _, name := range names {
			if !strings.Contains(name, "*") {
				found = append(found, restriction{name, place, i == 0})
			}
		}
	}
	return found
}

// misspelt returns a reason to ask, if a restriction names no existing tool or source but looks like a typo for this
// one. Sources come and go, so such a name cannot be refused when the policy is read.
func misspelt(all []restriction, use *Use) (reason string) {
	for _, r := range all {
		names := []string{use.Tool.Namespace}
		if !r.isSource {
			names = use.Names(true)
		}
		meant := spelling.NearMiss(r.name, names)
		if meant == "" || use.Catalog == nil || use.Catalog.Has(r.name, r.isSource) {
			continue
		}
		// A name in another source may be missing only because that source is still loading.
		if source, _, _ := strings.Cut(r.name, "."); source == use.Tool.Namespace || !use.Catalog.Has(source, true) {
			return fmt.Sprintf("%s names %q, which does not exist, and may mean %q", r.place, r.name, meant)
		}
	}
	return ""
}
