package edit

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fermata/fermata/internal/config"
	"github.com/fermata/fermata/protocol"
)

func TestAScriptJoinsItsSourceInAnyLayout(t *testing.T) {
	for name, text := range map[string]string{
		"none.yaml":  "# mine\n",
		"empty.yaml": "# mine\nsources:\n  desk:\n    scripts: {}\n    approval: always\n",
		"wide.yaml":  "# mine\r\nsources:\r\n    desk:\r\n        scripts:\r\n            old: {file: old.js, description: Old.}\r\nlog: {level: warn}\r\n",
		"c.jsonc":    `{"sources": {"desk": {"scripts": {"old": {"file": "old.js", "description": "Old."}}}}} // mine` + "\n",
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), name)
			if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
			sources, err := OpenSources(path)
			if err != nil {
				t.Fatal(err)
			}
			script := &protocol.SavedScript{
				Name: "desk.new", Code: "return 1", Description: "Says: \"hi\"\n# twice, for ${PATH}, $${PATH} or ${1",
				Allow: []protocol.Right{{Tool: "shop.get*"}, {Tool: "shop.refund", When: `args.memo == "a: ${PATH}"`}},
			}
			if _, err := sources.AddScript(script); err != nil {
				t.Fatal(err)
			}
			loaded, err := config.Load(path)
			if err != nil {
				t.Fatal(err)
			}
			got := loaded.Sources["desk"].Scripts["new"]
			code, _ := os.ReadFile(got.File)
			after, _ := os.ReadFile(path)
			if string(code) != script.Code || got.Description != script.Description || fmt.Sprint(got.Rights()) != fmt.Sprint(script.Allow) || !strings.Contains(string(after), " mine") {
				t.Errorf("it reads back as %+v, with the code %q, from:\n%s", got, code, after)
			}
		})
	}
}
