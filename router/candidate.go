package router

import "time"

// A candidate is a copy of what is known of one backend, as it bears on one
// request.
type candidate struct {
	Pool    string
	Backend string // Backend.ID

	InFlight int
	Slots    int   // zero if unknown
	Free     bool  // it can take the request now
	Unused   int64 // the model's requests since it last had one

	Wait    time.Duration // for a slot
	Prefill time.Duration
	Decode  time.Duration
	// Others is the time that choosing it costs other requests, less what it
	// saves them by warming a shared prefix.
	Others time.Duration
	// Idle is Prefill plus Decode as they would be with no other request running.
	Idle time.Duration

	Warm      bool // it served this conversation before
	Preferred bool // by a rule
	Fallen    bool // its acceptance has dropped for this request's category
	// Overflow means that it serves only when every other backend is full.
	Overflow bool

	member *member
}

func (c *candidate) service() time.Duration { return c.Prefill + c.Decode }

func (c *candidate) cost() time.Duration { return c.Wait + c.service() + c.Others }

// survey returns the job's candidates in the plan's order. They are valid until
// the next call.
func (r *Router) survey(now time.Time, j *job) []candidate {
	candidates := r.candidates[:0]
	for _, p := range j.model.pools {
		if j.only != "" && !p.is(j.only) {
			continue
		}
		stepsPerToken := p.stepsPerToken(j)
		preferred := j.prefer != "" && p.is(j.prefer)
		for _, m := range p.members {
			if !j.fits(m) {
				continue
			}
			candidates = append(candidates, candidate{})
			c := &candidates[len(candidates)-1]
			c.predict(now, j, m, stepsPerToken)
			c.Fallen = r.plan.Policy.adaptive() && (p.cells[j.Category].health.fallen || m.health.low)
			c.Preferred = preferred && !c.Fallen
			// Under a numeric threshold a fallen pool may well be predicted fastest.
			c.Overflow = c.Fallen && r.plan.FallbackBelow > 0
			if !c.Free {
				claimed := m.host.claimed
				if j.claim == m.host {
					claimed -= j.claimed
				}
				c.Wait = m.host.wait(now, claimed)
			}
		}
	}
	r.candidates = candidates
	return candidates
}

// predict fills in all that doesn't depend on the plan or the queue.
func (c *candidate) predict(now time.Time, j *job, m *member, stepsPerToken float64) {
	h := m.host
	c.member, c.Pool, c.Backend = m, m.pool.Name, h.ID
	c.InFlight, c.Slots, c.Free = h.load(), h.slots(), h.free(now) && !h.leftForPeer(now, j)
	c.Unused = j.model.requests - m.used

	beside := float64(h.device.load + h.foreign())
	if !c.Free && beside > 0 {
		beside-- // it will take another's place
	}
	cached, warm := m.cached(j)
	uncached := max(j.prompt-cached, 1)
	prefill := m.prefill(uncached)
	steps := j.output * m.stepsPerToken(stepsPerToken)
	curve := m.curve()

	c.Warm = warm
	c.Prefill = duration(prefill)
	c.Decode = duration(steps * curve.at(beside+1))
	c.Idle = duration(prefill + steps*curve.alone)
	// Everything that runs beside it stalls during its prefill, and then has longer
	// steps. The measured slope holds such stalls too, so it counts by half.
	invested := prefill * m.invested(j, cached) / uncached
	c.Others = duration(beside*(prefill-invested+steps*curve.slope/2) - invested)
}
