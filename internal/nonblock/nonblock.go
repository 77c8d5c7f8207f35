// Package nonblock reads and writes a pipe or a socket without announcing a system call
// to Go's scheduler.
//
// The announcement is for calls that may block, and wakes the runtime's monitor thread if the
// process was idle. A script that makes one call after another would pay that twice a call.
package nonblock

import (
	"io"
	"syscall"
)

// A Pollable is in non-blocking mode, as a TCP connection is, or our own end of an [os.Pipe].
type Pollable interface {
	io.ReadWriter
	syscall.Conn
}
