package plan

import "time"

// A backlog is the gateway's queue, as far as it bears on when to switch. A busy
// fleet falls behind while a backend loads, and the waiting grows with the square
// of that time. Switches so cost far less apart than back to back.
type backlog struct {
	queued int
	first  int       // were queued at since
	since  time.Time // when the queue formed, or a switch left it
}

// catchUp is the most load times that a switch waits for the queue.
const catchUp = 8

func (b *backlog) see(now time.Time, queued int) {
	if b.queued == 0 {
		b.first, b.since = queued, now
	}
	b.queued = queued
}

// clearing reports whether there is a queue that is worth waiting out. One that
// doesn't shrink within a load time comes of an overload, which only a switch can
// end, or of clients that wait for each reply.
func (b *backlog) clearing(now time.Time, load time.Duration) bool {
	age := now.Sub(b.since)
	return b.queued > 0 && (age < load || b.queued < b.first && age < catchUp*load)
}
