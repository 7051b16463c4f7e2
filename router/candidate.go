package router

import (
	"math"
	"slices"
	"time"

	"github.com/draftgate/draftgate/internal/estimate"
)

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
	// Overhead is the time outside the engine's own timings, such as on the network.
	Overhead time.Duration
	// Others is the time that choosing it costs other requests, less what it
	// saves them by warming a shared prefix.
	Others time.Duration
	// Idle is its service as it would be with no other request running.
	Idle time.Duration

	Warm      bool // it served this conversation before
	Preferred bool // by a rule
	Fallen    bool // its acceptance has dropped for this request's category
	// Overflow means that it serves only when every other backend is full.
	Overflow bool

	member *member
	work   estimate.Work
	cached float64 // tokens
}

func (c *candidate) service() time.Duration { return c.Prefill + c.Decode + c.Overhead }

func (c *candidate) cost() time.Duration { return c.Wait + c.service() + c.Others }

// survey returns the job's candidates in the plan's order. They are valid until
// the next call.
func (r *Router) survey(now time.Time, j *job) []candidate {
	candidates := r.candidates[:0]
	for _, p := range j.model.pools {
		if j.only != "" && !p.is(j.only) {
			continue
		}
		stepsPerToken := p.StepsPerToken(&j.text)
		preferred := j.prefer != "" && p.is(j.prefer)
		for _, m := range p.members {
			if !j.fits(m) {
				continue
			}
			candidates = append(candidates, candidate{})
			c := &candidates[len(candidates)-1]
			c.predict(now, j, m, stepsPerToken)
			c.Fallen = r.plan.Policy.adaptive() && m.Fallen(&j.text)
			c.Preferred = preferred && !c.Fallen
			// Under a numeric threshold a fallen pool may well be predicted fastest.
			c.Overflow = c.Fallen && r.plan.FallbackBelow > 0
			if c.Free = c.Free && r.mayShare(m.host, j); !c.Free {
				claimed := m.host.claimed
				if j.claim == m.host {
					claimed -= j.claimed
				}
				c.Wait = m.host.wait(now, claimed)
			} else if m.host.overbooked() {
				c.Wait = max(m.host.wait(now, 0)-c.Overhead, 0)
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
	c.Unused = j.model.Requests - m.used

	beside := float64(h.device.load + h.foreign())
	if (!c.Free || h.overbooked()) && beside > 0 {
		beside-- // it will take another's place
	}
	cached, warm := m.cached(j)
	uncached := max(j.prompt-cached, 1)
	prefill := m.Prefill(uncached)
	steps := j.text.Output * m.StepsPerToken(&j.text, stepsPerToken)
	step, _ := m.Step()

	c.Warm, c.cached = warm, cached
	c.work = estimate.Work{Prefill: prefill, Decode: steps * step.At(beside), Uncached: uncached, Beside: beside}
	c.Prefill, c.Decode, c.Overhead = duration(prefill), duration(c.work.Decode), duration(m.Overhead())
	c.Idle = duration(prefill+steps*step.Base) + c.Overhead
	// Everything that runs beside it stalls during its prefill, and then has longer
	// steps. The measured slope holds such stalls too, so it counts by half.
	invested := prefill * m.invested(j, cached) / uncached
	c.Others = duration(beside*(prefill-invested+steps*step.Slope/2) - invested)
}

// doubt returns the standard deviation of its service, or zero while that is unknown.
func (c *candidate) doubt(j *job) time.Duration {
	if doubt := c.member.Doubt(&j.text, &c.work); !math.IsInf(doubt, 1) {
		return duration(doubt)
	}
	return 0
}

// mayShare reports whether a job may join others in a host's shared context. It doesn't
// pass an earlier one that waits for room there, which might then never get any.
func (r *Router) mayShare(h *host, j *job) bool {
	if !h.report.SharedContext {
		return true
	}
	first := slices.IndexFunc(r.queue.jobs, func(o *job) bool { return o.claim == h })
	if first >= 0 {
		if o := r.queue.jobs[first]; o != j && o.Priority >= j.Priority && !h.hasRoom(o) {
			return false
		}
	}
	return h.hasRoom(j)
}
