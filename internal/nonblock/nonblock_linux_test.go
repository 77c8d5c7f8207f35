package nonblock

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"time"
)

type end interface {
	Pollable
	io.Closer
	SetDeadline(time.Time) error
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func pipe(t *testing.T) (reading, writing end) {
	reading, writing, err := os.Pipe()
	check(t, err)
	return reading, writing
}

func socket(t *testing.T) (reading, writing end) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	check(t, err)
	defer listener.Close()
	writing, err = net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr))
	check(t, err)
	reading, err = listener.AcceptTCP()
	check(t, err)
	return reading, writing
}

func onEachKind(t *testing.T, test func(t *testing.T, reading, writing end)) {
	for name, open := range map[string]func(*testing.T) (end, end){"pipe": pipe, "socket": socket} {
		t.Run(name, func(t *testing.T) {
			reading, writing := open(t)
			defer reading.Close()
			defer writing.Close()
			test(t, reading, writing)
		})
	}
}

// moreThanFits is more than the kernel holds for a reader.
const moreThanFits = 32 << 20

func TestALongWriteArrivesWhole(t *testing.T) {
	sent := bytes.Repeat([]byte(rand.Text()), moreThanFits/32)
	onEachKind(t, func(t *testing.T, reading, writing end) {
		go func() {
			defer writing.Close()
			if n, err := Wrap(writing).Write(sent); n != len(sent) || err != nil {
				t.Errorf("wrote %d bytes of %d: %v", n, len(sent), err)
			}
		}()
		if got, err := io.ReadAll(Wrap(reading)); !bytes.Equal(got, sent) || err != nil {
			t.Errorf("read %d bytes, which are not the %d sent: %v", len(got), len(sent), err)
		}
	})
}

func TestAnEmptyReadIsNotTheEnd(t *testing.T) {
	onEachKind(t, func(t *testing.T, reading, _ end) {
		if n, err := Wrap(reading).Read(nil); n != 0 || err != nil {
			t.Errorf("Read = %d, %v; want 0, nil", n, err)
		}
	})
}

func TestDeadlinesHold(t *testing.T) {
	onEachKind(t, func(t *testing.T, reading, writing end) {
		check(t, reading.SetDeadline(time.Now().Add(time.Millisecond)))
		if _, err := Wrap(reading).Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("Read = %v, want the deadline's error", err)
		}
		check(t, writing.SetDeadline(time.Now().Add(time.Millisecond)))
		if n, err := Wrap(writing).Write(make([]byte, moreThanFits)); n == moreThanFits || !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("Write = %d, %v; want a part, and the deadline's error", n, err)
		}
	})
}

func TestCloseEndsARead(t *testing.T) {
	onEachKind(t, func(t *testing.T, reading, _ end) {
		stream := Wrap(reading)
		time.AfterFunc(time.Millisecond, func() { reading.Close() })
		for range 2 { // during the read, and before it
			if _, err := stream.Read(make([]byte, 1)); err == nil || errors.Is(err, io.EOF) {
				t.Errorf("Read = %v, want an error that cannot pass for the end", err)
			}
		}
	})
}

func TestAWriteWithNoReaderFails(t *testing.T) {
	onEachKind(t, func(t *testing.T, reading, writing end) {
		reading.Close()
		if _, err := Wrap(writing).Write(make([]byte, moreThanFits)); !errors.Is(err, syscall.EPIPE) && !errors.Is(err, syscall.ECONNRESET) {
			t.Errorf("Write = %v, want a broken pipe", err)
		}
	})
}

func TestQuiet(t *testing.T) {
	for _, test := range []struct {
		name string
		act  func(reading, writing end) // returns once its effect has reached reading
		want bool
	}{
		{"nothing said", func(_, _ end) {}, true},
		{"all read", func(reading, writing end) { _, _ = io.WriteString(writing, "a"); _, _ = reading.Read(make([]byte, 1)) }, true},
		{"a byte left", func(reading, writing end) { _, _ = io.WriteString(writing, "ab"); _, _ = reading.Read(make([]byte, 1)) }, false},
		{"hung up", func(reading, writing end) { writing.Close(); _, _ = io.ReadAll(reading) }, false},
		{"closed", func(reading, _ end) { reading.Close() }, false},
	} {
		t.Run(test.name, func(t *testing.T) {
			onEachKind(t, func(t *testing.T, reading, writing end) {
				if test.act(reading, writing); Quiet(reading) != test.want {
					t.Errorf("Quiet = %t, want %t", !test.want, test.want)
				}
			})
		})
	}
}
