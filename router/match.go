package router

import (
	"math"
	"slices"
	"time"
)

// offer fills a host's free slots from the queue. Once several jobs have passed them
// up, it asks only those that wait for this very host, which may have nowhere else to go.
func (r *Router) offer(now time.Time, h *host) {
	var declined [2 * maxOffers]*job
	for n := 0; n < len(declined) && h.free(now); {
		switch j := r.match(now, h, declined[:n]); {
		case j == nil:
			return
		case r.place(now, j, true):
			r.queue.remove(j)
		default:
			declined[n] = j
			n++
		}
	}
}

func (r *Router) offerAll(now time.Time) {
	r.queue.reconsider = r.limits.nextReturn(now)
	for _, h := range r.order {
		r.offer(now, h)
	}
}

// offerAfter offers what an ended lease has freed: its slot, and its key's place.
func (r *Router) offerAfter(now time.Time, lease *Lease) {
	r.offer(now, lease.held.member.host)
	if j := lease.held.job; j.MaxConcurrent > 0 && r.queue.keys[j.Key] > 0 {
		r.offerAll(now)
	}
}

// match returns the waiting job that should have a host's free slot. It has the highest
// priority, then the key that has had the least service there, and then suits the host best.
func (r *Router) match(now time.Time, h *host, declined []*job) *job {
	var best *job
	var bestClock, bestRank float64
	var in *instance
	// toCompare is how many more of best's peers are looked at.
	toCompare, oneKey := 0, len(r.queue.keys) == 1
	for _, j := range r.queue.jobs {
		if best != nil && (j.Priority < best.Priority || toCompare == 0 && oneKey) {
			break
		}
		clock := 0.0
		if !oneKey {
			clock = h.fairQueue.clock(j.Key, j.Priority)
		}
		first := best == nil || clock < bestClock
		if !first && (clock > bestClock || toCompare == 0) {
			continue
		}
		if in == nil || in.model != j.model {
			in = h.instanceOf(j.model)
		}
		m := j.bestMember(now, in)
		if m == nil || r.atLimit(now, j) || slices.Contains(declined, j) || len(declined) >= maxOffers && (j.claim != h || h.leftForPeer(now, j)) {
			continue
		}
		rank := j.rank(now, m)
		if !first {
			toCompare--
		}
		if !first && rank >= bestRank || r.sparesCaches(now, j, m) {
			continue
		}
		best, bestClock, bestRank = j, clock, rank
		if first {
			toCompare = matchWindow - 1
			if r.overdue(now, j) || len(declined) >= maxOffers || !r.policyFor(j).adaptive() {
				toCompare = 0
			}
		}
	}
	return best
}

// overdue reports whether the job has waited so long that it goes before any that suits a
// backend better. That is half of the queue's limit. A deferred job may well wait that long,
// so for it, it is three quarters. Else several such would leave no time for warm requests.
func (r *Router) overdue(now time.Time, j *job) bool {
	left := r.plan.MaxWait / 2
	if j.deferred {
		left /= 2
	}
	return r.plan.MaxWait > 0 && now.Sub(j.queued) > r.plan.MaxWait-left
}

// sparesCaches reports whether the job would leave the member's free slot to the
// conversations that it would evict.
func (r *Router) sparesCaches(now time.Time, j *job, m *member) bool {
	if !m.Cache.Evicts() {
		return false
	}
	cached, _ := m.cached(j)
	e := r.predictEviction(now, j, m, m.Prefill(j.prompt-cached))
	r.deferUntil(j, m, e.recheck)
	return e.defers()
}

// A prospect is what a waiting job can expect of a backend. It is worked out
// once, since a long queue is ranked each time that a slot frees.
type prospect struct {
	service float64 // seconds; zero if not worked out
	// handicap is the logarithm of service over the job's typical one: negative where
	// this backend does the job better than the others do.
	handicap float64
}

func (j *job) prospect(c *candidate) prospect {
	service := max(c.Service(), minSeconds)
	return prospect{service, math.Log(service / j.typical)}
}

// appraise prepares a job that is about to wait for ranking.
func (j *job) appraise(candidates []candidate) {
	rate, hosts := 0.0, 0
	for i := range candidates {
		if isBestOfItsHost(candidates, &candidates[i]) {
			rate, hosts = rate+1/max(candidates[i].Service(), minSeconds), hosts+1
		}
	}
	j.typical = float64(hosts) / rate
	j.prospects = make([]prospect, len(j.model.pools))
	for i := range candidates {
		c := &candidates[i]
		if p := &j.prospects[c.member.pool.index]; p.service == 0 && j.holder(c.member.instance) == nil {
			*p = j.prospect(c)
		}
	}
}

// isBestOfItsHost reports whether c is the fastest of the candidates on its host.
func isBestOfItsHost(candidates []candidate, c *candidate) bool {
	if len(c.member.instance.members) == 1 {
		return true
	}
	sameHost := func(o *candidate) bool { return o.member.host == c.member.host }
	return c == &candidates[lowest(candidates, sameHost, 0, (*candidate).Service)]
}

// bestMember returns the one of an instance's members that should serve the job the
// fastest, or nil if the job fits none.
func (j *job) bestMember(now time.Time, in *instance) (best *member) {
	if in == nil {
		return nil
	}
	for _, m := range in.members {
		if j.fits(m) && (best == nil || j.prospectOn(now, m).service < j.prospectOn(now, best).service) {
			best = m
		}
	}
	return best
}

// rank orders the jobs that could take a member's slot, lowest first. Short jobs
// go first, which lowers the mean wait, and so do those that this backend is
// comparatively good at, which raises what the fleet can serve. Age outweighs
// both in the end, and sooner where a job holds up only one of many slots.
func (j *job) rank(now time.Time, m *member) float64 {
	p := j.prospectOn(now, m)
	cost := p.service + suitabilityWeight*j.model.TypicalService()*p.handicap
	return cost/float64(max(m.host.slots(), 1)) + ageWeight*float64(j.arrived.UnixNano())/float64(time.Second)
}

func (j *job) prospectOn(now time.Time, m *member) prospect {
	cold := j.holder(m.instance) == nil
	if p := j.prospects[m.pool.index]; cold && p.service != 0 {
		return p
	}
	var c candidate
	c.predict(now, j, m, m.pool.StepsPerToken(&j.text))
	p := j.prospect(&c)
	if cold {
		j.prospects[m.pool.index] = p
	}
	return p
}
