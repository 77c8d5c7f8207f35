package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/fermata/fermata/client"
	"github.com/fermata/fermata/internal/text/terminal"
	"github.com/fermata/fermata/protocol"
)

const (
	consentPatience = 10 * time.Minute
	lastPageWait    = 2 * time.Second // time to send the browser its result page
)

var errNoConsent = protocol.Errorf(protocol.CodeNotLinked, "nobody consented within %v", consentPatience)

// consent links an account for the person at this machine. Their browser delivers the one-time code to a
// loopback listener, so a link that was forwarded to someone else cannot be completed.
func (a *app) consent(ctx context.Context, c *connection, params protocol.LinkParams) (*protocol.Account, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, consentPatience, errNoConsent)
	defer cancel()
	if !params.Device {
		address, stop, err := listenForCode(ctx, c)
		if err != nil {
			return nil, fmt.Errorf("cannot listen for the browser: %w", err)
		}
		defer stop()
		params.ReturnURL = address
	}
	link, err := c.Link(ctx, params)
	if err != nil {
		return nil, err
	}
	fmt.Fprint(a.stderr, terminal.DescribeLink(*link))
	account, err := c.Confirm(ctx, protocol.ConfirmParams{LinkID: link.ID})
	if err == nil {
		a.note("Linked your account at %s.", terminal.Line(account.Source))
	}
	return account, err
}

// listenForCode confirms the codes that come to a loopback address, until stop is called.
func listenForCode(ctx context.Context, c *connection) (address string, stop func(), err error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return "", nil, err
	}
	path, mux := "/"+rand.Text(), http.NewServeMux()
	mux.HandleFunc("GET "+path, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		if _, err := c.Confirm(r.Context(), protocol.ConfirmParams{Code: r.FormValue("code")}); err != nil {
			http.Error(w, "Not linked: "+err.Error(), http.StatusBadRequest)
			return
		}
		fmt.Fprintln(w, "Linked. You can close this page.")
	})
	web := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	web.SetKeepAlivesEnabled(false)
	go func() { _ = web.Serve(listener) }() // returns when stop is called
	return "http://" + listener.Addr().String() + path, func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastPageWait)
		defer cancel()
		if web.Shutdown(ctx) != nil {
			_ = web.Close() // the link is settled either way
		}
	}, nil
}

// A linker gets consent for the links that a script waits on, one at a time.
type linker struct {
	app    *app
	client *connection // set before any script runs
	turn   sync.Mutex
	open   context.Context
	stop   context.CancelFunc
}

func (a *app) newLinker() *linker {
	l := &linker{app: a}
	l.open, l.stop = context.WithCancel(context.Background())
	return l
}

// handle is a [client.LinkHandler].
func (l *linker) handle(ctx context.Context, link protocol.Link) (code string, err error) {
	l.turn.Lock()
	defer l.turn.Unlock()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.open, cancel)()
	// Ask for a new link with a loopback return URL. The callback's own URL would end on a page with a code to type.
	_, err = l.app.consent(ctx, l.client, protocol.LinkParams{Source: link.Source, Scopes: link.Scopes})
	away := errors.Is(err, client.ErrConnection) || protocol.CodeOf(err) == protocol.CodeBusy || protocol.CodeOf(err) == protocol.CodeStoreUnavailable
	if away || l.open.Err() != nil || errors.Is(err, errNoConsent) {
		return "", client.ErrDecline // the execution stays paused
	}
	return "", err
}

// close stops asking, and waits until each browser has had its result page.
func (l *linker) close() {
	l.stop()
	l.turn.Lock()
	defer l.turn.Unlock()
}
