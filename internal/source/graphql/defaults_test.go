package graphql

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/vektah/gqlparser/v2"
)

// tangle writes a schema whose wrappers, connections and unions refer to each other at random.
func tangle(random *rand.Rand) string {
	objects := []string{"A", "B", "AResult", "BPayload", "AEdge", "C", "ASummary"}
	all := append([]string{"Int", "String", "U", "V", "I"}, objects...)
	choose := func(from []string) string { return from[random.IntN(len(from))] }
	sdl := "interface I { id: ID }\ntype Query {"
	for _, name := range all {
		sdl += fmt.Sprintf(" get%s: %[1]s", name)
	}
	sdl += " }\n"
	for _, name := range objects {
		sdl += "type " + name + choose([]string{"", " implements I"}) + " { id: ID"
		for _, field := range []string{"nodes", "edges", "node", "pageInfo", "x", "x_B"} {
			if random.IntN(3) > 0 {
				sdl += " " + field + choose([]string{"", "(first: Int)"}) + ": " + fmt.Sprintf(choose([]string{"%s", "%s!", "[%s]"}), choose(all))
			}
		}
		sdl += " }\n"
	}
	return sdl + "union U = A | B | " + choose(objects[2:]) + "\nunion V = " + strings.Join(objects, " | ")
}

func TestEveryDefaultSelectionEndsAndIsValid(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 100 {
		sdl := tangle(random)
		s, err := parseSchema([]byte(sdl))
		if err != nil {
			t.Fatalf("%v\n%s", err, sdl)
		}
		d := newDefaults(newTypes(s))
		for _, field := range s.rootFields("query") {
			query := "{ " + field.Name + " " + d.of(s.typeOf(field), detailed).text + " }"
			if _, faults := gqlparser.LoadQueryWithRules(s.Schema, query, nil); faults != nil {
				t.Fatalf("%v\n%s\n%s", faults[0], query, sdl)
			}
		}
	}
}

func TestAWideTypeIsTrimmed(t *testing.T) {
	var sdl strings.Builder
	sdl.WriteString("type Query { wide: Wide } type Wide { name: String, cloneToken: String")
	for i := range maxSummaryLeaves {
		fmt.Fprintf(&sdl, " n%d: Int o%[1]d: Wide", i)
	}
	s, err := parseSchema([]byte(sdl.String() + " owner: Wide! }"))
	if err != nil {
		t.Fatal(err)
	}
	got := newDefaults(newTypes(s)).of(s.Types["Wide"], detailed).text
	if !strings.HasPrefix(got, "{ name n0 ") || !strings.Contains(got, "n11 owner { name } o0 { name }") || !strings.HasSuffix(got, "o8 { name } }") {
		t.Errorf("got %s", got)
	}
}
