//go:build unix && interop

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestClaudeDesktopsFileDrivesRealServers(t *testing.T) {
	t.Parallel()
	servers, err := filepath.Abs("../interop/node_modules/@modelcontextprotocol")
	if err != nil {
		t.Fatal(err)
	}
	site, notes := newSite(t), t.TempDir()
	site.write("claude_desktop_config.json", fmt.Sprintf(`{
  "globalShortcut": "",
  "mcpServers": {
    "My Files": {"command": "node", "args": ["%[1]s/server-filesystem/dist/index.js", %[2]q]},
    "memory.local": {"command": "node", "args": ["%[1]s/server-memory/dist/index.js"], "env": {"MEMORY_FILE_PATH": "%[2]s/graph.jsonl"}},
    "fermata": {"command": "fermata", "args": ["mcp"]}
  },
  "preferences": {"menuBarEnabled": false}
}`, servers, notes))
	cmd := site.command("serve", "--listen", "127.0.0.1:0", "--config", "claude_desktop_config.json")
	cmd.Env = append(cmd.Env, "PATH="+os.Getenv("PATH"))
	p := start(t, cmd)
	srv := &server{process: p, url: p.output.await(t, `fermata listening on (\S+)\n`)[1]}

	write := expectPause(t, srv.execute(fmt.Sprintf(`
		const path = %q
		await api["My Files"].write_file({path, content: "Ada likes tea"})
		const {content} = await api["My Files"].read_text_file({path})
		await api.memoryLocal.create_entities({entities: [{name: "Ada", entityType: "person", observations: [content]}]})
		const {entities} = await api.memoryLocal.search_nodes({query: "tea"})
		return [Object.keys(api).length, entities[0].observations]`, filepath.Join(notes, "ada.txt"))), 1)[0]
	remember := expectPause(t, srv.answer(write, true), 1)[0]

	srv.signal(syscall.SIGHUP)
	srv.output.await(t, `reloaded the sources`)
	expectResult(t, srv.answer(remember, true), `[2,["Ada likes tea"]]`)
	if starts := strings.Count(srv.output.String(), "a source is ready"); starts != 2 {
		t.Errorf("%d servers were started, want each of two once", starts)
	}
	if graph := readFile(t, filepath.Join(notes, "graph.jsonl")); strings.Count(graph, "Ada likes tea") != 1 {
		t.Errorf("the graph is %s", graph)
	}
}
