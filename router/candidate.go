package router

import (
	"slices"
	"time"

	"github.com/draftgate/draftgate/internal/estimate"
)

// A candidate is what is known of one backend, as it bears on one request. Its times
// are in seconds.
type candidate struct {
	member *member
	Free   bool // it can take the request now
	// Yields is set if the request would let others go first: to spare their caches, or
	// because its key is at its limit.
	Yields bool
	// recheck is set if only those caches keep it from being Free; see eviction.
	recheck time.Time

	estimate.Work
	cached float64 // tokens
	Wait   float64 // for a slot
	// Others is the time that choosing it costs other requests, less what it
	// saves them by warming a shared prefix.
	Others float64
	Idle   float64 // its service as it would be with no other request running

	Warm      bool // it served this conversation before
	Preferred bool // by a rule
	Fallen    bool // its acceptance has dropped for this request
	Overflow  bool // it serves only when every other backend is full
}

func (c *candidate) cost() float64 { return c.Wait + c.Service() + c.Others }

// survey returns the job's candidates in the plan's order. They are valid until
// the next call. Unless the job may wait, it leaves no free slot to others' caches.
func (r *Router) survey(now time.Time, j *job, mayWait bool) []candidate {
	candidates, atLimit := r.candidates[:0], r.atLimit(now, j)
	for _, p := range j.model.pools {
		stepsPerToken := p.StepsPerToken(&j.text)
		preferred := j.prefer != "" && p.is(j.prefer)
		for _, m := range p.members {
			if !j.fits(m) {
				continue
			}
			candidates = append(candidates, candidate{})
			c := &candidates[len(candidates)-1]
			c.predict(now, j, m, stepsPerToken)
			c.Fallen = r.policyFor(j).adaptive() && m.Fallen(&j.text)
			c.Preferred = preferred && !c.Fallen
			// Under a numeric threshold a fallen pool may well be predicted fastest.
			c.Overflow = c.Fallen && r.plan.FallbackBelow > 0
			if c.Free = c.Free && !atLimit && r.hasRoom(now, m.host, j); !c.Free {
				claimed := m.host.claimed
				if j.claim == m.host {
					claimed -= j.claimed
				}
				c.Wait = m.host.wait(now, claimed).Seconds()
			} else if m.host.overbooked() {
				c.Wait = max(m.host.wait(now, 0).Seconds()-c.Overhead, 0)
			}
			c.Yields = atLimit
		}
	}
	chargeForUnloads(now, candidates)
	r.chargeForEvictions(now, j, candidates, mayWait)
	r.candidates = candidates
	return candidates
}

// predict fills in all that doesn't depend on the plan or the queue.
func (c *candidate) predict(now time.Time, j *job, m *member, stepsPerToken float64) {
	h := m.host
	c.member, c.Free = m, h.free(now) && !h.leftForPeer(now, j)
	beside := float64(h.device.load + h.foreign())
	if (!c.Free || h.overbooked()) && beside > 0 {
		beside-- // it will take another's place
	}
	cached, warm := m.cached(j)
	uncached := max(j.prompt-cached, 1)
	prefill := m.Prefill(uncached)
	steps := j.text.Output * m.StepsPerToken(&j.text, stepsPerToken)
	alone, step, added := m.StepBeside(beside)

	c.Warm, c.cached = warm, cached
	c.Work = estimate.Work{Prefill: prefill, Decode: steps * step, Overhead: m.ownOverhead(), Uncached: uncached, Beside: beside}
	c.Idle = prefill + steps*alone + c.Overhead
	// Everything that runs beside it stalls during its prefill, and then has longer
	// steps. The measured slope holds such stalls too, so it counts by half.
	invested := prefill * m.invested(j, cached) / uncached
	c.Others = beside*(prefill-invested+steps*added/2) - invested
}

// ownOverhead is the member's overhead, unless that is mere jitter.
func (m *member) ownOverhead() float64 {
	if m.Overhead() < jitter.Seconds() {
		return 0
	}
	return m.Overhead()
}

// hasRoom reports whether a job fits beside a host's running ones, where its slots share
// one context. Each is taken to grow to its limit, since an overflow ends them all. The
// first in line keeps its room, or a large request might never get any.
func (r *Router) hasRoom(now time.Time, h *host, j *job) bool {
	if !h.report.SharedContext {
		return true
	}
	others := j.longest() * float64(h.peers.sum.InFlight)
	for _, lease := range h.running {
		others += lease.held.job.longest()
	}
	if at := slices.IndexFunc(r.queue.jobs, func(o *job) bool { return o.claim == h && o.claimed > 0 && !r.atLimit(now, o) }); at >= 0 {
		if first := r.queue.jobs[at]; first != j && first.Priority >= j.Priority {
			others += first.longest()
		}
	}
	return others == 0 || others+j.longest() <= float64(h.context())
}
