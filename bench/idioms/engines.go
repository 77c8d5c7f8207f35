package main

import (
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/fermata/fermata/protocol"
	"github.com/fermata/fermata/sandbox"
)

//go:embed harness.js
var harness string

// A timing is one run of an idiom. Hash is empty if it ran out of time.
type timing struct {
	Took time.Duration
	Hash string
}

// call is an expression that measures the idiom on n items. Mark is the source of a function.
func (i idiom) call(n int, mark string) string {
	return fmt.Sprintf("measure(({n, %s}) => {%s}, %q.match(/\\w+/g) ?? [], %d, %q, %s)",
		strings.Join(i.inputs, ", "), i.code, strings.Join(i.inputs, " "), n, i.letter, mark)
}

// inNode runs the idiom once at each size, in a new process, since a script too starts with no warm code.
func inNode(ctx context.Context, i idiom, sizes [2]int) (timings [2]timing, err error) {
	var script strings.Builder
	script.WriteString(harness + "const timings = []\n")
	for _, n := range sizes {
		fmt.Fprintf(&script, "{ const at = [], Hash = await %s; timings.push({Hash, Took: Number(at[1] - at[0])}) }\n",
			i.call(n, "() => at.push(process.hrtime.bigint())"))
	}
	node := exec.CommandContext(ctx, "node", "--input-type=module")
	node.Env, node.Stderr = append(os.Environ(), "TZ=UTC", "LC_ALL=en_US.UTF-8"), os.Stderr
	node.Stdin = strings.NewReader(script.String() + "console.log(JSON.stringify(timings))")
	output, err := node.Output()
	if err != nil {
		return timings, fmt.Errorf("node: %w", err)
	}
	return timings, json.Unmarshal(output, &timings)
}

type noTools struct{}

func (noTools) Lookup(sandbox.Query) sandbox.Names { return sandbox.Names{} }
func (noTools) Emit(protocol.Event)                {}

// inSandbox times the step between two timers, as a script's own clock stands still.
func inSandbox(ctx context.Context, pool *sandbox.Pool, i idiom, n int, limit time.Duration) (t timing, err error) {
	source := harness + "return " + i.call(n, "() => new Promise(resolve => setTimeout(resolve))")
	vm, _, err := pool.Start(ctx, sandbox.Script{Source: source}, nil, noTools{}, time.Minute)
	if err != nil {
		return t, err
	}
	defer vm.Close()
	step, err := vm.Deliver(ctx, []sandbox.Result{{Seq: 1}}, limit)
	if t.Took = step.Took; err == nil {
		step, err = vm.Deliver(ctx, []sandbox.Result{{Seq: 2}}, time.Minute)
	}
	switch {
	case err != nil:
		return t, err
	case step.Failure == nil:
		return t, json.Unmarshal(step.Value, &t.Hash)
	case step.Failure.Code == protocol.CodeTimeout:
		return timing{Took: limit}, nil
	}
	return t, step.Failure
}
