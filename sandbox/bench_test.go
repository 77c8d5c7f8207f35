package sandbox

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"testing"
)

// benchmarkScript runs a script that differs each time.
func benchmarkScript(b *testing.B, source string) {
	pool := newPool(b, Options{})
	for i := 0; b.Loop(); i++ {
		if r := play(b, pool, Script{Source: source + " // " + strconv.Itoa(i)}, ample); r.Value != "1" {
			b.Fatalf("result = %s, %v", r.Value, r.Problem)
		}
	}
}

func BenchmarkReturnOne(b *testing.B) { benchmarkScript(b, "return 1") }

func BenchmarkReturnOneInTypeScript(b *testing.B) {
	benchmarkScript(b, "const n: number = 1; return n")
}

func BenchmarkFiftyCallsInTurn(b *testing.B) {
	benchmarkScript(b, "for (let id = 0; id < 50; id++) await api.shop.echo({id}); return 1")
}

func BenchmarkStartWorker(b *testing.B) {
	for b.Loop() {
		p, err := startProcess(defaultMemory)
		if err != nil {
			b.Fatal(err)
		}
		p.end()
	}
}

const report = `
const orders = await api.shop.list(), totals = {}
for (const o of orders) if (o.status !== "void") totals[o.customer] = (totals[o.customer] ?? 0) + o.total
return Object.entries(totals).sort((a, b) => b[1] - a[1]).slice(0, 3).length`

// orders returns an array of records that is about size bytes of JSON.
func orders(size int) []byte {
	var out strings.Builder
	for i := 0; out.Len() < size-256; i++ {
		fmt.Fprintf(&out, `,{"id":%d,"customer":"c%d","status":%q,"total":%d.5,"placed":"2026-03-%02dT10:%02d:00Z","items":[{"sku":"s%d","count":%d}]}`,
			i, i%97, []string{"open", "paid", "void"}[i%3], i%500, i%28+1, i%60, i%311, i%5+1)
	}
	return []byte("[" + out.String()[1:] + "]")
}

func BenchmarkReport(b *testing.B) {
	for _, size := range []int{25_000, 1_000_000, 10_000_000} {
		b.Run(strconv.Itoa(size/1000)+"kB", func(b *testing.B) {
			pool, results := newPool(b, Options{}), []Result{{Seq: 1, Value: orders(size)}}
			for b.Loop() {
				_, step, err := pool.Start(context.Background(), Script{Source: report}, results, &shop{}, ample)
				if string(step.Value) != "3" {
					b.Fatalf("result = %s, %v, %v", step.Value, step.Failure, err)
				}
			}
		})
	}
}
