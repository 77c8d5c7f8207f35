package catalog

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/fermata/fermata/protocol"
)

func TestDescribeTakesAnySpellingOfAName(t *testing.T) {
	view := catalogOf(t, shop()).View(protocol.Caller{}, nil)
	for names, want := range map[string]int{
		"my-shop.list-orders myShop.listOrders api.myShop.listOrders": 1,
		"myShop.listOrders myShop.cart.add":                           2,
		"myShop.refund my-shop":                                       len(shop().Tools),
	} {
		got, err := view.Describe(t.Context(), protocol.DescribeParams{Names: strings.Fields(names)}, nil)
		if err != nil || strings.Count(got.TypeScript, "Promise<") != want || !strings.Contains(got.TypeScript, " listOrders(") {
			t.Errorf("%s: got %v, %v", names, got, err)
		}
	}
	for name, want := range map[string]string{
		"myShop.lstOrders": "myShop.listOrders", "refund": "myShop.refund", "store.refund": "myShop.refund", "myshp": "myShop",
	} {
		_, err := view.Describe(t.Context(), protocol.DescribeParams{Names: []string{name}}, nil)
		if protocol.CodeOf(err) != protocol.CodeNotFound || !strings.Contains(err.Error(), "Did you mean "+want) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestLearnedShapesStandInOnlyForUndeclaredOutput(t *testing.T) {
	source := sourceOf("s", "de-clared", "open", "un-declared")
	source.Tools[0].OutputSchema, source.Tools[1].OutputSchema = []byte(`{"type":"string"}`), []byte(`{"type":"object"}`)
	got, err := catalogOf(t, source).View(protocol.Caller{}, nil).Describe(t.Context(), protocol.DescribeParams{Names: []string{"s"}},
		func(fullName string) json.RawMessage { return []byte(`{"const":"` + fullName + `"}`) })
	if err != nil {
		t.Fatal(err)
	}
	for part, want := range map[string]int{"Promise<string>": 1, `Promise<"s.open">`: 1, `Promise<"s.un-declared">`: 1, "observed": 2} {
		if strings.Count(got.TypeScript, part) != want {
			t.Errorf("want %d of %s in\n%s", want, part, got.TypeScript)
		}
	}
}
