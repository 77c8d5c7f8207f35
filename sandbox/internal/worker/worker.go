// Package worker is the main program of a worker process.
//
// A worker confines itself, and then runs the steps that arrive on its standard input,
// one at a time. It exits when that input ends.
package worker

import (
	"maps"
	"math"
	"os"
	"runtime"
	"slices"
	"strconv"
	"time"

	"github.com/fermata/fermata/sandbox/internal/builtins"
	"github.com/fermata/fermata/sandbox/internal/confine"
	"github.com/fermata/fermata/sandbox/internal/script"
	"github.com/fermata/fermata/sandbox/internal/wire"
)

const (
	programName = "fermata-worker"
	backToBack  = 2 * time.Millisecond // scripts that arrive within this gap count as back to back
)

// Args returns the command line, name included, of a worker whose scripts may hold memory bytes.
func Args(memory int64) []string { return []string{programName, strconv.FormatInt(memory, 10)} }

// TakeOver never returns if this process was started with [Args].
func TakeOver() {
	if len(os.Args) != 2 || os.Args[0] != programName {
		return
	}
	memory, err := strconv.ParseInt(os.Args[1], 10, 64)
	if err != nil {
		return
	}
	go serve(memory) // init is locked to its thread, which would slow every switch of goroutine
	select {}
}

func serve(memory int64) {
	runtime.GOMAXPROCS(1)
	heap := newHeap()
	builtins.Setup()
	s := &server{in: wire.NewReader(os.Stdin, math.MaxInt32), out: wire.NewWriter(os.Stdout)}
	s.out.Greet()
	s.Send(&wire.Ready{Guards: confine.Self(memory)})

	vms := map[int]*script.Runtime{}
	var next *script.Runtime
	var busy bool       // the latest script came right after the last, so the next may too
	var hasGarbage bool // a script has ended since the last collection
	for {
		if next == nil {
			next = script.New(s)
		}
		idleSince := time.Now()
		run := receive[*wire.Run](s)
		first := run.Script != nil
		if first {
			busy = time.Since(idleSince) < backToBack
			vms[run.VM], next = next, nil
		}
		alone := len(run.Keep) == 1
		if len(vms) > len(run.Keep) {
			maps.DeleteFunc(vms, func(id int, _ *script.Runtime) bool { return !slices.Contains(run.Keep, id) })
			if alone {
				heap.collect()
			}
		}
		heap.expect(run)
		done := vms[run.VM].Step(run)
		s.Send(done)
		if done.Over {
			delete(vms, run.VM)
		}
		// Under load, collect during the next script's first call, so that its start is not delayed.
		if hasGarbage = hasGarbage || done.Over; hasGarbage && alone && (first || !busy) {
			heap.collect()
			hasGarbage = false
		}
	}
}

// server is a [script.Server]. It reads on the VM's own goroutine, which saves a switch per message.
type server struct {
	in  *wire.Reader
	out *wire.Writer
}

func (s *server) Add(m wire.Message) { s.out.Add(m) }

func (s *server) Send(m wire.Message) {
	if s.out.Send(m) != nil {
		os.Exit(0)
	}
}

func (s *server) Lookup(query wire.Query) wire.Names {
	s.Send(&query)
	return *receive[*wire.Names](s)
}

func receive[M wire.Message](s *server) M {
	m, err := s.in.Read()
	if err != nil {
		os.Exit(0)
	}
	return m.(M)
}
