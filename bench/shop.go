package main

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fermata/fermata/internal/budget/wait"
	"github.com/fermata/fermata/internal/codec"
)

const (
	maxOrders = 100_000 // as in shop.json
	slowCall  = 200 * time.Millisecond
)

// A shop is the API that every contender's scripts call. shop.json and depot.json describe it.
// It encodes each list of orders once, so it takes little of the machine.
type shop struct {
	requests atomic.Int64
	lists    sync.Map // from a limit to that many orders, as JSON
}

type order struct {
	ID         int    `json:"id"`
	CustomerID int    `json:"customerId"`
	Status     string `json:"status"`
	Total      int    `json:"total"`
	Currency   string `json:"currency"`
	CreatedAt  string `json:"createdAt"`
	Items      []item `json:"items"`
}

type item struct {
	SKU      string `json:"sku"`
	Quantity int    `json:"quantity"`
	Price    int    `json:"price"`
}

type customer struct {
	ID     int    `json:"id"`
	Name   string `json:"name"`
	Email  string `json:"email"`
	Points int    `json:"points"`
}

func (s *shop) handler() http.Handler {
	mux := http.NewServeMux()
	route := func(pattern string, body func(*http.Request) []byte) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			s.requests.Add(1)
			data := body(r)
			if data == nil {
				http.Error(w, "bad parameter", http.StatusBadRequest)
				return
			}
			w.Header().Set("Content-Type", "application/json")
			w.Header().Set("Content-Length", strconv.Itoa(len(data)))
			_, _ = w.Write(data) // a broken reply fails the script
		})
	}
	route("GET /orders", s.listOrders)
	route("GET /customers/{id}", getCustomer)
	route("GET /notes", func(*http.Request) []byte { return notesReply() })
	route("GET /meta", func(*http.Request) []byte { return []byte(githubProbeResult) })
	route("GET /stock/{id}", func(r *http.Request) []byte {
		wait.Sleep(r.Context(), slowCall)
		return []byte(r.PathValue("id"))
	})
	route("POST /shipments/{id}", func(r *http.Request) []byte { return []byte(r.PathValue("id")) })
	route("GET /outage", func(*http.Request) []byte { return nil })
	mux.HandleFunc("POST /chat/completions", serveModel)
	mux.HandleFunc("POST /graphql", s.serveGraphQL)
	mux.HandleFunc("POST /mcp", s.serveMCP)
	return mux
}

func (s *shop) listOrders(r *http.Request) []byte {
	limit, err := strconv.Atoi(r.URL.Query().Get("limit"))
	if err != nil || limit < 1 || limit > maxOrders {
		return nil
	}
	return s.orders(limit)
}

func (s *shop) orders(limit int) []byte {
	if list, ok := s.lists.Load(limit); ok {
		return list.([]byte)
	}
	list := listOf(limit)
	s.lists.Store(limit, list)
	return list
}

// listOf returns the first orders, as JSON.
func listOf(count int) []byte { return codec.MustMarshal(firstOrders(count)) }

func firstOrders(count int) []order {
	orders := make([]order, count)
	for i := range orders {
		orders[i] = orderByID(i + 1)
	}
	return orders
}

func getCustomer(r *http.Request) []byte {
	id, err := strconv.Atoi(r.PathValue("id"))
	if err != nil {
		return nil
	}
	if delay, err := strconv.Atoi(r.URL.Query().Get("delay")); err == nil {
		wait.Sleep(r.Context(), time.Duration(delay)*time.Millisecond)
	}
	return codec.MustMarshal(customerByID(id))
}

var notesReply = sync.OnceValue(func() []byte {
	text, _ := notes()
	return codec.MustMarshal(map[string]string{"text": text})
})

func customerByID(id int) customer {
	return customer{ID: id, Name: fmt.Sprint("Customer ", id), Email: fmt.Sprintf("customer%d@shop.example", id), Points: id * 37 % 1000}
}

func orderByID(id int) order {
	random := rand.New(rand.NewPCG(uint64(id), 0))
	statuses := []string{"paid", "shipped", "delivered", "cancelled"}
	opened := time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)
	o := order{
		ID:         id,
		CustomerID: 1 + random.IntN(100),
		Status:     statuses[random.IntN(len(statuses))],
		Currency:   "EUR",
		CreatedAt:  opened.Add(time.Duration(id) * 7 * time.Minute).Format(time.RFC3339),
	}
	for range 1 + random.IntN(3) {
		line := item{SKU: fmt.Sprintf("SKU-%04d", random.IntN(5000)), Quantity: 1 + random.IntN(4), Price: 100 + random.IntN(9900)}
		o.Items = append(o.Items, line)
		o.Total += line.Quantity * line.Price
	}
	return o
}

// ordersIn is how many orders it takes to fill size bytes of JSON.
func ordersIn(size int) int {
	count := 0
	for size > 0 {
		count++
		size -= len(codec.MustMarshal(orderByID(count))) + len(",")
	}
	return count
}
