package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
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

func larger(a, b footprint) footprint {
	if b.total() > a.total() {
		return b
	}
	return a
}

// peakDuring returns the most memory that it saw, looking twice a second, while work ran.
func peakDuring(pid int, work func() error) (peak footprint) {
	done := make(chan error, 1)
	go func() { done <- work() }()
	for working := true; working; {
		select {
		case err := <-done:
			check(err)
			working = false
		case <-time.After(time.Second / 2):
		}
		peak = larger(peak, footprintOf(pid))
	}
	return peak
}

func descriptorsOf(pid int) int { return len(must(os.ReadDir(fmt.Sprint("/proc/", pid, "/fd")))) }

func footprintOf(pid int) (f footprint) {
	if f.server = procNumber(fmt.Sprint("/proc/", pid), "smaps_rollup", "Pss") << 10; f.server == 0 {
		failf("cannot read the server's memory from /proc, which only Linux has")
	}
	for _, worker := range childrenOf(pid) {
		f.workers += procNumber(worker, "smaps_rollup", "Pss") << 10
		f.workerCount++
	}
	return f
}

// childrenOf returns folders under /proc.
func childrenOf(pid int) []string {
	processes, _ := filepath.Glob("/proc/[0-9]*") // the pattern is valid
	return slices.DeleteFunc(processes, func(process string) bool { return procNumber(process, "status", "PPid") != int64(pid) })
}

// processorTimeOf returns what a server has used so far, and what its living workers have.
func processorTimeOf(pid int) (server, workers time.Duration) {
	used := func(process string) (sum time.Duration) {
		threads, _ := filepath.Glob(process + "/task/*/schedstat")
		for _, thread := range threads {
			var ran time.Duration
			text, _ := os.ReadFile(thread) // it may have gone
			_, _ = fmt.Sscan(string(text), &ran)
			sum += ran
		}
		return sum
	}
	for _, worker := range childrenOf(pid) {
		workers += used(worker)
	}
	return used(fmt.Sprint("/proc/", pid)), workers
}

// procNumber returns a field of a process's file, or 0 if the process has gone.
func procNumber(process, file, field string) (n int64) {
	text, _ := os.ReadFile(filepath.Join(process, file))
	_, value, _ := strings.Cut(string(text), "\n"+field+":")
	_, _ = fmt.Sscan(value, &n)
	return n
}
