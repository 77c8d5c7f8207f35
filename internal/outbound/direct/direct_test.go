package direct

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fermata/fermata/internal/nonblock"
)

func sized(headers, body string) string {
	return fmt.Sprintf("%s%sContent-Length: %d\r\n\r\n%s", ok, headers, len(body), body)
}

func zipped(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = io.WriteString(w, text)
	w.Close()
	return out.String()
}

func TestReplies(t *testing.T) {
	const gzipped, hints = "Content-Encoding: GZIP\r\n", "HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n"
	for name, test := range map[string]struct {
		method, reply, want string
		hangsUp, kept       bool
	}{
		"sized":               {reply: hello, want: "200 hello", kept: true},
		"empty":               {reply: sized("", ""), want: "200", kept: true},
		"longer than headers": {reply: sized("", "a"+strings.Repeat(" ", 2*maxTestHeaderBytes)), want: "200 a", kept: true},
		"chunked":             {reply: chunked + "2\r\nhe\r\n3\r\nllo\r\n0\r\n\r\n", want: "200 hello", kept: true},
		"trailer":             {reply: chunked + "2\r\nhi\r\n0\r\nSum: 7\r\n\r\n", want: "200 hi 7", kept: true},
		"gzip":                {reply: sized(gzipped, zipped("hello")), want: "200 hello", kept: true},
		"not gzip after all":  {reply: sized(gzipped, "hello, in plain text"), want: "200 broken", kept: true},
		"interim":             {reply: "HTTP/1.1 100 Continue\r\n\r\n" + hints + hello, want: "200 hello", kept: true},
		"HEAD":                {method: "HEAD", reply: ok + gzipped + "Content-Length: 5\r\n\r\n", want: "200", kept: true},
		"HEAD of chunked":     {method: "HEAD", reply: chunked, want: "200", kept: true},
		"204":                 {reply: "HTTP/1.1 204 No Content\r\n\r\n", want: "204", kept: true},
		"304":                 {reply: "HTTP/1.1 304 Not Modified\r\nContent-Length: 5\r\n\r\n", want: "304", kept: true},
		"HTTP/1.0 kept alive": {reply: "HTTP/1.0 200 OK\r\nConnection: keep-alive\r\nContent-Length: 2\r\n\r\nhi", want: "200 hi", kept: true},
		"HTTP/1.0":            {reply: "HTTP/1.0 200 OK\r\nContent-Length: 2\r\n\r\nhi", want: "200 hi"},
		"asks to close":       {reply: sized("Connection: close\r\n", "hi"), want: "200 hi"},
		"ends with the line":  {reply: ok + "\r\nhello", hangsUp: true, want: "200 hello"},
		"unasked switch":      {reply: "HTTP/1.1 101 Switching Protocols\r\n\r\n", want: "101"},
		"status below 100":    {reply: "HTTP/1.1 099 Odd\r\nContent-Length: 0\r\n\r\n", want: "99"},
		"cut short":           {reply: hello[:len(hello)-1], hangsUp: true, want: "200 broken"},
		"chunks cut short":    {reply: chunked + "2\r\nhi\r\n", hangsUp: true, want: "200 broken"},
		"bad chunk":           {reply: chunked + "zz\r\n", want: "200 broken"},
		"headers cut short":   {reply: ok, hangsUp: true, want: "no reply"},
		"silence":             {hangsUp: true, want: "no reply"},
		"not HTTP":            {reply: "220 mail.test ready\r\n", want: "no reply"},
		"two lengths":         {reply: sized("Content-Length: 1\r\n", "hi"), want: "no reply"},
		"oversized headers":   {reply: sized("X: "+strings.Repeat("x", maxTestHeaderBytes)+"\r\n", ""), want: "no reply"},
		"endless hints":       {reply: strings.Repeat(hints, 1+maxTestHeaderBytes/len(hints)), want: "no reply"},
	} {
		t.Run(name, func(t *testing.T) {
			bothWays(t, func(r *rig) {
				sent := r.send(r.request(cmp.Or(test.method, "POST"), ""))
				first := r.next().say(test.reply)
				if test.hangsUp {
					first.hangUp()
				}
				r.expect(sent, test.want)
				if !test.kept {
					await(r, "the connection to be closed", first.hungUp)
				}
				if second := r.greet(r.request("POST", "again")); test.kept && second.conn != first.conn {
					r.Error("the connection was not used again")
				}
			})
		})
	}
}

func TestGzipIsAskedForUnlessTheCallerMinds(t *testing.T) {
	for _, test := range []struct{ method, header, value, want string }{
		{"GET", "Accept", "*/*", "gzip"},
		{"GET", "Accept-Encoding", "gzip, br", "gzip, br"},
		{"GET", "Range", "bytes=0-", ""},
		{"HEAD", "Accept", "*/*", ""},
	} {
		bothWays(t, func(r *rig) {
			request := r.request(test.method, "")
			request.Header.Set(test.header, test.value)
			sent, body := r.send(request), zipped("hello")
			if test.method == "HEAD" {
				body = ""
			}
			asked := r.next().say(sized("Content-Encoding: gzip\r\n", body)).Header.Get("Accept-Encoding")
			got := await(r, "the reply", sent)
			if decoded := string(got.body) == "hello"; asked != test.want || decoded != (asked == "gzip") || len(request.Header) != 1 {
				r.Errorf("%v: asked for %q and got %q; the request now has %v", test, asked, got, request.Header)
			}
		})
	}
}

func TestAddresses(t *testing.T) {
	for _, test := range []struct{ host, override, dialled, named string }{
		{"upstream.test", "", "upstream.test:80", "upstream.test"},
		{"upstream.test:8080", "other.test", "upstream.test:8080", "other.test"},
		{"[::1]", "", "[::1]:80", "[::1]"},
		{"[::1%25lo]:81", "", "[::1%lo]:81", "[::1]:81"},
		{"bücher.test", "", "xn--bcher-kva.test:80", "xn--bcher-kva.test"},
		{"BÜCHER.test", "other.test", "xn--bcher-kva.test:80", "other.test"},
	} {
		bothWays(t, func(r *rig) {
			request := r.requestTo(test.host, "GET", "")
			request.Host = test.override
			if named := r.greet(request).Host; named != test.named || r.dialled.Load() != test.dialled {
				r.Errorf("%s: dialled %s and named %s, want %s and %s", test.host, r.dialled.Load(), named, test.dialled, test.named)
			}
		})
	}
}

func TestAProxyIsObeyed(t *testing.T) {
	bothWays(t, func(r *rig) {
		if target := r.greet(r.request("GET", "")).RequestURI; target != "http://upstream.test/" || r.dialled.Load() != "proxy.test:3128" {
			r.Errorf("asked %s for %s", r.dialled.Load(), target)
		}
	}, func(t *http.Transport) { t.Proxy = http.ProxyURL(&url.URL{Scheme: "http", Host: "proxy.test:3128"}) })
}

func TestOnlyAShortRequestGoesDirect(t *testing.T) {
	r := newRig(t, true)
	for size, want := range map[int]bool{0: nonblock.Supported, maxBodyBytes: nonblock.Supported, maxBodyBytes + 1: false} {
		direct := true
		ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{GetConn: func(string) { direct = false }})
		if r.greet(r.request("POST", strings.Repeat("x", size)).WithContext(ctx)); direct != want {
			t.Errorf("a body of %d bytes went direct = %t, want %t", size, direct, want)
		}
	}
}

func TestARefusalNeedNotWaitForTheBody(t *testing.T) {
	for _, size := range []int{maxBodyBytes, 32 << 20} {
		bothWays(t, func(r *rig) {
			sent := r.send(r.request("POST", strings.Repeat("x", size)))
			_, _ = io.WriteString(r.next().conn, "HTTP/1.1 413 Too Large\r\nConnection: close\r\nContent-Length: 0\r\n\r\n")
			r.expect(sent, "413")
		})
	}
}

func TestAKeptConnectionThatBreaksRepeatsOnlyARead(t *testing.T) {
	for name, test := range map[string]struct {
		method, body, said string
		repeated           bool
	}{
		"GET":                 {method: "GET", repeated: true},
		"HEAD":                {method: "HEAD", repeated: true},
		"GET, partly replied": {method: "GET", said: "HTTP/1.1 2"},
		"GET with a body":     {method: "GET", body: "{}"},
		"POST":                {method: "POST", body: "{}"},
		"DELETE":              {method: "DELETE"},
	} {
		t.Run(name, func(t *testing.T) {
			bothWays(t, func(r *rig) {
				r.greet(r.request("GET", ""))
				request := r.request(test.method, test.body)
				request.GetBody = nil
				sent := r.send(request)
				r.next().say(test.said).hangUp()
				if !test.repeated {
					r.expect(sent, "no reply")
					r.expectDials(1)
					return
				}
				r.next().say(sized("", ""))
				r.expect(sent, "200")
			})
		})
	}
}

func TestANewConnectionThatBreaksRepeatsNothing(t *testing.T) {
	bothWays(t, func(r *rig) {
		sent := r.send(r.request("GET", ""))
		r.next().say("").hangUp()
		r.expect(sent, "no reply")
		r.expectDials(1)
	})
}

var errEnough = errors.New("enough")

func TestCancellation(t *testing.T) {
	for name, test := range map[string]struct{ said, want string }{
		"before the reply":           {"", "no reply"},
		"in the headers":             {ok, "no reply"},
		"in a sized body":            {hello[:len(hello)-1], "200 broken"},
		"in a chunked body":          {chunked + "2\r\nhi\r\n", "200 broken"},
		"in a body with no length":   {ok + "\r\nhel", "200 broken"},
		"before a gzip body's start": {ok + "Content-Encoding: gzip\r\n\r\n", "200 broken"},
	} {
		t.Run(name, func(t *testing.T) {
			bothWays(t, func(r *rig) {
				ctx, cancel := context.WithCancelCause(r.Context())
				defer cancel(nil)
				arrived := make(chan arrival, 1)
				go func() {
					if arrived <- (<-r.arrivals).say(test.said); test.want == "no reply" {
						cancel(errEnough)
					}
				}()
				var got outcome
				if got.reply, got.err = r.transport.RoundTrip(r.request("GET", "").WithContext(ctx)); got.err == nil { //nolint:bodyclose // it is, through got
					defer got.reply.Body.Close()
					go cancel(errEnough)
					_, got.err = io.ReadAll(got.reply.Body)
				}
				if got.String() != test.want || !errors.Is(got.err, errEnough) {
					r.Errorf("got %q and %v, want %q and the context's cause", got, got.err, test.want)
				}
				await(r, "the connection to be closed", (<-arrived).hungUp)
			})
		})
	}
}

// A closeWatch is a body that tells when it is closed.
type closeWatch struct {
	io.Reader
	closed chan struct{}
}

func (w closeWatch) Close() error { close(w.closed); return nil }

func TestCancellationBeforeAConnectionSendsNothing(t *testing.T) {
	for _, whileDialling := range []bool{false, true} {
		bothWays(t, func(r *rig) {
			ctx, cancel := context.WithCancelCause(r.Context())
			r.transport.DialContext = func(context.Context, string, string) (net.Conn, error) {
				cancel(errEnough)
				if !whileDialling {
					r.Error("dialled for a request that was cancelled")
				}
				return nil, errEnough
			}
			if !whileDialling {
				cancel(errEnough)
			}
			ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteHeaders: func() { r.Error("the request counts as sent") }})
			request := r.request("POST", "{}").WithContext(ctx)
			body := closeWatch{request.Body, make(chan struct{})}
			request.Body = body
			if err := r.expect(r.send(request), "no reply").err; !errors.Is(err, errEnough) {
				r.Errorf("error = %v, want the context's cause", err)
			}
			await(r, "the request's body to be closed", body.closed)
		})
	}
}

func TestALateCancellationSparesTheConnection(t *testing.T) {
	bothWays(t, func(r *rig) {
		ctx, cancel := context.WithCancel(r.Context())
		r.greet(r.request("GET", "").WithContext(ctx))
		sent := r.send(r.request("POST", "{}"))
		second := r.next()
		cancel()
		second.say(hello)
		r.expect(sent, "200 hello")
		r.expectDials(1)
	})
}

func TestCloseEndsAReadAndItsConnection(t *testing.T) {
	bothWays(t, func(r *rig) {
		arrived := make(chan arrival, 1)
		go func() { arrived <- (<-r.arrivals).say(chunked) }()
		reply, err := r.transport.RoundTrip(r.request("GET", ""))
		if err != nil {
			r.Fatal(err)
		}
		time.AfterFunc(time.Millisecond, func() { reply.Body.Close() })
		if _, err := io.ReadAll(reply.Body); err == nil {
			r.Error("a stream that was closed seemed complete")
		}
		await(r, "the connection to be closed", (<-arrived).hungUp)
	})
}

func TestEachReplyGoesToItsRequest(t *testing.T) {
	echo := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, _ = w.Write(bytes.Repeat(body, 1000))
	}))
	defer echo.Close()
	r := newRig(t, true, func(t *http.Transport) { t.DialContext = new(net.Dialer).DialContext })
	var callers sync.WaitGroup
	for caller := range 8 {
		callers.Go(func() {
			for i := range 60 {
				ctx, cancel := context.WithCancel(t.Context())
				cancelled, body := i%3 == 0, fmt.Sprintf("%d.%d;", caller, i)
				if cancelled {
					time.AfterFunc(time.Duration(i)*10*time.Microsecond, cancel)
				}
				got := <-r.send(r.requestTo(echo.Listener.Addr().String(), "POST", body).WithContext(ctx))
				if cancel(); got.err == nil && string(got.body) != strings.Repeat(body, 1000) || got.err != nil && !cancelled {
					t.Errorf("request %s got %.40q, %v", body, got, got.err)
				}
			}
		})
	}
	callers.Wait()
}
