package sandbox

import (
	"bytes"
	"strconv"
)

// Timer returns the clock value at which a call of [OpTimer] fires, and whether atp.sleep made it.
func (c Call) Timer() (due int64, sleeps bool) {
	due, sleeps, _ = parseTimer(c.Args) // it was checked on arrival
	return due, sleeps
}

func parseTimer(args []byte) (due int64, sleeps bool, err error) {
	if args, sleeps = bytes.CutPrefix(args, []byte("[")); sleeps {
		args = bytes.TrimSuffix(args, []byte("]"))
	}
	due, err = strconv.ParseInt(string(args), 10, 64)
	return due, sleeps, err
}
