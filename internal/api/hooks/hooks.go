// Package hooks serves POST /hooks/SOURCE.NAME, which starts a saved script for whoever has its secret.
//
// The package checks signatures and translates. Starting a delivery only once is for [trigger].
package hooks

import (
	"bytes"
	"io"
	"mime"
	"net/http"
	"net/url"

	"github.com/fermata/fermata/internal/api/httpapi"
	"github.com/fermata/fermata/internal/auth"
	"github.com/fermata/fermata/internal/budget"
	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/source/scripts/trigger"
	"github.com/fermata/fermata/protocol"
)

// maxBody is small, since all of it is read before its sender is known.
const maxBody = 5 << 20

// Mount adds the route.
func Mount(mux *http.ServeMux, gate *httpapi.Gate, triggers *trigger.Triggers) {
	mux.HandleFunc(protocol.HooksPath+"{script}", func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPost {
			w.Header().Set("Allow", http.MethodPost)
			http.Error(w, "A hook takes only POST.", http.StatusMethodNotAllowed)
			return
		}
		d := &delivery{gate: gate, triggers: triggers, script: r.PathValue("script"), read: http.NoBody}
		defer func() { _ = d.read.Close() }()
		gate.Handler(httpapi.Route{Identify: d.identify, Serve: d.serve, Refuse: httpapi.RefuseInJSON, MaxBody: maxBody}).ServeHTTP(w, r)
	})
}

// A delivery is one request.
type delivery struct {
	gate     *httpapi.Gate
	triggers *trigger.Triggers
	script   string

	read io.ReadCloser // holds the body's share of memory
	body []byte
	id   string
}

func (d *delivery) identify(w http.ResponseWriter, r *http.Request) (_ *auth.Principal, err error) {
	script, _ := d.triggers.Script(d.script)
	if script.Hook == nil {
		return nil, protocol.Errorf(protocol.CodeNotFound, "there is no hook %.100q", d.script).
			WithHint("A hook is named SOURCE.NAME, after a saved script that has hook in the config.")
	}
	verify := schemeOf(r.Header)
	if verify == nil {
		return nil, errUnsigned
	}
	_, d.read = d.gate.Bound(w, r, budget.Unauthenticated, maxBody)
	if d.body, err = io.ReadAll(d.read); err != nil {
		return nil, err
	}
	if d.id, err = verify(script.Hook.Secret, r.Header, d.body); err != nil {
		return nil, err
	}
	return &auth.Principal{Caller: trigger.HookCaller(d.script, script.Hook)}, nil
}

func (d *delivery) serve(w http.ResponseWriter, r *http.Request, who *auth.Principal) error {
	if r.Header.Get("X-GitHub-Event") == "ping" { // GitHub's ping only tests the secret
		httpapi.WriteJSON(w, http.StatusOK, []byte("{}"))
		return nil
	}
	payload := payloadOf(r.Header, d.body)
	if !bytes.HasPrefix(payload, []byte("{")) || !codec.Valid(payload) {
		return protocol.Errorf(protocol.CodeInvalidParams, "the body is not a JSON object, so nothing was started").
			WithHint("It becomes the script's context. Send it as application/json, in UTF-8.")
	}
	run, err := d.triggers.Deliver(r.Context(), who.Caller, d.script, d.id, payload)
	if err == nil {
		httpapi.WriteJSON(w, http.StatusAccepted, codec.MustMarshal(run))
	}
	return err
}

// payloadOf returns a delivery's JSON. It unwraps GitHub's default form encoding, and treats an empty body as {}.
func payloadOf(header http.Header, body []byte) []byte {
	if kind, _, _ := mime.ParseMediaType(header.Get("Content-Type")); kind == "application/x-www-form-urlencoded" && bytes.HasPrefix(body, []byte("payload=")) {
		form, _ := url.ParseQuery(string(body)) // malformed pairs are skipped
		return []byte(form.Get("payload"))
	}
	if body = bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\ufeff"))); len(body) == 0 {
		return []byte("{}")
	}
	return body
}
