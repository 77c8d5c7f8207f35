//go:build race

package nonblock

import (
	"errors"
	"syscall"
)

// callOnce goes the usual way, which tells the race detector that a write comes before the read
// that sees it. It would otherwise report races between a test and its upstream.
func callOnce(trap, fd uintptr, data []byte) (int, syscall.Errno) {
	move := syscall.Read
	if trap == syscall.SYS_WRITE {
		move = syscall.Write
	}
	n, err := move(int(fd), data)
	errno, _ := errors.AsType[syscall.Errno](err)
	return n, errno
}
