package backends

import "time"

// A load tells other clients' requests from ours, in the total that an engine shows.
type load struct {
	ours int // in flight now
	peak int // the most of ours since the engine was last asked

	total   int // running or waiting, by its last word
	changed time.Time
	owned   int // how many of that total may be ours

	others int
	queues bool // some of the total have to wait
}

// addOurs counts a request in or out.
func (m *meter) addOurs(delta int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.load.ours += delta
	m.load.peak = max(m.load.peak, m.load.ours)
}

func (m *meter) others() (n int, queues bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.load.others, m.load.queues
}

// see takes the engine's gauges. They tell of some moment in the past, so any
// request that could then have been ours is taken to be.
func (l *load) see(now time.Time, running, waiting int, lag time.Duration) {
	if total := running + waiting; total != l.total || now.Sub(l.changed) >= lag {
		l.total, l.changed, l.owned = total, now, 0
	}
	l.owned, l.peak = max(l.owned, l.peak), l.ours
	l.others = max(l.total-l.owned, 0)
	l.queues = l.others > 0 && waiting > 0
}
