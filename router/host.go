package router

import (
	"math"
	"time"
)

// A host is the live side of a Backend. It outlives plans, so that its load
// survives a reload, and it is shared by the models that list it.
type host struct {
	Backend
	report  Report
	members []*member // none once it has left the plan
	device  *device

	running []*Lease
	// claimed is the predicted work of the jobs that wait for this host.
	claimed   time.Duration
	served    int64     // leases granted; the clock by which its cache ages
	failing   bool      // its last attempt failed
	drained   bool      // by an operator
	heldUntil time.Time // see Router.Hold
	crowd     crowding
	peers     peers
}

func (r *Router) host(id string) *host {
	h := r.hosts[id]
	if h == nil {
		h = &host{
			Backend: Backend{ID: id},
			report:  Report{State: Down, Breaker: Closed, Detail: "not reached yet"},
			device:  &device{},
		}
		r.hosts[id] = h
	}
	return h
}

func (h *host) state() State {
	switch {
	case h.drained || h.held() && h.load() > 0:
		return Draining
	case h.held():
		return Loading
	}
	return h.report.State
}

func (h *host) usable() bool { return h.state() == Up && h.report.Breaker != Open }

func (h *host) held() bool { return !h.heldUntil.IsZero() }

// expected reports whether a request may count on the host, now or after a wait.
func (h *host) expected() bool { return h.usable() || h.held() && !h.drained }

// load counts the requests of all replicas.
func (h *host) load() int { return len(h.running) + h.peers.sum.InFlight }

// foreign counts the requests that reached the host through no replica.
func (h *host) foreign() int { return max(h.report.Others-h.peers.sum.InFlight, 0) }

// slots is zero if unknown.
func (h *host) slots() int {
	if h.Slots > 0 {
		return h.Slots
	}
	return h.report.Slots
}

// context is the largest int if unknown, so that anything fits.
func (h *host) context() int {
	switch {
	case h.report.Context > 0:
		return h.report.Context
	case h.Context > 0:
		return h.Context
	}
	return math.MaxInt
}

// capacity is how many requests the host may hold now.
func (h *host) capacity(now time.Time) int {
	if h.report.Breaker == HalfOpen {
		return 1
	}
	capacity := h.slots()
	switch foreign := h.foreign(); {
	case capacity > 0:
		// One always goes, to take its turn among the others in the engine's queue.
		capacity = max(capacity-foreign, 1)
	case foreign > 0 && h.report.Queues:
		capacity = 1
	default:
		capacity = math.MaxInt
	}
	if h.crowd.limit > 0 && now.Before(h.crowd.until) {
		return min(capacity, h.crowd.limit)
	}
	return capacity
}

func (h *host) free(now time.Time) bool { return h.usable() && h.load() < h.capacity(now) }

// wait predicts how long a job would wait for this host, which is full, behind
// other jobs' claims.
func (h *host) wait(now time.Time, claimed time.Duration) time.Duration {
	wait := (claimed + h.peers.sum.Claimed) / time.Duration(h.capacity(now))
	if rate := h.rate(now) + h.peers.sum.Rate; rate > 0 {
		wait += duration(1 / rate)
	}
	if h.held() {
		// A change that is overdue may well take as long again.
		wait += max(h.heldUntil.Sub(now).Abs(), time.Second)
	}
	return wait
}

// rate is how many of this replica's leases should end each second.
func (h *host) rate(now time.Time) float64 {
	rate := 0.0
	for _, lease := range h.running {
		rate += 1 / max(lease.remaining(now), 1e-6)
	}
	return rate
}

// restarted notes that the process may be a new one: its cache is empty, and
// whatever made it collapse may be fixed.
func (h *host) restarted() {
	h.crowd = crowding{}
	h.failing = false
	for _, m := range h.members {
		m.cache.forget(h.served)
		m.probes.encourage()
		// A first contact is no restart, and keeps what a snapshot restored.
		if m.drafts.sparse && h.served > 0 {
			m.drafts = draftHistory{}
			m.pool.model.refresh()
		}
		for i := range m.pool.cells {
			m.pool.cells[i].probes.encourage()
		}
	}
}

// A device is what backends compete for. It integrates their load over time, so
// that a reply can be set against the concurrency that it met.
type device struct {
	load    int
	area    float64 // load × seconds
	updated time.Time
}

func (d *device) add(now time.Time, delta int) {
	if d.load > 0 && now.After(d.updated) {
		d.area += float64(d.load) * now.Sub(d.updated).Seconds()
	}
	if d.load == 0 || now.After(d.updated) {
		d.updated = now
	}
	d.load += delta
}

// crowding detects an engine whose drafts break above some concurrency: its
// replies come back empty, with nothing accepted.
type crowding struct {
	streak int // broken replies with no sound one at their load in between
	least  int // the lowest load among them
	limit  int
	until  time.Time
}

const (
	crowdStreak = 3
	crowdHold   = 10 * time.Minute
)

// note takes a reply and the most requests that ran beside it, itself included.
// It reports whether the limit was just set.
func (c *crowding) note(now time.Time, broken bool, load int) bool {
	if !broken {
		if load >= c.least {
			c.streak = 0
		}
		return false
	}
	if c.streak == 0 || load < c.least {
		c.least = load
	}
	if c.streak++; c.streak < crowdStreak || now.Before(c.until) && c.limit < c.least {
		return false
	}
	c.streak, c.limit, c.until = 0, c.least-1, now.Add(crowdHold)
	return true
}
