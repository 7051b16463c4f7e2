package router

import (
	"time"

	"github.com/draftgate/draftgate/profiles"
)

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

// judge files a reply under its backend or its category, and notices when the
// acceptance of either collapses or recovers.
func (r *Router) judge(now time.Time, m *member, s *sample, reply tally) {
	p := m.pool
	if m.health.low && !m.speaksFor(s.Category) {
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
		h.corroborated = h.corroborated || h.witness != m || alone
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
	return h.watch.score >= doubt || h.witness.health.watch.score >= doubt && !h.witness.health.contrasted()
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
			r.acquit(now, m, category)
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
			// A pool with little past, or none, would take the change for what is usual.
			const lent = 3
			if _, own := other.usual(category); own < lent {
				usual, weight := p.usual(category)
				h.usual.add(usual, min(weight, lent), usualWindow)
			}
		case h.watch.replies == 0:
			h.settle() // withdraw an earlier warning
		}
	}
}
