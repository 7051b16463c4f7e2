// Package alloctest counts a function's allocations in tests.
package alloctest

import (
	"math"
	"testing"
)

// PerRun returns how many times a call of f allocates.
//
// [testing.AllocsPerRun] counts the whole process, and so blames f for whatever
// the runtime, or a goroutine left by an earlier test, allocates meanwhile. Those
// can only add to a count, so PerRun takes the least of many short ones.
func PerRun(f func()) float64 {
	const rounds, runsPerRound = 100, 5
	least := math.Inf(1)
	for round := 0; round < rounds && least > 0; round++ {
		least = min(least, testing.AllocsPerRun(runsPerRound, f))
	}
	return least
}
