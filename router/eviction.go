package router

import (
	"math"
	"slices"
	"time"

	"github.com/draftgate/draftgate/internal/estimate"
)

// An eviction is what a job would push out of a backend's prompt cache.
type eviction struct {
	// cost is the seconds that other conversations would then spend on reading their
	// prompts again.
	cost float64
	// Until recheck, the job should leave a free slot to those conversations. It is zero if
	// that doesn't pay. From deadline on, the job has waited enough and no longer does.
	recheck, deadline time.Time
}

func (e *eviction) defers() bool { return !e.recheck.IsZero() }

// chargeForEvictions adds to each candidate's cost what the job would evict there, and takes
// from it the slots that it should leave to others. That is much work on a large fleet, so it
// leaves out the busy candidates that already cost more than another does with its evictions.
func (r *Router) chargeForEvictions(now time.Time, j *job, candidates []candidate, mayWait bool) {
	if !slices.ContainsFunc(j.model.instances, func(in *instance) bool { return in.Cache.Evicts() }) {
		return
	}
	likeliest, least := lowest(candidates, func(*candidate) bool { return true }, 0, (*candidate).cost), math.Inf(1)
	for n := range candidates {
		c := &candidates[(likeliest+n)%len(candidates)]
		if !c.Free && c.cost() > least {
			continue
		}
		e := r.predictEviction(now, j, c.member, c.Prefill)
		if c.Others += e.cost; e.defers() && mayWait {
			if c.Free {
				c.recheck = e.recheck
			}
			c.Free, c.Yields, c.Wait = false, true, max(c.Wait, e.deadline.Sub(now).Seconds())
		}
		least = min(least, c.cost())
	}
}

// predictEviction is for a job that the member would take so many seconds to read.
func (r *Router) predictEviction(now time.Time, j *job, m *member, prefill float64) (e eviction) {
	in := m.instance
	if !in.Cache.Evicts() || len(j.Prefixes) == 0 || !r.policyFor(j).adaptive() {
		return e
	}
	own := j.replaces(in)
	if own != nil && own.hit() > 1.0/2 {
		return e // It has its room already.
	}
	overwritten := in.overwrites(j.facts(), own)
	// The job pushes a prompt from its slot into the cache. Later the two may trade places,
	// so the older prompts must also leave room for as much as the job is the larger.
	excess := j.prompt + j.text.Output
	var wait, harm float64 // seconds; harm is the dearest prompt that is worth a wait
	for p, distance := range in.distances(own, 1) {
		after := p.exposed()
		switch {
		case distance == 0:
		case after.Distance == 0:
			after.Distance, excess = distance, max(excess-p.size(), 0)
		default:
			after.Distance = max(after.Distance, distance+excess)
		}
		after.Overwritten = after.Overwritten || p == overwritten
		before := p.hit()
		if before < estimate.Margin && !p.exposure.Overwritten {
			break // It has gone already, and so have all that are older.
		}
		lost := before - in.Cache.Hit(after)
		if lost < estimate.Margin {
			continue
		}
		worth := lost * m.Prefill(p.size()-in.model.Lengths.Prompt(p.shared.Tokens))
		// An idle slot is a sure loss and the saving only a prediction, so that counts by half.
		chance, pays := r.outlook(now, j, p, worth/2)
		e.cost += chance * worth
		if pays > 0 && before > 1.0/2 && p.priority >= j.Priority {
			wait, harm = max(wait, pays), max(harm, worth)
		}
	}

	// A job waits in proportion to the harm, and far less if it is small beside that. One
	// that wouldn't even wait as long as the harm can't prevent it, so it doesn't wait at all.
	size := min(prefill/max(harm, minSeconds), 1)
	longest := harm * size * size / ageWeight
	e.deadline = j.arrived.Add(min(duration(longest), r.longestDeferral()))
	if longest > harm && now.Before(e.deadline) {
		e.recheck = earliest(now.Add(max(duration(wait), jitter)), e.deadline)
	}
	return e
}

// outlook returns the chance that a prompt will be needed again, and for how many seconds it
// pays the job to wait for that.
func (r *Router) outlook(now time.Time, j *job, p *cachedPrompt, worth float64) (chance, wait float64) {
	switch {
	case p == j.last.prompt:
		return 0, 0 // It is the job's own last turn.
	case slices.ContainsFunc(p.waiting, func(o *job) bool { return !r.atLimit(now, o) }):
		return 1, worth
	case len(p.waiting) > 0:
		return 1, 0 // There is no telling when its key will have a place for it.
	case p.running > 0:
		return j.model.Pauses[p.ending].Outlook(0, worth) // It should end as its last turn did.
	case p.endedAt.IsZero():
		return 0, 0 // It went on elsewhere, or was given up.
	case j.Session != 0 && p.session == j.Session:
		return 1, 0 // Its client is waiting for this very job.
	}
	return j.model.Pauses[p.ending].Outlook(now.Sub(p.endedAt).Seconds(), worth)
}

// longestDeferral leaves a job half of its time in the queue to find a slot.
func (r *Router) longestDeferral() time.Duration {
	if r.plan.MaxWait == 0 {
		return maxDeferral
	}
	return r.plan.MaxWait / 2
}
