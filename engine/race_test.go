//go:build race

package engine_test

// raceDetector shrinks the largest tests, which it would slow tenfold.
const raceDetector = true
