// Fermata runs agents' scripts against their tools, with pauses that outlive the process.
//
// Run "fermata help" for its commands.
package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/fermata/fermata/internal/cli"
)

// heapFloor keeps the collector from running every few calls while the heap is small. A
// higher GOGC would do that too, but would multiply a large heap. Its pages are never touched.
const heapFloor = 16 << 20

func main() {
	floor := make([]byte, heapFloor)
	time.AfterFunc(time.Second, debug.FreeOSMemory) // heapFloor would delay collecting the garbage of start-up
	go freeMemoryAfterBursts()
	status := cli.Main()
	runtime.KeepAlive(floor)
	os.Exit(status)
}
