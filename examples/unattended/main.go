// Unattended runs two saved scripts with nobody there. It needs no keys and no network:
//
//	go run ./examples/unattended
//
// It starts the sample shop, and a server with the fermata.yaml beside this file. It then plays a
// helpdesk that posts complaints to the hook of triage.ts, and brings the tick of nightly.ts forward.
package main

import (
	"context"
	"crypto/rand"
	"embed"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/fermata/fermata/client"
	"github.com/fermata/fermata/examples/internal/shop"
	"github.com/fermata/fermata/protocol"
	"github.com/fermata/fermata/server"
)

//go:embed fermata.yaml nightly.ts triage.ts
var files embed.FS

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "unattended:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, out io.Writer) (err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	api := httptest.NewServer(shop.New().Handler())
	defer api.Close()

	dir, err := os.MkdirTemp("", "fermata-unattended-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	secret := "whsec_" + base64.StdEncoding.EncodeToString([]byte(rand.Text()))
	config, err := configure(dir, "SHOP_URL="+api.URL+"\nHOOK_SECRET='"+secret+"'\n")
	if err != nil {
		return err
	}
	srv, err := server.New(config)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, srv.Shutdown(context.Background())) }()
	web := httptest.NewServer(srv.Handler())
	defer web.Close()
	c := srv.Connect(client.Options{})
	defer c.Close()

	for _, order := range []int{101, 101, 102, 103} { // the first is delivered twice
		reply, err := deliver(ctx, web.URL+"/hooks/desk.triage", secret, order)
		if err != nil {
			return err
		}
		outcome := "a redelivery, which starts nothing"
		if !reply.Duplicate {
			if outcome, err = outcomeOf(ctx, c, reply.ExecutionID); err != nil {
				return err
			}
		}
		fmt.Fprintf(out, "desk.triage, order %d: %s\n", order, outcome)
	}

	// Nobody waits for 3 a.m. in an example.
	config.Sources["desk"].Scripts["nightly"].Schedule.Cron = "@every 1s"
	if err := srv.Reload(config); err != nil {
		return err
	}
	report, err := awaitRun(ctx, c, "desk.nightly")
	if err == nil {
		fmt.Fprintf(out, "desk.nightly: %s\n", report)
	}
	return err
}

// configure copies the config and its scripts to dir, and reads them as `fermata serve` would.
func configure(dir, env string) (server.Config, error) {
	if err := errors.Join(os.CopyFS(dir, files), os.WriteFile(filepath.Join(dir, ".env"), []byte(env), 0o600)); err != nil {
		return server.Config{}, err
	}
	config, err := server.LoadConfig(filepath.Join(dir, "fermata.yaml"))
	config.DataDir = filepath.Join(dir, "data")
	config.Logger = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))
	return config, err
}

type accepted struct {
	ExecutionID string `json:"executionId"`
	Duplicate   bool   `json:"duplicate"`
}

// deliver posts a complaint as any sender of Standard Webhooks would.
func deliver(ctx context.Context, url, secret string, order int) (reply accepted, err error) {
	id, now, body := fmt.Sprint("complaint_", order), time.Now(), fmt.Sprintf(`{"order": %d}`, order)
	signer, err := webhooks.NewWebhook(secret)
	if err != nil {
		return reply, err
	}
	signature, err := signer.Sign(id, now, []byte(body))
	if err != nil {
		return reply, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(body))
	if err != nil {
		return reply, err
	}
	request.Header = http.Header{"Webhook-Id": {id}, "Webhook-Timestamp": {strconv.FormatInt(now.Unix(), 10)}, "Webhook-Signature": {signature}}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return reply, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusAccepted {
		return reply, fmt.Errorf("the hook answered %s", response.Status)
	}
	err = json.NewDecoder(response.Body).Decode(&reply)
	return reply, err
}

// outcomeOf waits for an execution's end, or its first pause.
func outcomeOf(ctx context.Context, c *client.Client, id string) (string, error) {
	x, err := c.Resume(ctx, id)
	switch {
	case err != nil:
		return "", err
	case x.Status == protocol.StatusPaused:
		return "waits for a person, as the script's rights do not cover this refund", nil
	case x.Status != protocol.StatusSuccess:
		return "", fmt.Errorf("the script's status is %s: %s", x.Status, x.Error)
	}
	return string(x.Result), nil
}

func awaitRun(ctx context.Context, c *client.Client, name string) (string, error) {
	for ; ; time.Sleep(100 * time.Millisecond) {
		list, err := c.ListScripts(ctx, protocol.ListScriptsParams{Name: name})
		if err != nil {
			return "", err
		}
		if last := list.Scripts[0].LastRun; last != nil {
			return outcomeOf(ctx, c, last.ID)
		}
	}
}
