package typescript

import (
	_ "embed"
	"slices"
	"strings"
)

// runtimeText declares all of atp. Blank lines divide its opening, its members and its end.
//
//go:embed runtime.d.ts
var runtimeText string

// RuntimeParts returns the names of the members of atp, such as "llm" and "cache".
func RuntimeParts() []string {
	var names []string
	_, members, _ := runtimeSections()
	for _, member := range members {
		names = append(names, partName(member))
	}
	return names
}

// Runtime declares context, and those members of atp that are named or, if none is, all of them.
func Runtime(parts ...string) string {
	opening, members, end := runtimeSections()
	members = slices.DeleteFunc(members, func(member string) bool {
		return len(parts) > 0 && !slices.Contains(parts, partName(member))
	})
	return strings.Join(slices.Concat([]string{opening}, members, []string{end}), "\n")
}

func runtimeSections() (opening string, members []string, end string) {
	all := strings.Split(strings.ReplaceAll(runtimeText, "\r", ""), "\n\n")
	return all[0], all[1 : len(all)-1], all[len(all)-1]
}

func partName(member string) string {
	if comment, rest, _ := strings.Cut(member, "\n"); strings.Contains(comment, "/**") {
		member = rest
	}
	return strings.TrimSpace(member[:strings.IndexAny(member, ":(")])
}
