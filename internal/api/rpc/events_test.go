package rpc_test

import (
	"strings"
	"testing"
)

func TestLiveClientHearsWhyItsAnswerWasRefused(t *testing.T) {
	l := startServer(t, t.TempDir()).overStream(t)
	l.say(request("execute", `{"code":"await atp.approval.request('Ship it?')","services":{"hasApproval":true}}`))
	expect(t, l.next(), `"method":"callback"`)
	l.say(`{"jsonrpc":"2.0","id":1,"result":true}`)
	heard := l.hear()
	if strings.Contains(heard, `"type":"paused"`) {
		heard = l.hear()
	}
	expect(t, heard, `"type":"callback.refused"`)
	expect(t, heard, `needs the boolean field approved`)
	expect(t, l.next(), `"status":"paused"`)
}

func TestConnectionGetsOnlyTheEventsThatItSelected(t *testing.T) {
	l := startServer(t, t.TempDir()).overWebSocket(t)
	l.say(request("events.select", `{"types":["logs"]}`))
	expect(t, l.hear(), "INVALID_PARAMS")
	l.say(`{"jsonrpc":"2.0","method":"events.select","params":{"types":["progress"]}}`)
	l.say(request("execute", `{"code":"console.log(1); atp.progress.report('half', 0.5); console.log(2)"}`))
	for _, want := range []string{`"type":"started"`, `"type":"progress"`, `"status":"success"`} {
		expect(t, l.hear(), want)
	}
}
