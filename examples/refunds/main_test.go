package main

import (
	"encoding/json"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
)

func expectOutput(t *testing.T, input string, wants ...string) {
	t.Helper()
	var out strings.Builder
	if err := run(t.Context(), strings.NewReader(input), &out); err != nil {
		t.Fatalf("%v\n%s", err, &out)
	}
	for _, want := range wants {
		if !strings.Contains(out.String(), want) {
			t.Errorf("the output lacks %q:\n%s", want, &out)
		}
	}
}

func TestOnlyApprovedOrdersAreRefunded(t *testing.T) {
	t.Setenv("OPENAI_MODEL", "")
	for name, test := range map[string]struct{ input, result, paid string }{
		"both":         {"YES\r\n", `{"refunded":[101,103],"kept":[]}`, "$92.50"},
		"the second":   {"2\n", `{"refunded":[103],"kept":[101]}`, "$58.00"},
		"no newline":   {"1", `{"refunded":[101],"kept":[103]}`, "$34.50"},
		"no":           {"n\n", `{"refunded":[],"kept":[101,103]}`, "$0.00"},
		"closed input": {"", `{"refunded":[],"kept":[101,103]}`, "$0.00"},
	} {
		t.Run(name, func(t *testing.T) {
			expectOutput(t, test.input, "keyword rules, not a model", "shop.refundOrder", test.result, test.paid)
		})
	}
}

func TestTheReadmeShowsThePlan(t *testing.T) {
	t.Setenv("OPENAI_MODEL", "")
	readme, err := os.ReadFile("../../README.md")
	_, block, found := strings.Cut(string(readme), "```text\n")
	if err != nil || !found {
		t.Fatalf("the README shows no output: %v", err)
	}
	block, _, _ = strings.Cut(block, "\n```")
	expectOutput(t, "y\n", block)
}

func TestConfiguredModelClassifies(t *testing.T) {
	model := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request struct {
			Model    string
			Messages []struct{ Content string }
		}
		if err := json.NewDecoder(r.Body).Decode(&request); err != nil || request.Model != "tiny" || r.URL.Path != "/v1/chat/completions" {
			http.Error(w, "unexpected request", http.StatusBadRequest)
			return
		}
		label := "praise"
		if strings.Contains(request.Messages[1].Content, "squared paper") {
			label = "Damaged." // which the rules would not say
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(map[string]any{"choices": []any{map[string]any{"message": map[string]string{"content": label}}}})
	}))
	defer model.Close()
	t.Setenv("OPENAI_MODEL", "tiny")
	t.Setenv("OPENAI_BASE_URL", model.URL+"/v1")
	t.Setenv("OPENAI_API_KEY", "test")
	expectOutput(t, "y\n", "the model tiny", `{"refunded":[104],"kept":[]}`, "$7.25")
}

func TestThePlanIsAllThatIsAsked(t *testing.T) {
	t.Setenv("OPENAI_MODEL", "")
	var logged strings.Builder
	log.SetOutput(&logged) // where the default slog logger writes
	defer log.SetOutput(os.Stderr)
	expectOutput(t, "y\n", `  2  shop.refundOrder {"id":103,"reason":"desk lamp: missing"}`+"\nApprove?", "approve] \norder 101")
	if logged.Len() > 0 {
		t.Errorf("the server logged:\n%s", &logged)
	}
}
