package router

import (
	"math"

	"github.com/draftgate/draftgate/profiles"
)

// A watch gathers evidence that acceptance has left its present state, low or
// not. It is a cumulative sum test in which no reply counts for more than one.
//
// The replies behind a doubt are held apart until it is settled. If the doubt
// passes they join the estimate, and if it is confirmed those that showed the
// change replace it. So one odd reply moves no traffic, and a real change moves
// it all at once.
type watch struct {
	score   float64
	run     tally
	backing tally // the replies of the run that spoke for the change
	replies int
}

const (
	alarm       = 3.5 // four clear replies in a row
	doubt       = 1.5 // two of them
	longestRun  = 12  // replies held apart; a slower change is left to the estimate
	usualWindow = 300
	// fullSample is the number of drafted tokens at which a reply counts in full.
	fullSample = 24
)

func (w *watch) add(evidence float64, reply tally) {
	w.score = clamp(w.score+evidence*min(reply.Drafted/fullSample, 1), 0, alarm)
	w.run.add(reply)
	if evidence > 0 {
		w.backing.add(reply)
	}
	w.replies++
}

// threshold returns the reported acceptance that the pool is held to, or zero
// if it is judged against its own past.
func (r *Router) threshold(p *pool) float64 {
	if p.role == profiles.Speed {
		return r.plan.FallbackBelow
	}
	return 0
}

// usual returns a category's long-run acceptance and the replies behind it.
func (p *pool) usual(category profiles.Category) (a, weight float64) {
	usual := p.cells[category].health.usual
	prior := p.Prior.ByCategory[category]
	if prior == 0 {
		prior = p.Prior.TokensPerStep
	}
	if prior > 1 {
		const priorWeight = 3
		return usual.lean(profiles.TokenAcceptance(prior, p.workingDepth()), priorWeight), usual.Weight + priorWeight
	}
	return usual.or(0), usual.Weight
}

// badness scores a reply from -1, plainly healthy, to 1, plainly collapsed. The
// bar is higher when acceptance is already low, which is the hysteresis.
func (r *Router) badness(p *pool, category profiles.Category, reply tally, low bool) float64 {
	if reply.Drafted == 0 {
		return 0
	}
	if threshold := r.threshold(p); threshold > 0 && !reply.inferred() {
		if low {
			threshold += min(0.03, (1-threshold)/2)
		}
		gap := threshold - reply.reported()
		size := min(0.4+math.Abs(gap)/0.15, 1)
		if gap > 0 {
			return size
		}
		return -size
	}
	usual, weight := p.usual(category)
	if weight < 0.75 || usual < 0.05 {
		return 0
	}
	drop := 1 - reply.A/reply.Weight/usual
	switch {
	case !low:
		margin := 0.18 + 0.3/(1+weight) // wider while the usual level is unsure
		return clamp((drop-margin)/0.3, -0.5, 1)
	case drop < 0.15:
		return -1
	}
	return min((drop-0.1)/0.3, 1)
}
