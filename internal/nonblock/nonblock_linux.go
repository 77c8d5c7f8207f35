package nonblock

import (
	"io"
	"syscall"
)

// Supported reports whether [Quiet] can tell.
const Supported = true

// Wrap returns a stream that one goroutine may read while another writes. It obeys p's deadlines and Close.
func Wrap(p Pollable) io.ReadWriter {
	raw, err := p.SyscallConn()
	if err != nil {
		return p // which will give the error when it is used
	}
	return stream{newWay(raw.Read, syscall.SYS_READ), newWay(raw.Write, syscall.SYS_WRITE)}
}

// Quiet reports whether p is open and has nothing to read. If not, p may have lost a byte.
func Quiet(p Pollable) (quiet bool) {
	if raw, err := p.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			_, errno := call(syscall.SYS_READ, fd, make([]byte, 1))
			quiet = errno == syscall.EAGAIN
		})
	}
	return quiet
}

type stream struct{ in, out way }

func (s stream) Read(data []byte) (int, error) {
	n, err := s.in(data)
	if n == 0 && err == nil && len(data) > 0 {
		return 0, io.EOF
	}
	return n, err
}

func (s stream) Write(data []byte) (written int, err error) {
	for written < len(data) && err == nil {
		var n int
		n, err = s.out(data[written:])
		written += n
	}
	return written, err
}

// A way makes one kind of call, and leaves any waiting to Go's poller.
type way func(data []byte) (int, error)

func newWay(poll func(attempt func(fd uintptr) bool) error, trap uintptr) way {
	var (
		pending []byte
		n       int
		errno   syscall.Errno
	)
	attempt := func(fd uintptr) bool {
		n, errno = call(trap, fd, pending)
		return errno != syscall.EAGAIN
	}
	return func(data []byte) (int, error) {
		pending = data
		err := poll(attempt)
		switch pending = nil; {
		case err != nil:
			return 0, err
		case errno != 0:
			return 0, errno
		}
		return n, nil
	}
}

func call(trap, fd uintptr, data []byte) (int, syscall.Errno) {
	for {
		if n, errno := callOnce(trap, fd, data); errno != syscall.EINTR {
			return n, errno
		}
	}
}
