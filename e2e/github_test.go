//go:build unix && interop

package e2e

import (
	"fmt"
	"path/filepath"
	"testing"
)

func TestGitHubsOwnDescription(t *testing.T) {
	description, err := filepath.Abs("../interop/node_modules/@octokit/openapi/generated/api.github.com.json")
	if err != nil {
		t.Fatal(err)
	}
	site := newSite(t)
	site.write("fermata.yaml", fmt.Sprintf("sources: {github: {openapi: %q, baseUrl: %q, auth: {bearer: %s}}}", description, site.shop.URL, shopToken))
	srv := site.serve()

	approval := expectPause(t, srv.execute(`
		const where = {owner: "octo", repo: "hello"}
		const repo = await api.github.reposGet(where)
		await api.github.issuesListForRepo({...where, state: "open", per_page: 5})
		const issue = await api.github.issuesCreate({...where, title: "Hello"})
		return [Object.keys(api.github).length, repo.path, issue.title]`), 1)[0]
	expectResult(t, srv.answer(approval, true), `[1234,"/repos/octo/hello","Hello"]`)
	site.shop.expect(t,
		`GET /repos/octo/hello`,
		`GET /repos/octo/hello/issues?state=open&per_page=5`,
		`POST /repos/octo/hello/issues {"title":"Hello"}`)
}
