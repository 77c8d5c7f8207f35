package shape

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/fermata/fermata/internal/catalog/typescript"
	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/store"
)

type memory struct {
	shapes       sync.Map
	loads, saves atomic.Int64
	stall        chan struct{}
}

func (m *memory) SaveShape(_ context.Context, key string, data []byte) error {
	if m.stall != nil {
		<-m.stall
	}
	m.saves.Add(1)
	m.shapes.Store(key, data)
	return nil
}

func (m *memory) LoadShape(_ context.Context, key string) ([]byte, error) {
	m.loads.Add(1)
	value, _ := m.shapes.Load(key)
	data, _ := value.([]byte)
	return data, nil
}

// learned returns, as TypeScript, what a learner makes of results.
func learned(results ...string) string {
	l := NewLearner(new(memory))
	defer l.Close()
	for _, result := range results {
		l.Observe("ann", "s.t", []byte(result))
	}
	text := typescript.Declare([]typescript.Source{{Tools: []typescript.Tool{{Output: l.Schema("ann", "s.t")}}}})
	return text[strings.Index(text, "Promise<")+len("Promise<") : strings.LastIndex(text, ">;")]
}

func TestShapes(t *testing.T) {
	for results, want := range map[string]string{
		`"text" 1 null`: `null | number | string`,
		`[] [1,"a"]`:    `(number | string)[]`,
		`{"id":1,"note":null} {"id":2,"ok":true}`: `{ id: number; note?: null; ok?: boolean }`,
		`null {"id":1}`:                          `null | { id: number }`,
		`[{"a":{"b":1}},{"a":null}]`:             `{ a: null | { b: number } }[]`,
		`{"line1":"","sha256":"","createdAt":1}`: `{ createdAt: number; line1: string; sha256: string }`,
		`{"a":1,"b":2,"ann@example.com":3}`:      `{ a: number; b: number; [key: string]: unknown }`,
		`{"2026-01-01":1} {"total":2}`:           `{ [key: string]: number }`,
		`{"ann":1} {"bob":2} {"ann":3}`:          `{ [key: string]: number }`,
		`{"ann":{"age":1},"bob":{"age":2}}`:      `{ [key: string]: { age: number } }`,
	} {
		if got := learned(strings.Fields(results)...); got != want {
			t.Errorf("%s gave %s, want %s", results, got, want)
		}
	}
}

func TestKeysThatAreDataAreForgotten(t *testing.T) {
	for _, key := range []string{
		"42", "ann@example.com", "2026-01-01", "550e8400-e29b-41d4-a716-446655440000", "cus_NffrFeUfNV2Hib", "U024BE7LH", "recXyZaBcDeFg",
		"deadbeef0a1b", "ord_17", "user7", "EUR", "Ann Smith", "/etc/hosts", "notes.txt", "10.0.0.1", "+4712345678",
	} {
		if got := learned(`{"` + key + `":true}`); got != "{ [key: string]: boolean }" {
			t.Errorf("%s gave %s", key, got)
		}
	}
}

func TestShapesAreBounded(t *testing.T) {
	var tree func(depth int) string
	tree = func(depth int) string {
		fields := []string{`"id":1`}
		for i := range min(depth, 1) * 10 {
			fields = append(fields, fmt.Sprintf(`"%c":%s`, 'a'+i, tree(depth-1)))
		}
		return "{" + strings.Join(fields, ",") + "}"
	}
	for _, result := range []string{tree(4), strings.Repeat("[", 5000)} {
		if parts := strings.Count(string(codec.MustMarshal(infer(result).trimmed())), `"types"`); parts > maxParts+1 || parts <= maxDepth {
			t.Errorf("a shape has %d parts", parts)
		}
	}
	if got := learned(`{"rows":[` + strings.Repeat(`{"id":1},`, maxSampleBytes/8) + `{"id":1}]}`); got != "{ rows: { id: number }[] }" {
		t.Errorf("a large result gave %s", got)
	}
}

func TestShapesOutliveTheProcessAndBelongToOneUser(t *testing.T) {
	st, err := store.Open(t.Context(), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer st.Close()
	first := NewLearner(st)
	first.Observe("ann", "s.t", []byte(`"secret"`))
	first.Close()
	first.Observe("ann", "s.t", []byte(`1`))
	second := NewLearner(st)
	defer second.Close()
	if ann, bob := second.Schema("ann", "s.t"), second.Schema("bob", "s.t"); string(ann) != `{"type":["string"]}` || bob != nil {
		t.Errorf("ann has %s, bob has %s", ann, bob)
	}
}

func TestObservingNeverWaitsAndSlowsOnceStable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := &memory{stall: make(chan struct{})}
		l := NewLearner(m)
		defer l.Close()
		for i := range 2 * maxQueued {
			l.Observe("ann", fmt.Sprint(i), []byte(`1`))
		}
		close(m.stall)
		synctest.Wait()
		m.loads.Store(0)
		m.saves.Store(0)
		for range 1000 {
			l.Observe("bob", "s.t", []byte(`1`))
			synctest.Wait()
		}
		if m.saves.Load() != 1 || m.loads.Load() > 50 {
			t.Errorf("1000 like results took %d saves and %d loads", m.saves.Load(), m.loads.Load())
		}
		for range sampleEvery {
			l.Observe("bob", "s.t", []byte(`null`))
		}
		if got := string(l.Schema("bob", "s.t")); got != `{"type":["null","number"]}` {
			t.Errorf("a later change gave %s", got)
		}
	})
}

func FuzzShapesMerge(f *testing.F) {
	f.Add(`{"a":[{"b":1},{"1":{}}]}`, `{"a":{"x":{"k":1},"y":{"k"`)
	f.Fuzz(func(t *testing.T, a, b string) {
		if schema := codec.MustMarshal(merge(infer(a), infer(b)).trimmed().schema()); !strings.HasPrefix(string(schema), `{"type":["`) {
			t.Errorf("got %s", schema)
		}
	})
}
