package router

import (
	"math"
	"time"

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
	switch p {
	case LeastBusy:
		best = lowest(candidates, admit, draw, busyness)
	case RoundRobin:
		best = lowest(candidates, admit, 0, staleness)
	default:
		best = soonest(j, candidates, admit)
		reason = explain(candidates, &candidates[best])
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
	best := lowest(candidates, admit, 0, func(c *candidate) float64 { return float64(c.cost()) })
	first := &candidates[best]
	if first.Warm && first.Free {
		return best
	}
	margin, doubt := time.Duration(estimate.Margin*float64(first.service())), first.doubt(j)
	for i := range candidates {
		c, b := &candidates[i], &candidates[best]
		switch behind := c.cost() - first.cost(); {
		case !c.Free || !admit(c):
		case c.Warm && behind <= margin:
			return i
		case c.Pool != first.Pool || b.Free && (c.work.Beside > b.work.Beside || c.work.Beside == b.work.Beside && c.Unused <= b.Unused):
		case behind <= margin || behind <= doubt+c.doubt(j) && !c.member.InDrop(&j.text):
			best = i
		}
	}
	return best
}

// lowest returns the first admitted candidate with the lowest score, looking
// from a place that draw picks.
func lowest(candidates []candidate, admit func(*candidate) bool, draw float64, score func(*candidate) float64) int {
	best, bestScore := -1, 0.0
	i := int(draw * float64(len(candidates)))
	for range candidates {
		if c := &candidates[i]; admit(c) {
			if s := score(c); best < 0 || s < bestScore {
				best, bestScore = i, s
			}
		}
		if i++; i == len(candidates) {
			i = 0
		}
	}
	return best
}

const full = math.MaxFloat64 // worse than any free candidate's score

func busyness(c *candidate) float64 {
	if !c.Free {
		return full
	}
	return float64(c.InFlight) / float64(max(c.Slots, 1))
}

func staleness(c *candidate) float64 {
	if !c.Free {
		return full
	}
	return -float64(c.Unused)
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
	case chosen.Warm:
		return ReasonAffinity
	case fastest.Pool == chosen.Pool && !chosen.Overflow:
		return ReasonFastest
	}
	return ReasonLoad
}
