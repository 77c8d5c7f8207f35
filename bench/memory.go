package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// A footprint is the memory of a server and its workers, in bytes of proportional set
// size: a page that several processes share is split among them.
type footprint struct {
	server, workers int64
	workerCount     int
}

func (f footprint) total() int64 { return f.server + f.workers }

func (f footprint) String() string {
	return fmt.Sprintf("%.0f MB (workers: %d, with %.0f MB)", float64(f.total())/1e6, f.workerCount, float64(f.workers)/1e6)
}

func footprintOf(pid int) (f footprint, err error) {
	if f.server = procNumber(fmt.Sprint("/proc/", pid), "smaps_rollup", "Pss") << 10; f.server == 0 {
		return f, errors.New("cannot read the server's memory from /proc, which only Linux has")
	}
	processes, err := filepath.Glob("/proc/[0-9]*")
	for _, process := range processes {
		if procNumber(process, "status", "PPid") == int64(pid) {
			f.workers += procNumber(process, "smaps_rollup", "Pss") << 10
			f.workerCount++
		}
	}
	return f, err
}

// procNumber returns a field of a process's file, or 0 if the process has gone.
func procNumber(process, file, field string) (n int64) {
	text, _ := os.ReadFile(filepath.Join(process, file))
	_, value, _ := strings.Cut(string(text), "\n"+field+":")
	_, _ = fmt.Sscan(value, &n)
	return n
}
