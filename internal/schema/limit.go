package schema

import (
	"cmp"
	"context"
	"errors"
)

// A Limit bounds one compilation or one check. The zero value is enough for any ordinary schema.
type Limit struct {
	// Context, if set, stops the work soon after it ends, with its cause as the error.
	Context context.Context
	// Steps limits the work, in units of about 10 ns that are counted the same on every machine. The default grows with the input.
	Steps int64
}

// ErrTooComplex says that a [Limit] has run out of steps.
var ErrTooComplex = errors.New("it takes too many steps to check: send less at a time, or simplify the schema")

// With references, a few lines of schema can ask for billions of steps.
const (
	baseSteps    = 200_000_000
	stepsPerByte = 1000
	pollEvery    = 20_000
)

// A meter counts the steps of one piece of work.
type meter struct {
	ctx                   context.Context
	spent, most, nextPoll int64
	// timed is set if pattern matching is bounded by the context rather than by steps,
	// because its worst case is far above its usual cost.
	timed bool
}

// A stop is the panic that abandons a piece of work.
type stop struct{ error }

// run does work on an input of that size, until it returns or stops.
func (l Limit) run(size int, work func(*meter) error) (err error) {
	m := &meter{ctx: l.Context, most: cmp.Or(l.Steps, baseSteps+stepsPerByte*int64(size)), timed: l.Context != nil && l.Steps == 0}
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case stop:
			err = cause.error
		default:
			panic(cause)
		}
	}()
	return work(m)
}

// spend counts steps before they are taken, and stops the work at the limit.
func (m *meter) spend(steps int) {
	if m.spent += int64(steps); m.spent > m.most {
		panic(stop{ErrTooComplex})
	}
	if m.spent >= m.nextPoll {
		m.poll()
	}
}

func (m *meter) poll() {
	m.nextPoll = m.spent + pollEvery
	if m.ctx != nil && m.ctx.Err() != nil {
		panic(stop{context.Cause(m.ctx)})
	}
}
