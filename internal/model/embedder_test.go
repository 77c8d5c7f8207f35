package model

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/fermata/fermata/internal/outbound"
)

func TestEmbed(t *testing.T) {
	const key = "sk-very-secret"
	client := outbound.New(outbound.Options{})
	defer client.Close()
	for _, test := range []struct {
		status      int
		reply, want string
	}{
		{200, `{"data":[{"index":1,"embedding":[2]},{"index":0,"embedding":[0.5]}]}`, "[[0.5] [2]] <nil>"},
		{200, `{"data":[{"embedding":[1]},{"embedding":[2]}]}`, "[[1] [2]] <nil>"},
		{200, `{"data":[{"index":0,"embedding":[1]},{"index":0,"embedding":[2]}]}`, "one embedding for each text"},
		{200, `{"data":[{"index":0,"embedding":[1]},{"index":2,"embedding":[2]}]}`, "one embedding for each text"},
		{200, `<html>`, "check that baseUrl"},
		{401, `{"error":{"message":"bad key ` + key + `"}}`, "401"},
	} {
		vendor := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			got := fmt.Sprintln(r.Method, r.URL, r.Header.Get("Authorization"), string(body))
			if got != "POST /v1/embeddings Bearer "+key+` {"input":["a","b"],"model":"small"}`+"\n" {
				t.Errorf("the vendor got %s", got)
			}
			w.WriteHeader(test.status)
			fmt.Fprint(w, test.reply)
		}))
		embedder, err := NewEmbedder(Options{BaseURL: vendor.URL + "/v1/", APIKey: key, Model: "small", Client: client})
		if err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(embedder.Embed(t.Context(), []string{"a", "b"})); !strings.Contains(got, test.want) || strings.Contains(got, key) {
			t.Errorf("%s gave %s, want %s", test.reply, got, test.want)
		}
		vendor.Close()
	}
}

func TestBadOptionsAreNamed(t *testing.T) {
	for want, options := range map[string]Options{"baseUrl": {BaseURL: "localhost:11434", Model: "small"}, "model": {}} {
		if _, err := NewEmbedder(options); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%+v gave %v", options, err)
		}
	}
}
