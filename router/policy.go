package router

import (
	"cmp"
	"math"

	"github.com/draftgate/draftgate/internal/estimate"
)

// A Policy picks among candidates. Under all of them the router queues, follows
// rules and measures; only Adaptive acts on what is measured.
type Policy string

// The policies.
const (
	Adaptive   Policy = "adaptive"    // where the request will finish soonest
	LeastBusy  Policy = "least-busy"  // the smallest share of slots in use
	RoundRobin Policy = "round-robin" // the backend that has rested longest
)

func (p Policy) adaptive() bool { return p != LeastBusy && p != RoundRobin }

// choose returns the index of the candidate that should serve the request, and
// why. If that one isn't Free, the request should wait. It is a pure function;
// draw, in [0, 1), breaks ties. There must be at least one candidate.
func (p Policy) choose(j *job, candidates []candidate, draw float64) (int, Reason) {
	admit := shortlist(candidates)
	var best int
	reason := ReasonLoad
	if p.adaptive() {
		best = soonest(j, candidates, admit)
		reason = explain(candidates, &candidates[best])
	} else {
		best = lowest(candidates, admit, draw, p.score)
	}
	if candidates[best].Preferred {
		reason = ReasonRule
	}
	return best, reason
}

// shortlist returns a test for the candidates that rules and fallback leave.
func shortlist(candidates []candidate) func(*candidate) bool {
	var preferredFree, regularFree bool
	for i := range candidates {
		c := &candidates[i]
		preferredFree = preferredFree || c.Free && c.Preferred
		regularFree = regularFree || c.Free && !c.Overflow
	}
	switch {
	case preferredFree:
		return func(c *candidate) bool { return c.Free && c.Preferred }
	case regularFree:
		// A full preferred pool overflows at once.
		return func(c *candidate) bool { return !c.Overflow && !c.Preferred }
	}
	return func(*candidate) bool { return true }
}

// soonest picks the lowest cost. Among backends that the estimates can't tell apart, it
// keeps a conversation in place, and else shares the requests out evenly.
func soonest(j *job, candidates []candidate, admit func(*candidate) bool) int {
	best := lowest(candidates, admit, 0, (*candidate).cost)
	first := &candidates[best]
	if first.Warm && first.Free {
		return best
	}
	margin := estimate.Margin * first.Service()
	doubt := func(c *candidate) float64 { return c.member.Doubt(&j.text, &c.Work) }
	for i := range candidates {
		c, b := &candidates[i], &candidates[best]
		switch behind := c.cost() - first.cost(); {
		case !c.Free || !admit(c):
		case c.Warm && behind <= margin && isBestOfItsHost(candidates, c):
			return i
		case c.member.pool != first.member.pool || b.Free && !c.hasTurnBefore(b):
		case behind <= margin || behind <= doubt(first)+doubt(c) && !c.member.InDrop(&j.text):
			best = i
		}
	}
	return best
}

// hasTurnBefore orders equal candidates: the less busy first, then the longer rested.
func (c *candidate) hasTurnBefore(o *candidate) bool {
	return cmp.Or(cmp.Compare(c.Beside, o.Beside), cmp.Compare(c.member.LastSent, o.member.LastSent)) < 0
}

// lowest returns the first admitted candidate with the lowest score, looking
// from a place that draw picks.
func lowest(candidates []candidate, admit func(*candidate) bool, draw float64, score func(*candidate) float64) int {
	best, bestScore := -1, 0.0
	start := int(draw * float64(len(candidates)))
	for n := range candidates {
		i := (start + n) % len(candidates)
		if c := &candidates[i]; admit(c) {
			if s := score(c); best < 0 || s < bestScore {
				best, bestScore = i, s
			}
		}
	}
	return best
}

// score ranks a candidate under one of the two plain policies, lowest first.
func (p Policy) score(c *candidate) float64 {
	switch h := c.member.host; {
	case !c.Free:
		return math.Inf(1)
	case p == LeastBusy:
		return float64(h.load()) / float64(max(h.slots(), 1))
	}
	return float64(c.member.LastSent)
}

// explain names what decided an adaptive choice.
func explain(candidates []candidate, chosen *candidate) Reason {
	fastest, anyFallen := chosen, false
	for i := range candidates {
		c := &candidates[i]
		anyFallen = anyFallen || c.Fallen
		if c.Preferred && !fastest.Preferred || c.Preferred == fastest.Preferred && c.Idle < fastest.Idle {
			fastest = c
		}
	}
	switch {
	case anyFallen && !chosen.Fallen:
		return ReasonFallback
	case chosen.Warm && (len(chosen.member.instance.members) == 1 || fastest.member.host != chosen.member.host):
		// Between the pools of one host, the cache decides nothing.
		return ReasonAffinity
	case fastest.member.pool == chosen.member.pool && !chosen.Overflow:
		return ReasonFastest
	}
	return ReasonLoad
}
