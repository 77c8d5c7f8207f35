package script

import (
	"cmp"
	"math"
	"slices"
	"strconv"

	"github.com/dop251/goja"

	"github.com/fermata/fermata/sandbox/internal/values"
	"github.com/fermata/fermata/sandbox/internal/wire"
)

const maxDelay = math.MaxInt32 // milliseconds

type timers struct {
	made  int64
	byID  map[int64]*timer
	queue []*timer // the next to fire is first
}

type timer struct {
	id       int64 // 0 for one that the script cannot clear
	fire     func()
	interval float64 // 0 unless it repeats
	due      int64
	seq      int
}

func (t *timer) compare(other *timer) int {
	return cmp.Or(cmp.Compare(t.due, other.due), cmp.Compare(t.seq, other.seq))
}

func (r *Runtime) setTimeout(call goja.FunctionCall) goja.Value {
	return r.setTimer(r.newTimer(call, 2), call.Argument(1).ToFloat())
}

func (r *Runtime) setImmediate(call goja.FunctionCall) goja.Value {
	return r.setTimer(r.newTimer(call, 1), 0)
}

func (r *Runtime) setInterval(call goja.FunctionCall) goja.Value {
	t := r.newTimer(call, 2)
	if t.interval = call.Argument(1).ToFloat(); t.interval < 1 || math.IsNaN(t.interval) {
		t.interval = 1
	}
	return r.setTimer(t, t.interval)
}

// newTimer makes a timer that calls the first argument with call.Arguments[rest:].
func (r *Runtime) newTimer(call goja.FunctionCall, rest int) *timer {
	callback, ok := goja.AssertFunction(call.Argument(0))
	if !ok {
		panic(r.vm.NewTypeError("A timer needs a function. To sleep, use: await atp.sleep(ms)"))
	}
	args := slices.Clone(call.Arguments[min(rest, len(call.Arguments)):])
	r.timers.made++
	return &timer{id: r.timers.made, fire: func() { values.Must(callback(nil, args...)) }}
}

// setTimer asks the server to fire t after ms, and returns its id.
func (r *Runtime) setTimer(t *timer, ms float64) goja.Value {
	if t.due = r.clock; ms > 0 {
		t.due += int64(min(ms, maxDelay))
	}
	call := wire.Call{Op: wire.OpTimer, Args: strconv.AppendInt(nil, t.due, 10), Line: r.here().Line}
	t.seq = r.send(call, func(*wire.Result) { r.fireThrough(t) })
	i, _ := slices.BinarySearchFunc(r.timers.queue, t, (*timer).compare)
	r.timers.queue = slices.Insert(r.timers.queue, i, t)
	if t.id != 0 {
		if r.timers.byID == nil {
			r.timers.byID = map[int64]*timer{}
		}
		r.timers.byID[t.id] = t
	}
	return r.vm.ToValue(t.id)
}

// fireThrough fires last and every timer before it, so that timers keep their order
// whichever of their results comes first.
func (r *Runtime) fireThrough(last *timer) {
	limit := *last
	for len(r.timers.queue) > 0 && r.timers.queue[0].compare(&limit) <= 0 && r.outcome.Failure == nil {
		t := r.timers.queue[0]
		r.withdraw(t)
		r.runTask(func() {
			if t.interval > 0 {
				r.setTimer(t, t.interval) // first, so that the callback can clear it
			}
			t.fire()
		})
	}
}

func (r *Runtime) clearTimer(call goja.FunctionCall) goja.Value {
	if t := r.timers.byID[call.Argument(0).ToInteger()]; t != nil {
		r.withdraw(t)
	}
	return goja.Undefined()
}

func (r *Runtime) withdraw(t *timer) {
	delete(r.timers.byID, t.id)
	if i, _ := slices.BinarySearchFunc(r.timers.queue, t, (*timer).compare); i == 0 {
		r.timers.queue = r.timers.queue[1:]
	} else {
		r.timers.queue = slices.Delete(r.timers.queue, i, i+1)
	}
	if _, open := r.calls.open[t.seq]; open {
		delete(r.calls.open, t.seq)
		r.outcome.Cleared = append(r.outcome.Cleared, t.seq)
	}
}
