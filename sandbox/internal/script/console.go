package script

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dop251/goja"

	"github.com/fermata/fermata/sandbox/internal/wire"
)

// An eventBudget limits one kind of event.
type eventBudget struct {
	events, bytes int
	spent         bool
}

func (a *eventBudget) take(message string) bool {
	a.events++
	a.bytes += len(message)
	a.spent = a.events > wire.MaxEvents || a.bytes > wire.MaxEventBytes
	return !a.spent
}

func (r *Runtime) text(args ...goja.Value) string {
	if r.lookingAhead() { // logs are discarded, and a placeholder cannot be formatted
		return ""
	}
	return wire.Clip(r.values.Format(args, wire.MaxTextBytes), wire.MaxTextBytes)
}

func (r *Runtime) log(level, indent string, args ...goja.Value) {
	if r.logs.spent {
		return
	}
	message := wire.Clip(indent+r.text(args...), wire.MaxTextBytes)
	if r.logs.spent { // a getter may have logged while the arguments were formatted
		return
	}
	if !r.logs.take(message) {
		level, message = "warn", fmt.Sprintf("Further logs are dropped: a script may write %d lines and %d KiB.",
			wire.MaxEvents, wire.MaxEventBytes>>10)
	}
	r.server.Send(&wire.Log{Level: level, Message: message})
}

type console struct {
	r       *Runtime
	groups  int
	counts  map[string]int
	started map[string]int64
}

func (r *Runtime) newConsole() goja.Value {
	c := &console{r: r, counts: map[string]int{}, started: map[string]int64{}}
	object := r.vm.NewObject()
	for _, level := range [...]string{"log", "info", "warn", "error", "debug", "trace"} {
		r.procedure(object, level, func(call goja.FunctionCall) { c.write(level, call.Arguments...) })
	}
	for _, method := range [...]struct {
		name string
		run  func(goja.FunctionCall)
	}{
		{"dir", c.show}, {"table", c.show}, {"assert", c.assert},
		{"group", c.group}, {"groupCollapsed", c.group}, {"groupEnd", c.groupEnd},
		{"count", c.count}, {"countReset", c.countReset},
		{"time", c.time}, {"timeLog", c.timeLog}, {"timeEnd", c.timeEnd},
		{"clear", func(goja.FunctionCall) {}},
	} {
		r.procedure(object, method.name, method.run)
	}
	return object
}

func (c *console) write(level string, args ...goja.Value) {
	c.r.log(level, strings.Repeat("  ", c.groups), args...)
}

func (c *console) printf(level, format string, args ...any) {
	c.write(level, c.r.vm.ToValue(fmt.Sprintf(format, args...)))
}

func (c *console) show(call goja.FunctionCall) { c.write("log", call.Argument(0)) }

func (c *console) assert(call goja.FunctionCall) {
	switch {
	case call.Argument(0).ToBoolean():
	case len(call.Arguments) > 1:
		c.printf("error", "Assertion failed: %s", c.r.text(call.Arguments[1:]...))
	default:
		c.printf("error", "Assertion failed")
	}
}

func (c *console) group(call goja.FunctionCall) {
	if len(call.Arguments) > 0 {
		c.write("log", call.Arguments...)
	}
	c.groups++
}

func (c *console) groupEnd(goja.FunctionCall) { c.groups = max(0, c.groups-1) }

func label(call goja.FunctionCall) string {
	if goja.IsUndefined(call.Argument(0)) {
		return "default"
	}
	return call.Argument(0).String()
}

func (c *console) count(call goja.FunctionCall) {
	name := label(call)
	c.counts[name]++
	c.printf("log", "%s: %d", name, c.counts[name])
}

func (c *console) countReset(call goja.FunctionCall) { delete(c.counts, label(call)) }

func (c *console) time(call goja.FunctionCall) { c.started[label(call)] = c.r.clock }

func (c *console) timeLog(call goja.FunctionCall) {
	name := label(call)
	started, ok := c.started[name]
	if !ok {
		c.printf("warn", "No such label '%s'", name)
		return
	}
	elapsed := c.r.vm.ToValue(fmt.Sprintf("%s: %dms", name, c.r.clock-started))
	c.write("log", slices.Concat([]goja.Value{elapsed}, call.Arguments[min(1, len(call.Arguments)):])...)
}

func (c *console) timeEnd(call goja.FunctionCall) {
	c.timeLog(call)
	delete(c.started, label(call))
}
