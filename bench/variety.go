package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fermata/fermata/internal/codec"
)

const varietyTarget = 2

// varietyWorkloads are in other styles that agents write, so that the peers are not compared on one alone.
func varietyWorkloads() []workload {
	orders := firstOrders(2000)
	return []workload{batches(), join(orders[:30]), pages(orders[:100]), chain(orders), bestSellers(orders), csv(orders), byDay(orders)}
}

func batches() workload {
	return workload{
		name: "batches", title: "100 calls in batches of 10", target: varietyTarget, requests: 100,
		source: `const customers = [];
for (let first = 1; first <= 100; first += 10) {
  const ids = Array.from({ length: 10 }, (_, i) => first + i);
  customers.push(...await Promise.all(ids.map((id) => api.shop.getCustomer({ id }))));
}
return customers.reduce((points, customer) => points + customer.points, $N);`,
		want: plusPoints(100),
	}
}

func join(orders []order) workload {
	var contacts []map[string]any
	for _, o := range orders {
		contacts = append(contacts, map[string]any{"email": customerByID(o.CustomerID).Email, "id": o.ID})
	}
	return workload{
		name: "join", title: fmt.Sprintf("A lookup and a log line for each of %d orders", len(orders)), target: varietyTarget, requests: 1 + len(orders),
		source: fetching(orders) + `const contacts = [];
for (const order of orders) {
  try {
    const customer = await api.shop.getCustomer({ id: order.customerId });
    console.log(` + "`order ${order.id}: ${customer.name}`" + `);
    contacts.push({ email: customer.email, id: order.id });
  } catch (error) {
    console.log(error.message);
  }
}
return [$N, contacts];`,
		want: runAnd(contacts),
	}
}

// pages fetches the same page each time, as the shop has no others.
func pages(page []order) workload {
	const count = 10
	total := 0
	for _, o := range page {
		total += o.Total
	}
	return workload{
		name: "pages", title: fmt.Sprintf("%d pages of %d orders, summed", count, len(page)), target: varietyTarget, requests: count,
		source: fmt.Sprintf(`let orders = [];
for (let page = 0; page < %d; page++) {
  orders = orders.concat(await api.shop.listOrders({ limit: %d }));
}
return [$N, orders.length, orders.reduce((sum, order) => sum + order.total, 0)];`, count, len(page)),
		want: runAnd(count*len(page), count*total),
	}
}

func chain(orders []order) workload {
	kept := slices.DeleteFunc(slices.Clone(orders), func(o order) bool { return o.Status == "cancelled" })
	slices.SortFunc(kept, func(a, b order) int { return cmp.Or(b.Total-a.Total, a.ID-b.ID) })
	var top []map[string]any
	for _, o := range kept[:5] {
		top = append(top, map[string]any{"day": o.CreatedAt[:10], "id": o.ID, "net": float64(o.Total) * 0.8})
	}
	return workload{
		name: "chain", title: "Filter, copy and sort 2,000 orders", target: varietyTarget, requests: 1,
		source: fetching(orders) + `const top = orders
  .filter((order) => order.status !== "cancelled")
  .map((order) => ({ ...order, net: order.total * 0.8, day: order.createdAt.slice(0, 10) }))
  .sort((a, b) => b.net - a.net || a.id - b.id)
  .slice(0, 5);
return [$N, top.map(({ day, id, net }) => ({ day, id, net }))];`,
		want: runAnd(top),
	}
}

func bestSellers(orders []order) workload {
	revenue := map[string]int{}
	for _, o := range orders {
		for _, line := range o.Items {
			revenue[line.SKU] += line.Quantity * line.Price
		}
	}
	var top [][]any
	for _, sku := range slices.SortedFunc(maps.Keys(revenue), func(a, b string) int { return revenue[b] - revenue[a] })[:5] {
		top = append(top, []any{sku, revenue[sku]})
	}
	return workload{
		name: "items", title: "Total and rank the line items of 2,000 orders", target: varietyTarget, requests: 1,
		source: fetching(orders) + `const revenue = orders.flatMap((order) => order.items).reduce((sums, item) => {
  sums[item.sku] = (sums[item.sku] || 0) + item.quantity * item.price;
  return sums;
}, {});
return [$N, Object.entries(revenue).sort(([, a], [, b]) => b - a).slice(0, 5)];`,
		want: runAnd(top),
	}
}

func csv(orders []order) workload {
	var lines []string
	matches := 0
	for _, o := range orders {
		var skus []string
		for _, line := range o.Items {
			skus = append(skus, line.SKU)
		}
		if slices.Min(skus) < "SKU-0100" {
			matches++
		}
		lines = append(lines, fmt.Sprintf("%d,%s,%.2f,%s", o.ID, strings.ToUpper(o.Status), float64(o.Total)/100, strings.Join(skus, "|")))
	}
	return workload{
		name: "csv", title: "Write 2,000 orders as CSV, and search it", target: varietyTarget, requests: 1,
		source: fetching(orders) + `const csv = orders.map((order) => [
  order.id, order.status.toUpperCase(), (order.total / 100).toFixed(2), order.items.map((item) => item.sku).join("|"),
].join(",")).join("\n");
const lines = csv.split("\n");
return [$N, csv.length, lines[lines.length - 1], lines.filter((line) => /SKU-00\d\d/.test(line)).length];`,
		want: runAnd(len(strings.Join(lines, "\n")), lines[len(lines)-1], matches),
	}
}

func byDay(orders []order) workload {
	totals := map[string][]int{}
	for _, o := range orders {
		day := o.CreatedAt[5:10]
		totals[day] = append(totals[day], o.Total)
	}
	var days [][]any
	for _, day := range slices.Sorted(maps.Keys(totals)) {
		sum := 0
		for _, total := range totals[day] {
			sum += total
		}
		days = append(days, []any{day, slices.Max(totals[day]), fmt.Sprintf("%.2f", float64(sum)/float64(len(totals[day])))})
	}
	return workload{
		name: "dates", title: "Parse the dates of 2,000 orders, and group by day", target: varietyTarget, requests: 1,
		source: fetching(orders) + `const pad = (n) => String(n).padStart(2, "0");
const totals = {};
for (const order of orders) {
  const date = new Date(order.createdAt);
  const day = ` + "`${pad(date.getUTCMonth() + 1)}-${pad(date.getUTCDate())}`" + `;
  (totals[day] ??= []).push(order.total);
}
const mean = (numbers) => numbers.reduce((a, b) => a + b, 0) / numbers.length;
return [$N, Object.keys(totals).sort().map((day) => [day, Math.max(...totals[day]), mean(totals[day]).toFixed(2)])];`,
		want: runAnd(days),
	}
}

// fetching is the line of a script that gets these orders.
func fetching(orders []order) string {
	return fmt.Sprintf("const orders = await api.shop.listOrders({ limit: %d });\n", len(orders))
}

// runAnd gives an array of the number of the run and then values. A map's keys are in alphabetical order.
func runAnd(values ...any) func(n int) string {
	rest := codec.MustMarshal(values)[len("["):]
	return func(n int) string { return fmt.Sprintf("[%d,%s", n, rest) }
}
