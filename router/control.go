package router

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// This file routes a request as an experiment's control would. The control picks a backend
// when the request arrives, as nginx does. The request then waits for that backend alone, in
// the order of arrival, as it would in the engine's own queue. Retries are routed as usual.

// LeastConnections is the Request.Control that does what nginx's least_conn does.
const LeastConnections = "least-connections"

// strays reports whether the job has a control, and no backend from it.
func (j *job) strays() bool { return j.Control != "" && j.attempt == 1 && j.assigned == nil }

// policyFor returns the policy that applies to a job. One that the control has assigned has a
// single candidate, so all that matters is that the policy isn't Adaptive.
func (r *Router) policyFor(j *job) Policy {
	if j.assigned != nil {
		return LeastBusy
	}
	return r.plan.Policy
}

// assign gives a job the control's choice, unless it has it. That waits until the job's key
// has room for it, and is left out where the job would be refused for it.
func (r *Router) assign(now time.Time, j *job, mayWait bool) {
	if !j.strays() || r.atLimit(now, j) {
		return
	}
	m, tied := r.leastConnected(now, j)
	if m == nil || !mayWait && !m.host.free(now) {
		return
	}
	if j.assigned = m; tied {
		m.host.lastTie = j.ticket
	}
}

// reassign returns the member that takes the place of one that the job had before a change.
func (j *job) reassign(had *member) *member {
	at := slices.IndexFunc(j.model.members, func(m *member) bool { return had != nil && m.host == had.host && j.controlAllows(m) })
	if at < 0 {
		return nil
	}
	return j.model.members[at]
}

// leastConnected returns the control's choice for a job, or nil if it has none. Equal backends
// take turns, and tied says whether there were such.
func (r *Router) leastConnected(now time.Time, j *job) (best *member, tied bool) {
	fewest := math.MaxInt
	for _, m := range j.model.members {
		// Of the pools that share a host, the first one serves.
		if !j.controlAllows(m) || best != nil && m.host == best.host || r.needsSwap(now, j, m.host) {
			continue
		}
		waiting, _ := r.waitingFor(now, m.host)
		connections := m.host.load() + waiting
		if !m.host.Usable() && m.host.state() != Unloaded {
			connections += math.MaxInt32 // It is starting, and nginx would pass it over.
		}
		order := cmp.Compare(connections, fewest)
		if order <= 0 {
			tied = order == 0
		}
		if order < 0 || order == 0 && m.host.lastTie < best.host.lastTie {
			best, fewest = m, connections
		}
	}
	return best, tied
}

// controlAllows reports whether the job's control may choose the member.
func (j *job) controlAllows(m *member) bool {
	switch {
	case !j.fits(m):
		return false
	case j.only != "" || j.Backend != "":
		return true
	case j.Features&Logprobs != 0 && j.prefer != "":
		return m.pool.is(j.prefer) // Other pools may give wrong logprobs.
	}
	return j.Control == LeastConnections || m.pool.is(j.Control)
}

// needsSwap reports whether a host could be loaded only in place of another profile of the
// job's model, which runs or is awaited on the same device. The control never asks for that.
func (r *Router) needsSwap(now time.Time, j *job, h *host) bool {
	return h.state() == Unloaded && slices.ContainsFunc(j.model.members, func(m *member) bool {
		if m.host == h || m.host.device != h.device || !j.fits(m) {
			return false
		}
		waiting, _ := r.waitingFor(now, m.host)
		return m.host.state() != Unloaded || waiting > 0
	})
}
