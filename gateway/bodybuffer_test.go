package gateway

import (
	"runtime"
	"testing"
)

func TestSpareBodyBufferIsReusedButNotKeptAlive(t *testing.T) {
	b := newBodyBuffer(3 << 20)
	b.release()
	if newBodyBuffer(3<<20) != b {
		t.Error("the spare buffer wasn't used")
	}
	spare := b.self
	b.release()
	runtime.GC()
	if spare.Value() != nil {
		t.Error("the spare buffer outlived a collection")
	}
}

func TestBodyBuffersFitWithLittleToSpare(t *testing.T) {
	for power := minBodyBuffer; power <= 1<<20; power *= 2 {
		for _, size := range []int{power, power + 1, power * 5 / 4, power*5/4 + 1, 2*power - 1} {
			b := newBodyBuffer(size)
			if got := len(b.data); got < size || got > size*5/4 {
				t.Errorf("a buffer for %d bytes has %d", size, got)
			}
			b.release()
		}
	}
}
