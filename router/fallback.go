package router

import (
	"math"
	"time"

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

// cellHealth is a category's state in a pool.
type cellHealth struct {
	usual  mean // per-token acceptance in the long run
	low    bool // acceptance has dropped
	fallen bool // and so far that traffic should leave
	watch  watch

	// One backend's replies can't show that a category has collapsed while there
	// is another to ask.
	witness      *member // the source of the run's first bad reply
	corroborated bool    // another member has given one too

	last             *member // the source of the latest reply
	lastBad, peerBad bool    // that reply, and the latest from any other member
}

// memberHealth is the state of a backend against the others of its pool.
type memberHealth struct {
	low        bool
	watch      watch
	recent     tally  // while low
	categories uint16 // those of the bad replies, as a bit set
	contrasted bool   // a peer has since done well in one of them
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
	if threshold := r.threshold(p); threshold > 0 {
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

// judge files a reply under its backend or its category, and notices when the
// acceptance of either collapses or recovers.
func (r *Router) judge(now time.Time, m *member, s *sample, reply tally) {
	p := m.pool
	if m.health.low {
		r.judgeLowMember(now, m, s.Category, reply)
		return
	}
	c := &p.cells[s.Category]
	h := &c.health
	badness := r.badness(p, s.Category, reply, h.low)
	if badness > 0 && !h.low && r.threshold(p) == 0 && reply.A/reply.Weight > s.Habit*0.7 && s.Habit > 0 {
		// One long conversation that has always drafted so is no news of its category.
		badness = 0
	}
	if h.last != m {
		h.last, h.peerBad = m, h.lastBad
	}
	h.lastBad = badness > 0
	alone := !m.hasHealthyPeer()
	if !alone && !h.low && r.blameMember(now, m, s.Category, reply, badness) {
		return
	}

	p.refine(s, reply)
	if h.low {
		c.probes.note(badness < 0)
		badness = -badness
	} else if badness > 0 {
		if h.witness == nil {
			h.witness = m
		}
		h.corroborated = h.corroborated || h.witness != m
	}
	h.watch.add(badness, reply)
	switch {
	case h.watch.score >= alarm && (h.low || h.corroborated || alone):
		r.flip(now, m, s.Category)
	case h.watch.score == 0:
		p.absorb(s.Category, h.watch.run)
		h.settle()
	case h.watch.replies >= longestRun:
		p.absorb(s.Category, h.watch.run)
		h.watch.run, h.watch.replies = tally{}, 0
	}
}

func (h *cellHealth) settle() { h.watch, h.witness, h.corroborated = watch{}, nil, false }

// wantsSecondOpinion reports whether a reply from m would tell a bad category
// from a bad backend.
func (h *cellHealth) wantsSecondOpinion(m *member) bool {
	if h.low || h.corroborated || h.witness == nil || h.witness == m || h.witness != h.last {
		return false
	}
	return h.watch.score >= 1.5 || h.witness.health.watch.score >= 1.5 && !h.witness.health.contrasted
}

func (m *member) hasHealthyPeer() bool {
	for _, peer := range m.pool.members {
		if peer != m && peer.host.usable() && !peer.health.low && !peer.drafts.off() {
			return true
		}
	}
	return false
}

// flip confirms a cell's watch, on a member's reply.
func (r *Router) flip(now time.Time, from *member, category profiles.Category) {
	p := from.pool
	c := &p.cells[category]
	h := &c.health
	c.recent, h.low = h.watch.backing, !h.low
	record(&r.journal, &r.journal.body.Verdicts, sharedVerdict{from.source(), category, h.low, c.recent})
	h.settle()
	c.probes = probeState{last: now}
	p.model.epoch++
	p.refreshCell(category)
	p.warnSiblings(category)
	if h.low {
		for _, m := range p.members {
			m.acquit(category)
		}
		return
	}
	r.setFallen(now, p, category, false)
	for _, other := range p.model.pools {
		other.cells[category].probes.encourage()
	}
}

// warnSiblings passes a change on to the pools that share the drafter, where the
// same text is likely to do the same. Their own replies still decide, but one
// clear reply is now enough.
func (p *pool) warnSiblings(category profiles.Category) {
	for _, other := range p.model.pools {
		h := &other.cells[category].health
		switch {
		case other == p || !p.predictedBy(other) || other.workingDepth() == 0:
		case h.low != p.cells[category].health.low:
			h.watch.score, h.corroborated = max(h.watch.score, alarm-0.9), true
		case h.watch.replies == 0:
			h.settle() // withdraw an earlier warning
		}
	}
}

// judgeSpeed starts a fallback where low acceptance has made a pool slower than
// another, and ends it where that no longer holds.
func (r *Router) judgeSpeed(now time.Time, m *model, category profiles.Category) {
	for _, p := range m.pools {
		if !p.cells[category].health.low {
			continue
		}
		if r.plan.FallbackBelow > 0 {
			r.setFallen(now, p, category, p.role == profiles.Speed)
			continue
		}
		// Drafts that are rejected cost the most on a crowded backend.
		load := p.concurrency()
		_, other := p.alternative(category, load)
		switch own := p.speed(category, load); {
		case own == 0 || other == 0:
		case own*1.02 < other:
			r.setFallen(now, p, category, true)
		case own > other*1.1:
			r.setFallen(now, p, category, false)
		}
	}
}

// alternative returns the fastest other pool and its speed. The pool is nil if
// none is usable, and the speed is zero if none is measured.
func (p *pool) alternative(category profiles.Category, concurrency float64) (best *pool, speed float64) {
	for _, other := range p.model.pools {
		if other == p || !other.usable() {
			continue
		}
		if s := other.speed(category, concurrency); best == nil || s > speed {
			best, speed = other, s
		}
	}
	return best, speed
}

func (p *pool) usable() bool {
	for _, m := range p.members {
		if m.host.usable() {
			return true
		}
	}
	return false
}

func (r *Router) setFallen(now time.Time, p *pool, category profiles.Category, fallen bool) {
	c := &p.cells[category]
	if c.health.fallen == fallen {
		return
	}
	c.health.fallen = fallen
	e := r.healthEvent(now, p, category, fallen)
	e.Acceptance, e.TokensPerSecond = c.recent.reported(), p.speed(category, p.concurrency())
	r.emit(e)
}

func (r *Router) healthEvent(now time.Time, p *pool, category profiles.Category, fallen bool) Event {
	e := Event{Time: now, Kind: EventRecovery, Model: p.model.name, Pool: p.Name, Category: category}
	if fallen {
		e.Kind = EventFallback
	}
	usual, _ := p.usual(category)
	e.UsualAcceptance = profiles.ReportedAcceptance(usual, p.workingDepth())
	e.Threshold, _ = r.breakEven(p, category)
	if other, speed := p.alternative(category, p.concurrency()); other != nil {
		e.Alternative, e.AlternativeTokensPerSecond = other.Name, speed
	}
	return e
}

// breakEven returns the reported acceptance under which the pool should lose a
// category: the configured one, or that at which another pool is as fast.
func (r *Router) breakEven(p *pool, category profiles.Category) (float64, bool) {
	if threshold := r.threshold(p); threshold > 0 {
		return threshold, true
	}
	load := p.concurrency()
	_, other := p.alternative(category, load)
	curve, ok := p.knownCurve()
	if !ok || other == 0 || p.depth < 1 {
		return 0, false
	}
	return clamp((other*curve.at(load)-1)/float64(p.depth), 0, 1), true
}

// forgetFallbacks is for a new threshold, under which old verdicts don't hold.
func (m *model) forgetFallbacks() {
	for _, p := range m.pools {
		for i := range p.cells {
			p.cells[i].health = cellHealth{usual: p.cells[i].health.usual}
		}
	}
	for _, member := range m.members {
		member.health = memberHealth{}
	}
}
