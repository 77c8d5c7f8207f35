//go:build unix

package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/fermata/fermata/protocol"
)

func TestStdioCallsBackAndDrains(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	cmd, stdout := site.command("serve", "--stdio"), newTranscript()
	cmd.Stdout = stdout
	stdin, err := cmd.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	p := start(t, cmd)

	fmt.Fprintf(stdin, "%s", rpcRequest(1, protocol.MethodExecute, protocol.ExecutionConfig{Code: refundScript, Services: &protocol.ClientServices{HasApproval: true}}))
	var callback struct{ ID json.RawMessage }
	if err := json.Unmarshal([]byte(stdout.await(t, `.*"method":"callback".*\n`)[0]), &callback); err != nil {
		t.Fatal(err)
	}
	fmt.Fprintf(stdin, `{"jsonrpc":"2.0","id":%s,"result":{"approved":true}}`+"\n", callback.ID)
	stdout.await(t, `"status":"success","result":25`)
	site.shop.expect(t, refundRequests...)

	p.signal(syscall.SIGTERM) // with its input still open
	p.expectExit(0)
	for line := range strings.Lines(stdout.String()) {
		if !json.Valid([]byte(line)) {
			t.Errorf("standard output holds more than JSON-RPC: %q", line)
		}
	}
}

func TestStdioRepliesAfterItsInputEnds(t *testing.T) {
	t.Parallel()
	cmd := newSite(t).command("serve", "--stdio")
	cmd.Stdin = bytes.NewReader(rpcRequest(1, protocol.MethodExecute, protocol.ExecutionConfig{Code: `return (await api.shop.getOrder({id: 1})).total`}))
	p := start(t, cmd)
	p.expectExit(0)
	if !strings.Contains(p.output.String(), `"result":25`) {
		t.Error("there was no reply")
	}
}
