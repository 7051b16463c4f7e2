package alloctest

import (
	"runtime"
	"testing"
)

var escaped *[64]byte

func TestAllocationIsCounted(t *testing.T) {
	if got := PerRun(func() { escaped = new([64]byte) }); got != 1 {
		t.Errorf("got %v allocations, want 1", got)
	}
	runtime.KeepAlive(escaped)
}

func TestAnotherGoroutinesBurstIsNotCounted(t *testing.T) {
	// The other goroutine allocates during each of the first 50 calls.
	turn, done := make(chan struct{}), make(chan struct{})
	defer close(turn)
	go func() {
		for range turn {
			escaped = new([64]byte)
			done <- struct{}{}
		}
	}()
	calls := 0
	if got := PerRun(func() {
		if calls++; calls <= 50 {
			turn <- struct{}{}
			<-done
		}
	}); got != 0 {
		t.Errorf("got %v allocations, want 0", got)
	}
}
