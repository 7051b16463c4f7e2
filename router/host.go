package router

import (
	"cmp"
	"math"
	"time"

	"github.com/draftgate/draftgate/internal/estimate"
)

// A host is the live side of a Backend. It outlives plans, so that its load
// survives a reload, and it is shared by the models that list it.
type host struct {
	Backend
	report    Report
	residency Residency
	members   []*member // none once it has left the plan
	device    *device

	running []*Lease
	// claimed is the predicted work of the jobs that wait for this host.
	claimed    time.Duration
	lastTie    Ticket // of the job that it last got as one of several equals; see Router.leastConnected
	fairQueue  fairQueue
	served     bool      // it has been granted a lease
	failing    bool      // it turned its last attempt away
	lastFailed uint64    // the digest of the request that it last took and failed, until that succeeds
	drained    bool      // by an operator
	lastReply  time.Time // when the latest whole one ended
	// cacheSaves is the seconds of prefill that its cache has lately saved each request.
	cacheSaves estimate.Average
	peers      peers

	// ahead is how many requests it may be sent beyond its slots; see host.noteOverhead.
	ahead int

	crowded  estimate.SlotLimit // see Router.noteCrowding
	queueing estimate.SlotLimit // see host.noteQueueing
	serial   bool               // it has been found to have one slot
	parallel bool               // it has been seen to write two replies at once
}

func (r *Router) host(id string) *host {
	h := r.hosts[id]
	if h == nil {
		h = &host{
			Backend: Backend{ID: id},
			report:  Report{State: Down, Breaker: Closed, Detail: "not reached yet"},
			device:  &device{},
			peers:   peers{each: map[string]peerLoad{}},
		}
		r.hosts[id] = h
	}
	return h
}

func (h *host) state() State {
	switch {
	case h.drained || h.held() && h.load() > 0:
		return Draining
	case h.residency.State != "" && h.residency.State != Up:
		return h.residency.State
	}
	return h.report.State
}

// HidesDrafts implements estimate.Server.
func (h *host) HidesDrafts() bool { return h.report.Engine == "ollama" }

// Usable implements estimate.Server.
func (h *host) Usable() bool { return h.state() == Up && h.report.Breaker != Open }

// held reports whether the host takes no requests until its model has been loaded.
func (h *host) held() bool { return h.residency.State == Unloaded || h.residency.State == Loading }

// expected reports whether a request may count on the host, now or after a wait.
func (h *host) expected() bool { return h.Usable() || (h.held() || h.restarting()) && !h.drained }

// restarting reports whether the host should be loaded, and doesn't say that it is up. Its
// owner is about to load it again, or its first report is on its way.
func (h *host) restarting() bool { return h.residency.State == Up && h.report.State != Up }

// load counts the requests of all replicas.
func (h *host) load() int { return len(h.running) + h.peers.sum.InFlight }

// foreign counts the requests that reached the host through no replica.
func (h *host) foreign() int { return max(h.report.Others-h.peers.sum.InFlight, 0) }

// slots is zero if unknown.
func (h *host) slots() int {
	if h.serial && h.Slots+h.report.Slots == 0 {
		return 1
	}
	return cmp.Or(h.Slots, h.report.Slots)
}

// context is the largest int if unknown, so that anything fits.
func (h *host) context() int { return cmp.Or(h.report.Context, h.Context, math.MaxInt) }

// capacity is how many requests the host may hold now.
func (h *host) capacity(now time.Time) int {
	if h.report.Breaker == HalfOpen {
		return 1
	}
	capacity := h.slots()
	switch foreign := h.foreign(); {
	case capacity > 0:
		// One always goes, to take its turn among the others in the engine's queue.
		capacity = max(capacity-foreign, 1) + h.ahead
	case foreign > 0 && h.report.Queues:
		capacity = 1
	default:
		capacity = math.MaxInt
	}
	if limit, ok := h.crowded.Limit(now); ok {
		return min(capacity, limit)
	}
	return capacity
}

// overbooked reports whether one more request would have to wait in the engine.
func (h *host) overbooked() bool { return h.ahead > 0 && h.load() >= h.slots() }

func (h *host) free(now time.Time) bool { return h.Usable() && h.load() < h.capacity(now) }

// wait predicts how long a job would wait for this host, which is full, behind
// other jobs' claims.
func (h *host) wait(now time.Time, claimed time.Duration) time.Duration {
	wait := (claimed + h.peers.sum.Claimed) / time.Duration(h.capacity(now))
	if rate := h.rate(now) + h.peers.sum.Rate; rate > 0 {
		wait += duration(1 / rate)
	}
	return wait + h.residency.wait(now)
}

// rate is how many of this replica's leases should end each second.
func (h *host) rate(now time.Time) float64 {
	rate := 0.0
	for _, lease := range h.running {
		rate += 1 / max(lease.remaining(now), minSeconds)
	}
	return rate
}

// restarted notes that the process may be a new one: its cache is empty, and
// whatever made it collapse may be fixed.
func (h *host) restarted() {
	h.crowded, h.queueing, h.serial, h.parallel = estimate.SlotLimit{}, estimate.SlotLimit{}, false, false
	h.failing = false
	for _, m := range h.members {
		m.instance.emptyCache()
		m.Restarted(!h.served)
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
