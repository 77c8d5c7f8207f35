//go:build !linux

package nonblock

import "io"

// Supported reports whether [Quiet] can tell.
const Supported = false

// Wrap returns p, since only Linux has raw system calls that are meant to stay.
func Wrap(p Pollable) io.ReadWriter { return p }

// Quiet cannot tell, and reports false.
func Quiet(Pollable) bool { return false }
