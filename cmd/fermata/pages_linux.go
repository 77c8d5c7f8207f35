package main

import (
	"os"
	"regexp"
	"strconv"

	"golang.org/x/sys/unix"
)

// unmapCode lets go of the resident pages of the program's own file that are mapped read-only.
// Most were mapped only for lying near some library's init, and those that are still in use come
// back from the file cache.
func unmapCode() {
	// A mapping with pages of its own was changed by a loader or a debugger, and must stay.
	const fields = `(?:[A-Z].*\n)*?`
	unchanged := regexp.MustCompile(`(?m)^([0-9a-f]+)-([0-9a-f]+) r-[x-]p [^/\n]*(/.*)\n` + fields + `Anonymous: +0 kB\n` + fields + `Swap: +0 kB$`)
	program, _ := os.Executable()
	mappings, _ := os.ReadFile("/proc/self/smaps")
	for _, mapping := range unchanged.FindAllStringSubmatch(string(mappings), -1) {
		if mapping[3] != program { // another file's address may hold data by now, which would be wiped
			continue
		}
		start, _ := strconv.ParseUint(mapping[1], 16, 64)
		end, _ := strconv.ParseUint(mapping[2], 16, 64)
		_, _, _ = unix.Syscall(unix.SYS_MADVISE, uintptr(start), uintptr(end-start), unix.MADV_DONTNEED)
	}
}
