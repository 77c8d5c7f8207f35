package httpapi

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fermata/fermata/internal/auth"
	"github.com/fermata/fermata/internal/budget"
)

const withKey = "X-Api-Key: test-key\r\n"

// A pipes is a server whose connections are in memory, so that its deadlines follow the fake clock.
type pipes struct {
	*testing.T
	*Gate
	conns chan net.Conn
}

func (p *pipes) Accept() (net.Conn, error) {
	if conn, ok := <-p.conns; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (p *pipes) Close() error   { close(p.conns); return nil }
func (p *pipes) Addr() net.Addr { return &net.UnixAddr{} }

// testGate has a budget of 16 MiB, and a route that reads the body, and sends 4 MiB for the path /large.
func testGate(t *testing.T, test func(*pipes)) {
	synctest.Test(t, func(t *testing.T) {
		authority, err := auth.New(auth.Options{APIKey: "test-key", Secret: strings.Repeat("ab", 32)})
		if err != nil {
			t.Fatal(err)
		}
		defer authority.Close()
		p := &pipes{t, NewGate(authority, budget.New(16<<20)), make(chan net.Conn)}
		route := p.Handler(Route{MaxBody: 8 << 20, Refuse: RefuseInText, Serve: func(w http.ResponseWriter, r *http.Request, _ *auth.Principal) error {
			_, err := io.Copy(io.Discard, r.Body)
			if r.URL.Path == "/large" {
				_, _ = w.Write(make([]byte, 4<<20))
			}
			return err
		}})
		web := NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			Protect(w, r)
			route.ServeHTTP(w, r)
		}))
		go func() { _ = web.Serve(p) }()
		test(p)
		_ = web.Close()
		time.Sleep(time.Second) // net/http lingers over a body that was not read
		p.expectUsed(0, 0)
	})
}

// post announces length bytes, and sends some of them.
func (p *pipes) post(path, header string, length, sent int) net.Conn {
	ours, theirs := net.Pipe()
	p.conns <- theirs
	go fmt.Fprintf(ours, "POST %s HTTP/1.1\r\nHost: x\r\n%sContent-Length: %d\r\n\r\n%s", path, header, length, make([]byte, sent))
	synctest.Wait()
	return ours
}

func (p *pipes) expect(conn net.Conn, status int, retryAfter string) {
	p.Helper()
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		p.Fatalf("want the status %d, got %v", status, err)
	}
	defer response.Body.Close()
	if got := response.Header.Get("Retry-After"); response.StatusCode != status || got != retryAfter {
		p.Errorf("status %d with Retry-After %q, want %d with %q", response.StatusCode, got, status, retryAfter)
	}
}

func (p *pipes) expectUsed(least, most int64) {
	p.Helper()
	if used, _ := p.Budget.Usage(); used < least || used > most {
		p.Errorf("%d bytes are held, want %d to %d", used, least, most)
	}
}

func TestAStalledSenderHoldsWhatItSentUntilItsDeadline(t *testing.T) {
	testGate(t, func(p *pipes) {
		stalled := p.post("/", withKey, 8<<20, 4<<20)
		p.expectUsed(11<<20, 12<<20+2*connectionBytes)
		p.expect(p.post("/", withKey, 1<<20, 1<<20), http.StatusServiceUnavailable, "1")
		time.Sleep(stallTimeout - time.Second)
		p.expectUsed(11<<20, 12<<20+2*connectionBytes)
		p.expect(stalled, http.StatusBadRequest, "")
		p.expect(p.post("/", withKey, 1<<20, 1<<20), http.StatusOK, "")
	})
}

func TestABodyThatCanNeverFitIsTooLarge(t *testing.T) {
	testGate(t, func(p *pipes) {
		p.expect(p.post("/", withKey, 6<<20, 6<<20), http.StatusRequestEntityTooLarge, "")
		p.expect(p.post("/", withKey, 9<<20, 0), http.StatusRequestEntityTooLarge, "")
	})
}

func TestASmallRequestGetsInWhenTheShareIsFull(t *testing.T) {
	testGate(t, func(p *pipes) {
		full := p.Budget.Open("admin", budget.Held)
		defer full.Close()
		full.Set(16 << 20)
		p.expect(p.post("/", withKey, budget.Small, budget.Small), http.StatusOK, "")
		p.expect(p.post("/", withKey, budget.Small+1, budget.Small+1), http.StatusServiceUnavailable, "1")
	})
}

func TestUnreadRepliesAreBoundedInSizeAndTime(t *testing.T) {
	testGate(t, func(p *pipes) {
		for range 8 {
			p.post("/large", withKey, 0, 0)
		}
		p.expectUsed(12<<20, 12<<20+3*connectionBytes)
		time.Sleep(stallTimeout + time.Second)
		p.expectUsed(0, 0)
	})
}

func TestAUsersConnectionsHaveAShareOfMemory(t *testing.T) {
	testGate(t, func(p *pipes) {
		var last net.Conn
		for range 8 << 20 / connectionBytes {
			last = p.post("/", withKey, 0, 0)
			p.expect(last, http.StatusOK, "")
		}
		p.expect(p.post("/", withKey, 0, 0), http.StatusServiceUnavailable, "1")
		last.Close()
		synctest.Wait()
		p.expect(p.post("/", withKey, 0, 0), http.StatusOK, "")
		p.expect(p.post("/", withKey+"X-User-Id: other\r\n", 0, 0), http.StatusOK, "")
	})
}

func TestAHeaderHasALimitOfLines(t *testing.T) {
	testGate(t, func(p *pipes) {
		p.expect(p.post("/", withKey+strings.Repeat("A:\r\n", maxHeaderLines-2), 0, 0), http.StatusOK, "")
		p.expect(p.post("/", withKey+strings.Repeat("A:\r\n", maxHeaderLines), 0, 0), http.StatusRequestHeaderFieldsTooLarge, "")
	})
}

func TestTheOldestUnauthenticatedConnectionGivesWay(t *testing.T) {
	testGate(t, func(p *pipes) {
		known := p.post("/", withKey, 2, 1)
		oldest := p.post("/", "", 2, 1)
		time.Sleep(time.Millisecond)
		second := p.post("/", "", 2, 1)
		for range maxUnauthenticated - 2 {
			p.post("/", "", 2, 1)
		}
		p.expect(p.post("/", withKey, 0, 0), http.StatusOK, "")
		if _, err := oldest.Read(make([]byte, 1)); err == nil {
			p.Error("the oldest connection is still open")
		}
		_ = second.SetReadDeadline(time.Now().Add(unauthenticatedTimeout))
		p.expect(second, http.StatusUnauthorized, "")
		_, _ = known.Write([]byte("x"))
		p.expect(known, http.StatusOK, "")
	})
}

func TestWrongKeysAreRateLimitedButARightOneIsNot(t *testing.T) {
	testGate(t, func(p *pipes) {
		for range addressBurst {
			conn := p.post("/", "X-Api-Key: wrong\r\n", 0, 0)
			p.expect(conn, http.StatusUnauthorized, "")
			_ = conn.Close()
		}
		p.expect(p.post("/", "X-Api-Key: wrong\r\n", 0, 0), http.StatusTooManyRequests, "1")
		p.expect(p.post("/", withKey, 0, 0), http.StatusOK, "")
	})
}
