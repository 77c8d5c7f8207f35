// Package e2e tests the real fermata binary from outside: over its port, its standard
// streams, a terminal and signals, against mock upstreams on loopback.
//
// It holds only tests. Those of the command line are the scripts in testdata/cli.
package e2e
