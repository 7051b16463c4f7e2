package gateway

import (
	"math/bits"
	"sync"
	"weak"
)

// A bodyBuffer holds a request's body. Reusing them spares the collector, which
// would otherwise take a third of a large request's time.
type bodyBuffer struct {
	data []byte
	pool *bodyPool
	self weak.Pointer[bodyBuffer]
}

// A bodyPool holds spare buffers of one size, but only until the next collection.
// Those in a sync.Pool would count as live, and so take each size's peak far past
// limits.waiting.
type bodyPool struct {
	mu    sync.Mutex
	spare []weak.Pointer[bodyBuffer]
}

func (p *bodyPool) take() (b *bodyBuffer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for b == nil && len(p.spare) > 0 {
		last := len(p.spare) - 1
		b, p.spare = p.spare[last].Value(), p.spare[:last]
	}
	return b
}

// bodyBuffers has four sizes to each doubling, so that a buffer is at most a
// quarter larger than what limits.waiting counts for it.
var bodyBuffers [4 * bits.UintSize]bodyPool

const minBodyBuffer = 2 << 10

// newBodyBuffer returns one of at least size bytes, which aren't cleared.
func newBodyBuffer(size int) *bodyBuffer {
	last := uint(max(size, minBodyBuffer) - 1)
	shift := bits.Len(last) - 3
	quarters := last >> shift // from 4 to 7
	pool := &bodyBuffers[4*shift+int(quarters-4)]
	if b := pool.take(); b != nil {
		return b
	}
	b := &bodyBuffer{data: make([]byte, (quarters+1)<<shift), pool: pool}
	b.self = weak.Make(b)
	return b
}

func (b *bodyBuffer) release() {
	if b == nil {
		return
	}
	b.pool.mu.Lock()
	defer b.pool.mu.Unlock()
	b.pool.spare = append(b.pool.spare, b.self)
}
