package gateway

import (
	"math/bits"
	"sync"
)

// A bodyBuffer holds a request's body. Reusing them spares the collector, which
// would otherwise take a third of a large request's time.
type bodyBuffer struct {
	data []byte
	pool *sync.Pool
}

// bodyBuffers has four sizes to each doubling, so that a buffer is at most a
// quarter larger than what limits.waiting counts for it.
var bodyBuffers [4 * bits.UintSize]sync.Pool

const minBodyBuffer = 2 << 10

// newBodyBuffer returns one of at least size bytes, which aren't cleared.
func newBodyBuffer(size int) *bodyBuffer {
	last := uint(max(size, minBodyBuffer) - 1)
	shift := bits.Len(last) - 3
	quarters := last >> shift // from 4 to 7
	pool := &bodyBuffers[4*shift+int(quarters-4)]
	if b, ok := pool.Get().(*bodyBuffer); ok {
		return b
	}
	return &bodyBuffer{data: make([]byte, (quarters+1)<<shift), pool: pool}
}

func (b *bodyBuffer) release() {
	if b != nil {
		b.pool.Put(b)
	}
}
