package main

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"
)

// distant is a loop of reads that do not depend on each other, as models write them.
func distant(calls int, delay time.Duration) workload {
	w := sequential(calls, 4).named("distant")
	w.title = fmt.Sprintf("A loop of %d independent reads, %d ms each", calls, delay.Milliseconds())
	w.source = strings.Replace(w.source, "{ id }", fmt.Sprintf("{ id, delay: %d }", delay.Milliseconds()), 1)
	return w
}

const noteLines = 4000

// notes returns a text that is not ASCII, and the sum of the order numbers in it.
func notes() (text string, sum int) {
	random, lines := rand.New(rand.NewPCG(1, 0)), make([]string, noteLines)
	states := []string{"was paid", "left the depot", "came back damaged", "is waiting for stock"}
	for i := range lines {
		id := 1 + random.IntN(maxOrders)
		lines[i], sum = fmt.Sprintf("order %d for Zürich %s", id, states[random.IntN(len(states))]), sum+id
	}
	return strings.Join(lines, "\n"), sum
}

func wordCount() workload {
	text, sum := notes()
	counts := map[string]int{}
	for word := range strings.FieldsSeq(strings.ToLower(text)) {
		counts[word]++
	}
	return workload{
		name: "text", title: `Count words and ` + "`matchAll`" + ` over 4,000 lines that hold a "ü"`, target: 0.7, requests: 1,
		source: `const { text } = await api.shop.getNotes({});
const counts = new Map();
for (const word of text.toLowerCase().split(/\s+/)) counts.set(word, (counts.get(word) ?? 0) + 1);
let sum = 0;
for (const match of text.matchAll(/order (\d+)/g)) sum += Number(match[1]);
return [$N, counts.size, counts.get("zürich"), sum];`,
		want: runAnd(len(counts), counts["zürich"], sum),
	}
}

// findJoin is plain computation, which an engine without a JIT loses.
func findJoin(orders []order) workload {
	return workload{
		name: "find", title: "Join " + strconv.Itoa(len(orders)) + " orders to themselves with `find`", requests: 1,
		source: fetching(orders) + `return [$N, orders.filter((order) => orders.find((other) => other.id === order.id + 1)).length];`,
		want:   runAnd(len(orders) - 1),
	}
}
