//go:build interop

package rpc_test

import (
	"bytes"
	"os/exec"
	"testing"
)

func TestOpenRPCsOwnParserAcceptsTheDocument(t *testing.T) {
	cmd := exec.CommandContext(t.Context(), "node", "-e", `
		require("@open-rpc/schema-utils-js").parseOpenRPCDocument(JSON.parse(require("fs").readFileSync(0, "utf8")))
			.then(document => console.log(document.methods[0].result.schema.type))`)
	cmd.Dir, cmd.Stdin = "../../../interop", bytes.NewReader(startServer(t, t.TempDir()).result(t, "rpc.discover", "{}"))
	if out, err := cmd.CombinedOutput(); err != nil || string(out) != "object\n" {
		t.Errorf("%v\n%s", err, out)
	}
}
