package gateway

import "testing"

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
