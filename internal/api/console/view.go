package console

import (
	"bytes"
	"context"
	"crypto/hmac"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/fermata/fermata/internal/api/httpapi"
	"github.com/fermata/fermata/internal/auth"
	"github.com/fermata/fermata/internal/engine"
	"github.com/fermata/fermata/protocol"
)

// maxFormBytes has room for the largest script, with every byte percent-encoded.
const maxFormBytes = 8 << 20

// A view renders the reply to one request.
type view struct {
	*Console
	w      http.ResponseWriter
	r      *http.Request
	who    *auth.Principal // nil unless signed in
	caller protocol.Caller // zero unless signed in
	token  string          // the CSRF token for forms; empty without a cookie
}

func (c *Console) newView(w http.ResponseWriter, r *http.Request, who *auth.Principal) *view {
	v := &view{Console: c, w: w, r: r, who: who}
	if who != nil {
		v.caller = who.Caller
	}
	if cookie := c.cookieOf(r); cookie != "" {
		v.token = c.browsers.FormToken(cookie)
	}
	return v
}

func (v *view) ctx() context.Context { return v.r.Context() }

func (v *view) client() engine.Client { return engine.Client{Caller: v.caller} }

func (v *view) query(name string) string { return v.r.URL.Query().Get(name) }

// keptNames identify the parts that a refreshing page already shows, which need not be sent again.
func (v *view) keptNames() []string { return strings.Fields(v.r.Header.Get("Fermata-Kept")) }

func (v *view) kept(id string) bool { return slices.Contains(v.keptNames(), id) }

// field returns a form field, with the browser's CRLF line ends changed back to LF.
func (v *view) field(name string) string {
	return strings.ReplaceAll(v.r.PostForm.Get(name), "\r\n", "\n")
}

func (v *view) readForm() error {
	if err := v.r.ParseForm(); err != nil {
		return httpapi.Unreadable(err, invalid("the form cannot be read: %v", err))
	}
	return nil
}

// checkForm reads a POST's form, and refuses it without the session's CSRF token.
func (v *view) checkForm() error {
	if v.r.Method != http.MethodPost {
		return nil
	}
	if err := v.readForm(); err != nil {
		return err
	}
	if !hmac.Equal([]byte(v.field("token")), []byte(v.token)) {
		return errForged
	}
	return nil
}

func invalid(format string, args ...any) *protocol.Error {
	return protocol.Errorf(protocol.CodeInvalidParams, format, args...)
}

// A Frame is what every page shows around its own part. Templates need its fields exported.
type Frame struct {
	Title, Section string
	Caller         protocol.Caller
	Token          string
	Here           string // the page's own address, for a form to come back to
	Notice         string
	Receipt        *Receipt // of the answer that Notice is about
	Waiting        int      // executions in the inbox, up to maxCounted
	Page           any
}

const maxCounted = 100

// notices are selected by key in the URL, so that a crafted link cannot put its own text on a page.
var notices = map[string]string{
	"approved":  "Approved.",
	"granted":   "Approved, with a grant for more calls.",
	"denied":    "Denied.",
	"answered":  "Answered.",
	"stored":    "Your answer is stored. It takes effect when a server with the execution's sources reads it.",
	"late":      "That was already settled, so your answer changed nothing.",
	"outdated":  "The execution has moved on since that plan was made, so nothing was answered.",
	"checked":   "Marked as checked.",
	"retried":   "The source is being tried again.",
	"cancelled": "Cancelled.",
	"ended":     "It had already ended.",
	"stopping":  "The execution is being cancelled.",
	"linked":    "The account is linked.",
	"unlinked":  "The account is unlinked.",

	"saved":     "The script is saved.",
	"removed":   "The script is removed.",
	"suspended": "Suspended. Its ticks are skipped, and its deliveries refused.",
	"resumed":   "Resumed.",

	"disconnected": "The host is disconnected.",
}

func (v *view) frame(section, title string) Frame {
	f := Frame{Title: title, Section: section, Caller: v.caller, Token: v.token, Here: v.here(), Notice: notices[v.query("notice")]}
	if v.caller.User == "" {
		return f
	}
	if answered := v.r.URL.Query()[answeredParam]; f.Notice != "" && len(answered) > 0 {
		f.Receipt = v.receipt(answered[0])
	}
	// Ignore an error: the page is still useful without the count.
	if waiting, err := v.Engine.List(v.ctx(), v.client(), &protocol.ListParams{NeedsPerson: true, Limit: maxCounted}); err == nil {
		f.Waiting = len(waiting.Executions)
	}
	return f
}

func (v *view) here() string {
	if v.r.Method == http.MethodPost {
		return v.field("back")
	}
	return v.hereWith("notice", "")
}

// hereWith returns this page's address, with one parameter changed or, if value is empty, gone.
func (v *view) hereWith(name, value string) string {
	query := v.r.URL.Query()
	query.Del("notice")
	query.Del(answeredParam)
	if name == "status" { // a different filter makes the cursor invalid
		query.Del("cursor")
	}
	if query.Del(name); value != "" {
		query.Set(name, value)
	}
	return (&url.URL{Path: v.public.Path + v.r.URL.Path, RawQuery: query.Encode()}).String()
}

// nextPage returns the URL of the next page, or "" on the last page.
func (v *view) nextPage(cursor string) string {
	if cursor == "" {
		return ""
	}
	return v.hereWith("cursor", cursor)
}

func (v *view) show(name string, frame Frame, page any) error {
	return v.showAs(http.StatusOK, name, frame, page)
}

func (v *view) showAs(status int, name string, frame Frame, page any) error {
	var body bytes.Buffer
	frame.Page = page
	if err := v.templates()[name].ExecuteTemplate(&body, "layout", frame); err != nil {
		return err
	}
	httpapi.Write(v.w, status, "text/html; charset=utf-8", body.Bytes())
	return nil
}

// goBack returns to the page that a form came from.
func (v *view) goBack(notice string) error { return v.goBackWith(notice, nil) }

// goBackWith is goBack with more query parameters, which go before any existing values of the same name.
func (v *view) goBackWith(notice string, more url.Values) error {
	to := &url.URL{Path: v.public.Path + Root}
	query := url.Values{}
	if back, err := url.Parse(v.field("back")); err == nil && strings.HasPrefix(back.Path, to.Path) && strings.HasPrefix(path.Clean(back.Path)+"/", to.Path) {
		to.Path, query = back.Path, back.Query()
	}
	if notice != "" {
		query.Set("notice", notice)
	}
	for name, values := range more {
		values = slices.Compact(append(values, query[name]...))
		query[name] = values[:min(len(values), maxReceipts)]
	}
	to.RawQuery = query.Encode()
	return v.goTo(to.String())
}

func (v *view) goTo(address string) error {
	http.Redirect(v.w, v.r, address, http.StatusSeeOther)
	return nil
}

// refuse shows an error page. A signed-out user gets the sign-in form at the same URL, so signing in returns there.
func (v *view) refuse(err error) {
	failure := protocol.AsError(err, protocol.CodeInternal)
	status := httpapi.Status(v.w.Header(), failure)
	if status == http.StatusUnauthorized {
		err = v.askToSignIn(status, failure)
	} else {
		err = v.showAs(status, "problem", v.frame("", http.StatusText(status)), failure)
	}
	if err != nil {
		http.Error(v.w, failure.Error(), status)
	}
}
