package router

import (
	"time"

	"github.com/draftgate/draftgate/profiles"
)

// A probe is a real request that goes to a backend which isn't the best choice,
// to find out whether that still holds. Each one costs a client time, so they
// are sent as seldom as the question allows.

// probeState paces the probes of a cell or of a member.
type probeState struct {
	last   time.Time
	misses int  // bad results in a row
	credit bool // a good result has earned another probe at once
	// promising is the same for a pool that isn't in fallback, only thought slow.
	promising bool
}

const (
	probeSpacing   = 20  // requests between probes: 5%
	longestSpacing = 400 // for a pool that is known to be far slower
	// routineCost is the share of all latency that routine probes of one pool may add.
	routineCost = 0.002
	// longestBackoff is in requests. Without a backoff, traffic that is sparser
	// than the probe interval would be all probes.
	longestBackoff = 8
	// thinPace is the replies under which a step time may be a fluke, such as a
	// server's slow first one.
	thinPace = 2
)

func (s *probeState) note(good bool) {
	if good {
		s.encourage()
		return
	}
	s.credit = false
	s.misses++
}

func (s *probeState) encourage() { s.misses, s.credit = 0, true }

// notePromise follows up a routine probe whose reply beat the pool in use. The
// old replies, which said otherwise, then count for less.
func (m *member) notePromise(category profiles.Category, reply tally) {
	_, other := m.pool.alternative(category, 1)
	speed := reply.Weight / reply.Steps / m.curve().alone
	if other > 0 && speed > other*1.1 && m.speed(category, 1) < other {
		c := &m.pool.cells[category]
		c.probes.promising = true
		c.recent.scale(0.7)
	}
}

// due reports whether an open question deserves a probe, given the requests that
// have passed it by.
func (s *probeState) due(now time.Time, passed int64, interval time.Duration) bool {
	if passed >= probeSpacing-1 {
		return true
	}
	backoff := min(int64(1)<<min(s.misses, 8), longestBackoff)
	return interval > 0 && now.Sub(s.last) >= interval && passed >= backoff
}

// probe returns the candidate that should get the job instead of the best one,
// or nil.
func (r *Router) probe(now time.Time, j *job, candidates []candidate, best *candidate) *candidate {
	if j.only != "" || j.attempt > 1 || j.NoOutput || j.Features&Logprobs != 0 ||
		j.MaxOutput > 0 && j.MaxOutput < minOutput {
		return nil
	}
	var chosen *candidate
	var chosenState *probeState
	for i := range candidates {
		c := &candidates[i]
		if c == best || !c.Free || best.Warm && c.Prefill-best.Prefill > best.service()/4 {
			continue
		}
		if state := r.wantsProbe(now, j, c, best); state != nil && (chosen == nil || c.Unused > chosen.Unused) {
			chosen, chosenState = c, state
		}
	}
	if chosen != nil {
		chosenState.last, chosenState.credit, chosenState.promising = now, false, false
		j.model.lastProbe = j.model.requests
	}
	return chosen
}

// wantsProbe returns the state that a probe of c would count against, or nil if
// none is due.
func (r *Router) wantsProbe(now time.Time, j *job, c, best *candidate) *probeState {
	m, interval := c.member, r.plan.ProbeInterval
	cell := &m.pool.cells[j.Category]
	bestHealth := &best.member.pool.cells[j.Category].health
	samePool := m.pool == best.member.pool
	if m.health.low && cell.health.low && !m.speaksFor(j.Category) {
		return nil // its reply would be ignored
	}
	state, passed := &cell.probes, cell.waiting
	if samePool || m.health.low && !cell.health.low {
		state, passed = &m.probes, c.Unused
	}
	_, known := m.pool.knownCurve()
	unmeasured := m.pace.Step.Weight == 0 && (!known || samePool)

	due := false
	switch {
	case m.health.low || cell.health.low && !samePool:
		due = state.credit || state.due(now, passed, interval)
	case samePool && cell.health.wantsSecondOpinion(m):
		due = true
	case unmeasured && (bestHealth.low || best.member.abandoned > 1):
		// Without a second figure, neither a collapse nor a hang can be told from
		// a slow machine.
		due = m.host.load() == 0 && (state.credit || state.due(now, passed, interval))
	case best.Warm || best.Preferred || bestHealth.watch.score > 0:
		// Routine probes yield to a cache, to a rule and to a doubt being settled.
	case state.promising:
		due = true
	case unmeasured:
		due = m.host.load() == 0 && state.due(now, passed, interval)
	case j.model.requests-j.model.lastProbe >= probeSpacing-1:
		if m.drafts.off() || m.pace.Step.Weight < thinPace {
			// The question is its step time, which a request of any category answers.
			passed = c.Unused
		}
		due = passed >= routineSpacing(c, best, cell)
	}
	if !due {
		return nil
	}
	return state
}

// routineSpacing spaces probes by what they cost, once a few have been made.
func routineSpacing(c, best *candidate, cell *cell) int64 {
	if c.member.pace.Step.Weight < thinPace || !c.member.drafts.off() && cell.replies < 2 {
		return probeSpacing
	}
	regret := float64(c.cost()-best.cost()) / float64(max(best.cost(), 1))
	return int64(clamp(regret/routineCost, probeSpacing, longestSpacing))
}
