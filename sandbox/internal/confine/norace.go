//go:build !race

package confine

// RaceDetector is true in race builds, whose shadow memory is far larger than a script's own.
const RaceDetector = false
