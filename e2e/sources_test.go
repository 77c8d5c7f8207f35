//go:build unix

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestHangupReloadsAroundExecutions(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	srv := site.serve()
	held := site.shop.hold("POST /notes")
	inFlight := srv.launch(`return (await api.trusted.addNote({text: "kept"})).text`)
	site.shop.requests.await(t, "POST /notes")
	approvals := expectPause(t, srv.execute(`
		return Promise.all([1, 500].map(amount => api.shop.refund({amount}).then(() => "paid", error => error.code)))`), 2)

	site.write("fermata.yaml", "sources: {shop: {opnapi: x}}")
	srv.signal(syscall.SIGHUP)
	srv.output.await(t, `the old one stays.*did you mean`)
	expectResult(t, srv.execute(`return Object.keys(api)`), `["shop","trusted"]`)

	site.write("fermata.yaml", strings.Replace(site.shop.config(), "trusted:", "renamed:", 1)+"policy: {rules: {action: block, when: args.amount > 100, tool: refund}}")
	srv.signal(syscall.SIGHUP)
	srv.output.await(t, `reloaded the sources`)
	expectResult(t, srv.execute(`return Object.keys(api)`), `["renamed","shop"]`)

	close(held.release)
	expectResult(t, srv.awaitEnd(inFlight.ID), `"kept"`)
	srv.answer(approvals[1], true)
	expectResult(t, srv.answer(approvals[0], true), `["paid","BLOCKED"]`)
	site.shop.expect(t, `POST /notes {"text":"kept"}`, `POST /refunds {"amount":1}`)
}

func TestDownSourceComesBack(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	site.write("late.yaml", "not yet")
	site.write("fermata.yaml", site.shop.config()+fmt.Sprintf("  late: {openapi: late.yaml, baseUrl: %q, auth: {bearer: %s}}\n", site.shop.URL, shopToken))
	srv := site.serve()
	const script = `try { return (await api.late.getOrder({id: 1})).total } catch (error) { return error.code }`
	expectResult(t, srv.execute(script), `"TOOL_UNREACHABLE"`)
	srv.output.await(t, `a source is down.* source=late`)
	start(t, site.command("tools")).output.await(t, `late +down +0 +\S`)

	site.write("late.yaml", shopDocument)
	srv.output.await(t, `a source is ready.* source=late`)
	expectResult(t, srv.execute(script), `25`)
}

func TestFermataNeverStartsItselfWithoutEnd(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	// The wrapper hides what it runs. Its count ends the descent, should the guard fail.
	site.write("wrapper", fmt.Sprintf(`echo >> starts; [ "$(wc -l < starts)" -lt 4 ] && FERMATA_DATA=data %q doctor >&2`, binary()))
	site.write("fermata.yaml", `{"mcpServers": {"me": {"command": "/bin/sh", "args": ["wrapper"]}}}`)
	doctor := start(t, site.command("doctor"))
	doctor.expectExit(1)
	doctor.output.await(t, `was started from the same config`)
	if starts, err := os.ReadFile(filepath.Join(site.dir, "starts")); err != nil || len(starts) > 2 {
		t.Errorf("the wrapper ran %d times: %v", len(starts), err)
	}
}
