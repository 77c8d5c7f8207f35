// Fermata runs agents' scripts against their tools, with pauses that outlive the process.
//
// Run "fermata help" for its commands.
package main

import (
	"os"

	"github.com/fermata/fermata/internal/cli"
)

func main() { os.Exit(cli.Main()) }
