//go:build race

package confine

// RaceDetector is set in builds whose shadow memory dwarfs a script's own.
const RaceDetector = true
