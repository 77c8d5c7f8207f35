package main

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A workload is a kind of script, with the result that it must give.
type workload struct {
	name  string // for -workloads
	title string
	// source holds $N, the number of the run, which makes each script new.
	// Its /* comments */ hold what TypeScript adds.
	source   string
	want     func(n int) string // as compact JSON
	requests int                // that one script makes of the shop
	target   float64            // the fastest peer's time over ours; zero if there is none

	clients    int  // at once; default 1
	pauses     int  // callbacks that the client must answer
	github     bool // needs GitHub's description loaded
	typeScript bool
}

// workloads are those that the peers run too.
func workloads() []workload {
	github := trivial()
	github.name, github.title = "github", "`return 1` with GitHub's 1,234 operations loaded"
	github.github, github.target = true, 100

	crowd := usualReport()
	crowd.name, crowd.title = "throughput", "The same from 16 clients"
	crowd.clients, crowd.target = 16, 4

	return []workload{
		trivial(),
		usualReport(),
		crowd,
		distant(50, 50*time.Millisecond),
		sequential(50, 1.5).named("sequential"),
		parallel(100, 3).named("parallel"),
		approval,
		conversation(20, 10),
		conversation(200, 18),
		github,
		report("1mb", "The report over a 1 MB tool result", ordersIn(1e6), 2.5),
		report("10mb", "The report over 10 MB", ordersIn(10e6), 2),
		wordCount(),
		findJoin(firstOrders(1000)),
		{
			name: "loop", title: "A loop of a million additions",
			source: `let sum = $N;
for (let i = 0; i < 1000000; i++) sum += i;
return sum;`,
			want: func(n int) string { return fmt.Sprint(int64(n) + 999_999*1_000_000/2) },
		},
	}
}

// smallWorkloads are timed through every interface, in both languages.
func smallWorkloads() (both []workload) {
	small := choose("workloads", workloads(), "return,report,sequential,parallel,approval,llm20")
	for _, w := range small {
		both = append(both, w, w.inTypeScript())
	}
	return both
}

func tenfoldWorkloads() []workload {
	return []workload{
		report("report2000", "The report over 2,000 orders", 2000, 0),
		sequential(500, 0),
		parallel(1000, 0),
		conversation(200, 0),
		long(200),
		long(200).inTypeScript(),
		listing(100),
	}
}

func allWorkloads() []workload {
	all := slices.Concat(workloads(), varietyWorkloads())
	for _, w := range tenfoldWorkloads() {
		if !slices.ContainsFunc(all, func(known workload) bool { return known.name == w.name }) {
			all = append(all, w)
		}
	}
	return all
}

func trivial() workload {
	return workload{name: "return", title: "`return 1`", source: "return $N/* as number*/;", want: strconv.Itoa, target: 3}
}

func usualReport() workload {
	return report("report", "Fetch 200 orders, group, sort, 3 parallel lookups", 200, 3.5)
}

var approval = workload{
	name: "approval", title: "One approval: pause and resume", target: 8, pauses: 1,
	source: `const answer/*: { approved: boolean }*/ = await atp.approval.request("Ship order $N?");
return answer.approved ? $N : "denied";`,
	want: strconv.Itoa,
}

func sequential(calls int, target float64) workload {
	return workload{
		name: fmt.Sprint("sequential", calls), title: fmt.Sprint(calls, " calls one after another"), target: target,
		source: `let points/*: number*/ = $N;
for (let id = 1; id <= ` + strconv.Itoa(calls) + `; id++) {
  const customer = await api.shop.getCustomer({ id });
  points += customer.points;
}
return points;`,
		want: plusPoints(calls), requests: calls,
	}
}

func parallel(calls int, target float64) workload {
	return workload{
		name: fmt.Sprint("parallel", calls), title: fmt.Sprint(calls, " calls in `Promise.all`"), target: target,
		source: `const ids/*: number[]*/ = Array.from({ length: ` + strconv.Itoa(calls) + ` }, (_, i) => i + 1);
const customers = await Promise.all(ids.map((id) => api.shop.getCustomer({ id })));
return customers.reduce((points, customer) => points + customer.points, $N);`,
		want: plusPoints(calls), requests: calls,
	}
}

// long is a script of many lines, which does little but be compiled.
func long(lines int) workload {
	var source strings.Builder
	source.WriteString("let sum = $N;\n")
	for i := range lines {
		fmt.Fprintf(&source, "const add%[1]d = ({ to }/*: { to: number }*/) => [to, %[1]d].reduce((a, b) => a + b); sum = add%[1]d({ to: sum });\n", i)
	}
	return workload{
		name: "long", title: fmt.Sprintf("A script of %d lines", lines), source: source.String() + "return sum;",
		want: func(n int) string { return strconv.Itoa(n + lines*(lines-1)/2) },
	}
}

// listing returns whole orders, though few enough that MCP and agents do not shorten them.
func listing(orders int) workload {
	list := string(listOf(orders))
	return workload{
		name: "listing", title: fmt.Sprintf("A result of %d KB", len(list)/1000), requests: 1,
		source: `return [$N, await api.shop.listOrders({ limit: ` + strconv.Itoa(orders) + ` })];`,
		want:   func(n int) string { return fmt.Sprintf("[%d,%s]", n, list) },
	}
}

// report finds the three best customers in the shop's first orders.
func report(name, title string, orders int, target float64) workload {
	spent := map[int]int{}
	for id := 1; id <= orders; id++ {
		if o := orderByID(id); o.Status != "cancelled" {
			spent[o.CustomerID] += o.Total
		}
	}
	ranking := slices.SortedFunc(maps.Keys(spent), func(a, b int) int { return cmp.Or(spent[b]-spent[a], a-b) })
	var top []string
	for _, id := range ranking[:3] {
		top = append(top, fmt.Sprintf(`{"name":%q,"spent":%d}`, customerByID(id).Name, spent[id]))
	}
	return workload{
		name: name, title: title, target: target, requests: 4,
		source: `const orders = await api.shop.listOrders({ limit: ` + strconv.Itoa(orders) + ` });
const spent = new Map/*<number, number>*/();
for (const order of orders) {
  if (order.status === "cancelled") continue;
  spent.set(order.customerId, (spent.get(order.customerId) ?? 0) + order.total);
}
const top/*: [number, number][]*/ = [...spent].sort((a, b) => b[1] - a[1] || a[0] - b[0]).slice(0, 3);
const customers = await Promise.all(top.map(([id]) => api.shop.getCustomer({ id })));
return { run: $N, top: customers.map((customer, i) => ({ name: customer.name, spent: top[i][1] })) };`,
		want: func(n int) string { return fmt.Sprintf(`{"run":%d,"top":[%s]}`, n, strings.Join(top, ",")) },
	}
}

// conversation makes each answer the next prompt, so no turn can be skipped or batched.
func conversation(turns int, target float64) workload {
	return workload{
		name: fmt.Sprint("llm", turns), title: fmt.Sprint(turns, " LLM callbacks in a row"), target: target, pauses: turns,
		source: `let text/*: string*/ = "$N";
for (let turn = 0; turn < ` + strconv.Itoa(turns) + `; turn++) {
  text = await atp.llm.call({ prompt: text });
}
return text;`,
		want: func(n int) string {
			text := strconv.Itoa(n)
			for range turns {
				text = complete(text)
			}
			return strconv.Quote(text)
		},
	}
}

// complete stands in for a model, so that only the server is timed.
func complete(prompt string) string {
	return fmt.Sprintf("Reply %08x", crc32.ChecksumIEEE([]byte(prompt)))
}

// plusPoints gives n plus the points of the first customers.
func plusPoints(customers int) func(n int) string {
	points := 0
	for id := 1; id <= customers; id++ {
		points += customerByID(id).Points
	}
	return func(n int) string { return strconv.Itoa(n + points) }
}

func (w workload) String() string { return w.name }

func (w workload) named(name string) workload {
	w.name = name
	return w
}

func (w workload) inTypeScript() workload {
	w.title += " (TypeScript)"
	w.typeScript = true
	return w
}

var annotation = regexp.MustCompile(`/\*(.*?)\*/`)

// template is the source in the workload's language.
func (w workload) template() string {
	if w.typeScript {
		return annotation.ReplaceAllString(w.source, "$1")
	}
	return annotation.ReplaceAllString(w.source, "")
}
