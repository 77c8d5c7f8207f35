package rpc_test

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/fermata/fermata/protocol"
)

func manual() string {
	return strings.ReplaceAll(string(must(os.ReadFile("../../../docs/protocol.md"))), "\r\n", "\n")
}

func TestExchangesInTheManual(t *testing.T) {
	exchanges := regexp.MustCompile("(?s)```jsonc\n(.*?)```").FindAllStringSubmatch(manual(), -1)
	if len(exchanges) == 0 {
		t.Fatal("the manual has no exchanges")
	}
	for name, open := range startServer(t, t.TempDir()).transports() {
		for i, exchange := range exchanges {
			if name != "http" || !strings.Contains(exchange[1], `"method": "callback"`) {
				t.Run(fmt.Sprint(name, "/", i+1), func(t *testing.T) { play(t, open(t), exchange[1]) })
			}
		}
	}
}

func play(t *testing.T, l line, exchange string) {
	bound := placeholders{}
	for step := range strings.Lines(strings.ReplaceAll(exchange, "\n ", " ")) {
		arrow, message, _ := strings.Cut(step, " ")
		if arrow == "-->" {
			for name, value := range bound {
				message = strings.ReplaceAll(message, name, fmt.Sprint(value))
			}
			l.say(message)
			continue
		}
		hear := l.next
		if strings.Contains(message, protocol.MethodEvent) {
			hear = l.hear
		}
		if heard := hear(); !bound.match(decode(t, message), decode(t, heard)) {
			t.Fatalf("heard %s\nwant  %s", heard, message)
		}
	}
}

func decode(t *testing.T, message string) (value any) {
	if err := json.Unmarshal([]byte(message), &value); err != nil {
		t.Fatalf("%q: %v", message, err)
	}
	return value
}

// placeholders hold what each "<name>" stood for when it was first heard.
type placeholders map[string]any

// match allows got to have members that want leaves out.
func (p placeholders) match(want, got any) bool {
	switch want := want.(type) {
	case map[string]any:
		object, ok := got.(map[string]any)
		for name, member := range want {
			ok = ok && p.match(member, object[name])
		}
		return ok
	case []any:
		array, ok := got.([]any)
		return ok && slices.EqualFunc(want, array, p.match)
	case string:
		if strings.HasPrefix(want, "<") {
			if p[want] == nil {
				p[want] = got
			}
			return got != nil && p[want] == got
		}
	}
	return want == got
}

func TestManualListsEveryErrorCode(t *testing.T) {
	source, text := must(os.ReadFile("../../../protocol/error.go")), manual()
	codes := regexp.MustCompile(`Code = "(\w+)"`).FindAllSubmatch(source, -1)
	if len(codes) == 0 {
		t.Fatal("found no codes")
	}
	for _, found := range codes {
		code := protocol.Code(found[1])
		want := "`" + string(code) + "`"
		if code.Number() != -32000 {
			want = fmt.Sprintf("| %d | %s |", code.Number(), want)
		}
		if !strings.Contains(text, want) {
			t.Errorf("the manual lacks %s", want)
		}
	}
}
