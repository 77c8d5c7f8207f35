package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"

	"github.com/evanw/esbuild/pkg/api"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/protocol"
)

var (
	atp        = &contender{name: "atp", title: "ATP", peer: true, pauses: anyNumber, openAPI: true, start: startATP}
	cloudflare = &contender{name: "cloudflare", title: "Cloudflare", peer: true, start: startCloudflare}
	executor   = &contender{name: "executor", title: "Executor", peer: true, start: startExecutor}
)

// installPeer installs a peer's folder and notes the version of its main package.
func (l *lab) installPeer(folder, pkg string) {
	l.install(folder)
	l.noteVersion(pkg, "node", "--print", fmt.Sprintf("require('./%s/node_modules/%s/package.json').version", folder, pkg))
}

// serveWithNode starts the server.js of a peer's folder, whose first argument is the shop's URL.
func (l *lab) serveWithNode(folder, pkg string, args ...string) (url string) {
	l.installPeer(folder, pkg)
	l.noteVersion("Node.js", "node", "--version")
	cmd := l.command(l.ctx, "node", append([]string{"--no-node-snapshot", folder + "/server.js", l.shop.URL}, args...)...)
	cmd.Env = append(os.Environ(), "NODE_ENV=production", "ATP_JWT_SECRET="+secret, "NODE_EXTRA_CA_CERTS="+l.certificate())
	url, _ = l.serve(cmd, regexp.MustCompile(`listening on port (\d+)`))
	return url
}

func startATP(l *lab, documents map[string]string) runner {
	return atpRunner(l, l.serveWithNode("bench/peers/atp", "@mondaydotcomorg/atp-server", string(codec.MustMarshal(documents))))
}

func startExecutor(l *lab, _ map[string]string) runner {
	return postingRunner(l.serveWithNode("bench/peers/executor", "@executor-js/runtime-quickjs"))
}

// atpRunner opens a session. ATP's own server ignores the key.
func atpRunner(l *lab, url string) runner {
	var session struct {
		ClientID string `json:"clientId"`
		Token    string `json:"token"`
	}
	check(post(l.ctx, url+"/api/init", map[string]string{"X-API-Key": secret}, map[string]any{"services": services}, &session))
	header := map[string]string{"X-Client-ID": session.ClientID, "Authorization": "Bearer " + session.Token}
	return func(ctx context.Context, code string) (json.RawMessage, error) {
		route, body := "/api/execute", map[string]any{"code": code, "config": map[string]any{"clientServices": services}}
		for {
			var reply struct {
				ID       string            `json:"executionId"`
				Status   string            `json:"status"`
				Result   json.RawMessage   `json:"result"`
				Error    json.RawMessage   `json:"error"`
				Callback protocol.Callback `json:"needsCallback"`
			}
			if err := post(ctx, url+route, header, body, &reply); err != nil {
				return nil, err
			}
			if reply.Status == "completed" {
				return reply.Result, nil
			}
			if reply.Status != "paused" {
				return nil, fmt.Errorf("status %s: %s", reply.Status, reply.Error)
			}
			result, err := answer(reply.Callback)
			if err != nil {
				return nil, err
			}
			route, body = "/api/resume/"+reply.ID, map[string]any{"result": result}
		}
	}
}

func startCloudflare(l *lab, _ map[string]string) runner {
	const folder = "bench/peers/cloudflare"
	workerd := l.path(folder + "/node_modules/.bin/workerd")
	l.installPeer(folder, "@cloudflare/codemode")
	l.noteVersion("", workerd, "--version")
	bundle := api.Build(api.BuildOptions{
		EntryPoints: []string{l.path(folder + "/worker.js")},
		Outfile:     filepath.Join(l.scratch, "worker.js"),
		External:    []string{"cloudflare:*"},
		Format:      api.FormatESModule,
		Bundle:      true,
		Write:       true,
	})
	if len(bundle.Errors) > 0 {
		failf("bundling worker.js: %s", bundle.Errors[0].Text)
	}
	url, _ := l.serve(l.command(l.ctx, workerd, "serve", folder+"/config.capnp", "--experimental", "--multithreaded",
		"--import-path", l.scratch, "--external-addr", "shop="+l.shop.Listener.Addr().String(), "--control-fd", "1",
	), regexp.MustCompile(`"port":(\d+)`))
	return postingRunner(url)
}

// postingRunner reaches a peer that is a library, through the small server in its folder.
func postingRunner(url string) runner {
	return func(ctx context.Context, code string) (json.RawMessage, error) {
		var reply struct {
			Result json.RawMessage `json:"result"`
			Error  string          `json:"error"`
		}
		if err := post(ctx, url, nil, map[string]string{"code": code}, &reply); err != nil {
			return nil, err
		}
		if reply.Error != "" {
			return nil, errors.New(reply.Error)
		}
		return reply.Result, nil
	}
}
