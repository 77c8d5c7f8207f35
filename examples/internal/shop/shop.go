// Package shop is the sample API that the examples call.
package shop

import (
	_ "embed"
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"sync"
)

//go:embed shop.yaml
var shopDocument []byte

type order struct {
	ID       int     `json:"id"`
	Item     string  `json:"item"`
	Total    float64 `json:"total"`
	Message  string  `json:"message"`
	Refunded bool    `json:"refunded"`
}

// A Shop is an ordinary HTTP API, which knows nothing of Fermata.
type Shop struct {
	mu     sync.Mutex
	orders []order
}

// New returns a shop with four orders.
func New() *Shop {
	return &Shop{orders: []order{
		{ID: 101, Item: "teapot", Total: 34.5, Message: "The spout was cracked when I opened the box."},
		{ID: 102, Item: "wool socks", Total: 12, Message: "Warmest I have ever owned. Thank you!"},
		{ID: 103, Item: "desk lamp", Total: 58, Message: "Three weeks on and it still has not arrived."},
		{ID: 104, Item: "notebook", Total: 7.25, Message: "Does this come with squared paper too?"},
	}}
}

// Handler serves the API, and its description at /openapi.yaml.
func (s *Shop) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /openapi.yaml", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(shopDocument) })
	mux.HandleFunc("GET /orders", s.list)
	mux.HandleFunc("POST /orders/{id}/refund", s.refund)
	return mux
}

func (s *Shop) list(w http.ResponseWriter, _ *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	reply(w, s.orders)
}

func (s *Shop) refund(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch i := slices.IndexFunc(s.orders, func(o order) bool { return strconv.Itoa(o.ID) == r.PathValue("id") }); {
	case i < 0:
		http.Error(w, "no such order", http.StatusNotFound)
	case s.orders[i].Refunded:
		http.Error(w, "already refunded", http.StatusConflict)
	default:
		s.orders[i].Refunded = true
		reply(w, s.orders[i])
	}
}

// PaidBack sums the refunds so far.
func (s *Shop) PaidBack() (total float64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, o := range s.orders {
		if o.Refunded {
			total += o.Total
		}
	}
	return total
}

func reply(w http.ResponseWriter, value any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(value) // fails only if the caller has gone
}
