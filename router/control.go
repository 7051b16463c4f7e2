package router

import (
	"cmp"
	"math"
	"slices"
)

// This file routes a request as an experiment's control would. The control picks a backend
// when the request arrives, as nginx does. The request then waits for that backend alone, in
// the order of arrival, as it would in the engine's own queue.

// LeastConnections is the Request.Control that does what nginx's least_conn does.
const LeastConnections = "least-connections"

// An assignment is the control's choice for a job.
type assignment struct {
	member *member // nil if the job has no control, or the control has no backend for it
	tied   bool    // another backend had as few requests
}

// assign returns the control's choice. A job keeps the host that it has, if it can.
func (j *job) assign(had *member) assignment {
	if j.Control == "" {
		return assignment{}
	}
	// Logprobs are only right on some pools, so for them a preference is more than a wish.
	pool := j.Control
	switch {
	case j.Features&Logprobs != 0 && j.prefer != "":
		pool = j.prefer
	case j.only != "" || j.Backend != "":
		pool = LeastConnections
	}
	allowed := func(m *member) bool { return j.fits(m) && (pool == LeastConnections || m.pool.is(pool)) }

	var best assignment
	for _, m := range j.model.members {
		switch h := m.host; {
		case !allowed(m) || !h.Usable():
		case had != nil && h == had.host:
			return assignment{member: m}
		case best.member == nil:
			best.member = m
		case h != best.member.host: // Of the pools that share a host, the first one serves.
			other := best.member.host
			order := cmp.Compare(j.connections(h), j.connections(other))
			if order <= 0 {
				best.tied = order == 0
			}
			if cmp.Or(order, cmp.Compare(h.lastTie, other.lastTie)) < 0 {
				best.member = m
			}
		}
	}
	// A control may have a model loaded, but never in place of a pool that serves it.
	inService := func(m *member) bool {
		return j.fits(m) && (m.host.Usable() || m.host.state() == Loading && !allowed(m))
	}
	if at := slices.IndexFunc(j.model.members, allowed); at >= 0 && !slices.ContainsFunc(j.model.members, inService) {
		best.member = j.model.members[at]
	}
	return best
}

// connections is what nginx would count for the host. A retry goes last to one that is failing.
func (j *job) connections(h *host) int {
	if j.attempt > 1 && h.failing {
		return math.MaxInt
	}
	return h.load() + h.waiting
}

// strays reports whether the job has a control that can't be followed.
func (j *job) strays() bool { return j.Control != "" && j.assigned.member == nil }

// policyFor returns the policy that applies to a job. One that the control has assigned has a
// single candidate, so all that matters is that the policy isn't Adaptive.
func (r *Router) policyFor(j *job) Policy {
	if j.assigned.member != nil {
		return LeastBusy
	}
	return r.plan.Policy
}
