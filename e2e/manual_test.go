//go:build unix

package e2e

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/fermata/fermata/client"
	"github.com/fermata/fermata/internal/testkit/manual"
	"github.com/fermata/fermata/protocol"
)

var (
	fencedBlock = regexp.MustCompile("(?ms)^```(\\w+)\n(.*?)^```")
	namedFile   = regexp.MustCompile(`^(?:#|//) (\S+\.\w+)\n`)
	upstreamURL = regexp.MustCompile(`https://\w+\.example`)
	shortID     = regexp.MustCompile(`\b(ex|cb|pl)_\d\b`)
)

// A reader follows a page of the manual. It saves each block that begins with a file's name,
// and runs the commands of each console block. What the page shows must be among their
// output, in order; "…" stands for any text, and ex_1 or cb_1 for one id throughout.
type reader struct {
	*site
	ids    map[string]string
	server *server
}

// follow takes the text of a page, or of one section.
func follow(t *testing.T, page string) *reader {
	r := &reader{site: newSite(t), ids: map[string]string{}}
	r.write("shop.yaml", shopDocument)
	r.write("helpdesk.yaml", shopDocument)
	for _, block := range fencedBlock.FindAllStringSubmatch(page, -1) {
		text := upstreamURL.ReplaceAllString(block[2], r.shop.URL)
		if file := namedFile.FindStringSubmatch(text); file != nil {
			r.write(file[1], text)
		}
		if block[1] != "console" {
			continue
		}
		for _, step := range strings.Split("\n"+strings.ReplaceAll(text, "\\\n", ""), "\n$ ")[1:] {
			command, shown, _ := strings.Cut(step, "\n")
			r.expect(command, r.enter(command), shown)
		}
	}
	return r
}

func (r *reader) shell(line string) *exec.Cmd {
	cmd := r.command()
	cmd.Path, cmd.Args = "/bin/sh", []string{"sh", "-c", line}
	cmd.Env = append(cmd.Env, r.asHome()...)
	cmd.Env = append(cmd.Env, "PATH="+filepath.Dir(binary())+":/usr/bin:/bin", "SHOP_TOKEN="+shopToken, "HELPDESK_TOKEN="+shopToken)
	return cmd
}

func (r *reader) enter(command string) string {
	if command == "fermata serve &" {
		p := start(r.t, r.shell("exec fermata serve --listen 127.0.0.1:0"))
		r.server = &server{process: p, url: p.output.await(r.t, `fermata listening on (\S+)\n`)[1]}
		return ""
	}
	if arguments, ok := strings.CutPrefix(command, "curl "); ok {
		return r.curl(strings.Split(r.enter(`printf '%s\n' `+arguments), "\n"))
	}
	p := start(r.t, r.shell(shortID.ReplaceAllStringFunc(command, func(id string) string { return r.ids[id] })))
	receive(r.t, p.exited, command)
	return p.output.String()
}

// curl stands in for `curl URL -H HEADER -d BODY`, since the tests need only Go.
func (r *reader) curl(args []string) string {
	path, local := strings.CutPrefix(args[0], "http://127.0.0.1:7070")
	request, err := http.NewRequestWithContext(r.t.Context(), http.MethodPost, r.server.url+path, strings.NewReader(args[4]))
	if err != nil || !local || args[1] != "-H" || args[3] != "-d" {
		r.t.Fatalf("curl %q: %v", args, err)
	}
	name, value, _ := strings.Cut(args[2], ": ")
	request.Header.Set(name, value)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		r.t.Fatal(err)
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body) // one cut short will not match
	return string(body)
}

func (r *reader) expect(command, output, shown string) {
	lines := strings.Split(output, "\n")
	for want := range strings.Lines(shown) {
		i := slices.IndexFunc(lines, func(line string) bool { return r.matches(want, line) })
		if i < 0 {
			r.t.Fatalf("$ %s\n%s\nlacks, in its place: %s", command, output, want)
		}
		lines = lines[i+1:]
	}
}

func (r *reader) matches(want, line string) bool {
	squeeze := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	var fresh []string
	pattern := shortID.ReplaceAllStringFunc(regexp.QuoteMeta(squeeze(want)), func(id string) string {
		if known, ok := r.ids[id]; ok {
			return known
		}
		fresh = append(fresh, id)
		return "(" + id[:3] + `\w+)`
	})
	match := regexp.MustCompile("^" + strings.ReplaceAll(pattern, "…", ".*") + "$").FindStringSubmatch(squeeze(line))
	for i := 1; i < len(match); i++ {
		r.ids[fresh[i-1]] = match[i]
	}
	return match != nil
}

func refunds(amount int, ids ...int) (requests []string) {
	for _, id := range ids {
		requests = append(requests, fmt.Sprintf(`POST /refunds {"id":%d,"amount":%d}`, id, amount))
	}
	return requests
}

func TestReadmesFirstUse(t *testing.T) {
	t.Parallel()
	follow(t, readFile(t, "../README.md")).shop.expectWrites(t, refunds(25, 7, 9))
}

func TestTutorialPage(t *testing.T) {
	t.Parallel()
	follow(t, manual.Read(t, "tutorial.md")).shop.expect(t, slices.Concat([]string{"GET /orders/7"}, refunds(25, 7), refunds(5, 1, 3), []string{"GET /orders/8"})...)
}

func TestReadmesFirstCommand(t *testing.T) {
	t.Parallel()
	binary() // which fills the build cache
	command, _, _ := strings.Cut(fencedBlock.FindStringSubmatch(readFile(t, "../README.md"))[2], "\n")
	cmd := exec.Command("/bin/sh", "-c", "OPENAI_MODEL= "+command)
	cmd.Dir, cmd.Stdin = "..", strings.NewReader("y\n")
	if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), "The shop paid back $92.50") {
		t.Errorf("%s: %v\n%s", command, err, out)
	}
}

func TestReadmeListsEveryPage(t *testing.T) {
	readme := readFile(t, "../README.md")
	for _, page := range manualPages(t) {
		if !strings.Contains(readme, "]("+strings.TrimPrefix(page, "../")+") |") {
			t.Errorf("the README's table lacks %s", page)
		}
	}
}

func TestPolicyPage(t *testing.T) {
	t.Parallel()
	follow(t, manual.Read(t, "policy.md")).shop.expect(t, slices.Concat(refunds(20, 1), refunds(150, 5), refunds(120, 5), refunds(180, 5), []string{"GET /orders/9"})...)
}

func TestSavedScriptsPage(t *testing.T) {
	t.Parallel()
	follow(t, manual.Read(t, "sources.md#Saved scripts")).shop.expect(t, "GET /orders/7", refunds(25, 7)[0])
}

func TestUnattendedPage(t *testing.T) {
	t.Parallel()
	restock := `POST /notes {"text":"Restock"}`
	follow(t, manual.Read(t, "unattended.md")).shop.expectWrites(t, append(refunds(15, 7), restock, restock))
}

func TestAuditPage(t *testing.T) {
	t.Parallel()
	r := follow(t, manual.Read(t, "operations.md#Audit trail"))
	if trail := readFile(t, filepath.Join(r.dir, "audit.jsonl")); strings.Count(trail, `"executionId":"`+r.ids["ex_1"]) != 9 || strings.Contains(trail, "Bearer") {
		t.Errorf("want the timeline's 9 events and no secret, got:\n%s", trail)
	}
}

func TestConceptsPage(t *testing.T) {
	t.Parallel()
	r := follow(t, manual.Read(t, "concepts.md"))
	r.shop.expect(t, slices.Concat(refunds(500, 2), refunds(5, 4), refunds(10, 5, 6))...)

	r.enter("fermata serve &")
	racing := r.server.execute(readFile(t, filepath.Join(r.dir, "deadline.js")))
	expectResult(t, r.server.awaitEnd(racing.ID), `"nobody came"`)
}

func TestScriptsPage(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	c, err := client.New(site.serve().url, client.Options{APIKey: apiKey, LLM: classifyComplaint, Embedding: embedDamage, Approval: approveAllButOrder7})
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	wants := []string{`{"refunded":1}`, `"kept"`, `["shop.refund",true]`, `true`, `1`}
	text, _, _ := strings.Cut(manual.Read(t, "scripts.md"), "## Declarations") // whose blocks are not scripts
	scripts := fencedBlock.FindAllStringSubmatch(text, -1)
	if len(scripts) != len(wants) {
		t.Fatalf("the page has %d scripts, and this test knows %d", len(scripts), len(wants))
	}
	for i, script := range scripts {
		x, err := c.Execute(t.Context(), script[2], nil)
		if err != nil {
			t.Fatal(err)
		}
		expectResult(t, x, wants[i])
	}
	site.shop.expect(t, "GET /orders?status=complained", `POST /refunds {"id":1}`)
}

func classifyComplaint(_ context.Context, _ string, request protocol.LLMRequest) (any, error) {
	if strings.Contains(*request.Text, "broken") {
		return "refund", nil
	}
	return "keep", nil
}

func embedDamage(_ context.Context, text string) ([]float64, error) {
	if strings.Contains(text, "invoice") {
		return []float64{0, 1}, nil
	}
	return []float64{1, 0}, nil
}

func approveAllButOrder7(_ context.Context, request protocol.ApprovalRequest) (protocol.Approval, error) {
	about := string(request.Context)
	return protocol.Approval{Approved: !strings.Contains(about, `"id":7`) && !strings.Contains(about, "invoice")}, nil
}
