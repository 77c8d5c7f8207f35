package direct

import (
	"context"
	"io"
	"net"
	"net/http"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// net/http finds these in the background, so a test could not tell when it has.
func TestAnIdleConnectionThatWasDisturbedIsDropped(t *testing.T) {
	for name, disturb := range map[string]func(arrival){
		"by a hang-up": arrival.hangUp,
		"by a reset":   func(a arrival) { _ = a.conn.SetLinger(0); a.conn.Close() },
		"by a reply":   func(a arrival) { _, _ = io.WriteString(a.conn, "HTTP/1.1 408 Timeout\r\nContent-Length: 0\r\n\r\n") },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, true)
			var near net.Conn
			dial := r.transport.DialContext
			r.transport.DialContext = func(ctx context.Context, network, address string) (_ net.Conn, err error) {
				near, err = dial(ctx, network, address)
				return near, err
			}
			first := r.greet(r.request("GET", ""))
			disturb(first)
			awaitNews(t, near)
			r.greet(r.request("POST", "{}"))
			r.expectDials(2)
			await(r, "the connection to be closed", first.hungUp)
		})
	}
}

// awaitNews returns once a read would, and consumes nothing.
func awaitNews(t *testing.T, conn net.Conn) {
	raw, err := conn.(*net.TCPConn).SyscallConn()
	if err == nil {
		err = raw.Read(func(fd uintptr) bool {
			ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
			return ready > 0
		})
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestWhatFollowsAReplyIsNotTheNextOne(t *testing.T) {
	r := newRig(t, true)
	sent := r.send(r.request("GET", ""))
	r.next().say(hello + sized("", "stray"))
	r.expect(sent, "200 hello")
	r.greet(r.request("POST", "{}"))
	r.expectDials(2)
}

func TestIdleConnectionsExpire(t *testing.T) {
	bothWays(t, func(r *rig) {
		for range 2 { // the second time, with a pool that has been empty
			a, b := r.greet(r.requestTo("a.test", "GET", "")), r.greet(r.requestTo("b.test", "GET", ""))
			await(r, "the older connection to expire", a.hungUp)
			await(r, "the newer connection to expire", b.hungUp)
		}
	}, func(t *http.Transport) { t.IdleConnTimeout = 20 * time.Millisecond })
}

// No timer runs while a machine sleeps, and the upstream's hang-up is lost.
func TestAConnectionThatOutsleptItsTimeIsDropped(t *testing.T) {
	r := newRig(t, false)
	d := &transport{Transport: r.transport, idle: pool{perHost: 1, inAll: 1, timeout: time.Hour}}
	r.transport.RegisterProtocol("http", d)
	defer d.idle.closeAll()
	r.greet(r.request("GET", ""))
	d.idle.conns["upstream.test:80"][0].idleSince = time.Now().Add(-2 * time.Hour)
	r.greet(r.request("POST", "{}"))
	r.expectDials(2)
}

func TestIdleConnectionsAreFewAndCanBeClosed(t *testing.T) {
	for name, limit := range map[string]func(*http.Transport){
		"for a host": func(t *http.Transport) { t.MaxIdleConnsPerHost = 2 },
		"in all":     func(t *http.Transport) { t.MaxIdleConns = 2 },
	} {
		t.Run(name, func(t *testing.T) {
			bothWays(t, func(r *rig) {
				var all []arrival
				for range 2 {
					var sent []<-chan outcome
					for range 3 {
						sent = append(sent, r.send(r.request("POST", "")))
						all = append(all, r.next())
					}
					for i, a := range all[len(all)-3:] {
						a.say(hello)
						r.expect(sent[i], "200 hello")
					}
				}
				r.expectDials(4)
				r.closeIdle()
				for _, a := range all {
					await(r, "every connection to be closed", a.hungUp)
				}
			}, limit)
		})
	}
}
